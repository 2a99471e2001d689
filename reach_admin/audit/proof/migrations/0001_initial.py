import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("audit", "0002_ledger"),
    ]

    operations = [
        migrations.CreateModel(
            name="Followed",
            fields=[
                ("call_id", models.UUIDField(primary_key=True, serialize=False)),
                ("held_at", models.DateTimeField(null=True)),
                ("counted", models.JSONField(null=True)),
            ],
            options={
                "db_table": "reach_rollup_followed",
            },
        ),
        migrations.CreateModel(
            name="Log",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("origin", models.TextField()),
                ("size", models.BigIntegerField(default=0)),
                ("edge", models.BinaryField(default=b"")),
                ("checkpoint", models.TextField(default="")),
                ("sealed_at", models.DateTimeField(null=True)),
            ],
            options={
                "db_table": "reach_log",
            },
        ),
        migrations.CreateModel(
            name="Node",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "height", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("height", models.SmallIntegerField()),
                ("number", models.BigIntegerField()),
                ("hash", models.BinaryField()),
            ],
            options={
                "db_table": "reach_node",
            },
        ),
        migrations.CreateModel(
            name="Progress",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("position", models.BigIntegerField(default=0)),
                ("at", models.DateTimeField(null=True)),
                ("note", models.TextField(default="")),
            ],
            options={
                "db_table": "reach_audit_progress",
            },
        ),
        migrations.CreateModel(
            name="Rollup",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "measure",
                        "detailed",
                        "seconds",
                        "start",
                        "connector",
                        "agent",
                        "operation",
                        "status",
                        "error",
                        "purpose",
                        "team",
                        "owner",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("start", models.DateTimeField()),
                ("seconds", models.IntegerField()),
                ("detailed", models.BooleanField()),
                ("measure", models.TextField(db_collation="C")),
                ("connector", models.TextField(db_collation="C")),
                ("agent", models.TextField(db_collation="C")),
                ("operation", models.TextField(db_collation="C")),
                ("status", models.TextField(db_collation="C")),
                ("error", models.TextField(db_collation="C")),
                ("purpose", models.TextField(db_collation="C")),
                ("team", models.TextField(db_collation="C")),
                ("owner", models.TextField(db_collation="C")),
                ("count", models.BigIntegerField()),
                ("duration", models.FloatField()),
                ("tokens_before", models.BigIntegerField()),
                ("tokens_after", models.BigIntegerField()),
                ("bucket_0", models.BigIntegerField()),
                ("bucket_1", models.BigIntegerField()),
                ("bucket_2", models.BigIntegerField()),
                ("bucket_3", models.BigIntegerField()),
                ("bucket_4", models.BigIntegerField()),
                ("bucket_5", models.BigIntegerField()),
                ("bucket_6", models.BigIntegerField()),
                ("bucket_7", models.BigIntegerField()),
                ("bucket_8", models.BigIntegerField()),
                ("bucket_9", models.BigIntegerField()),
                ("bucket_10", models.BigIntegerField()),
                ("bucket_11", models.BigIntegerField()),
                ("bucket_12", models.BigIntegerField()),
                ("bucket_13", models.BigIntegerField()),
                ("bucket_14", models.BigIntegerField()),
                ("bucket_15", models.BigIntegerField()),
                ("bucket_16", models.BigIntegerField()),
                ("bucket_17", models.BigIntegerField()),
                ("bucket_18", models.BigIntegerField()),
                ("bucket_19", models.BigIntegerField()),
                ("bucket_20", models.BigIntegerField()),
                ("bucket_21", models.BigIntegerField()),
                ("bucket_22", models.BigIntegerField()),
                ("bucket_23", models.BigIntegerField()),
                ("bucket_24", models.BigIntegerField()),
            ],
            options={
                "db_table": "reach_rollup",
                "indexes": [
                    models.Index(
                        fields=["start"],
                        name="reach_rollup_usage",
                        include=(
                            "connector",
                            "agent",
                            "operation",
                            "status",
                            "team",
                            "owner",
                            "count",
                            "tokens_before",
                            "tokens_after",
                        ),
                        condition=models.Q(measure="calls", detailed=True, seconds=86400, purpose=""),
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Unsealed",
            fields=[
                ("entry_id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                ("refused_by", models.TextField(null=True)),
            ],
            options={
                "db_table": "reach_unsealed",
            },
        ),
        migrations.CreateModel(
            name="Verification",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("finished_at", models.DateTimeField(db_index=True)),
                ("seconds", models.FloatField()),
                ("entries", models.BigIntegerField()),
                ("erased", models.BigIntegerField()),
                ("archived", models.BigIntegerField()),
                ("problem", models.TextField(null=True)),
                ("entry_id", models.BigIntegerField(null=True)),
            ],
            options={
                "db_table": "reach_verification",
            },
        ),
        migrations.CreateModel(
            name="Leaf",
            fields=[
                ("position", models.BigIntegerField(primary_key=True, serialize=False)),
                ("hash", models.BinaryField()),
                ("tie", models.BinaryField()),
                (
                    "entry",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="leaf",
                        to="audit.ledgerentry",
                    ),
                ),
            ],
            options={
                "db_table": "reach_leaf",
            },
        ),
    ]
