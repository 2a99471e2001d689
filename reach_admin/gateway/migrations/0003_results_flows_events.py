import django.contrib.postgres.fields
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("gateway", "0002_functions"),
    ]

    operations = [
        migrations.CreateModel(
            name="FlowRun",
            fields=[
                ("call_id", models.UUIDField(primary_key=True, serialize=False)),
                (
                    "waiting_on",
                    django.contrib.postgres.fields.ArrayField(base_field=models.UUIDField(), size=None),
                ),
                ("sealed", models.BinaryField()),
            ],
            options={
                "db_table": "reach_flow_run",
            },
        ),
        migrations.CreateModel(
            name="ResultPage",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "call_id", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("call_id", models.UUIDField()),
                ("number", models.IntegerField()),
                ("owner", models.TextField()),
                ("expires_at", models.DateTimeField(db_index=True)),
                ("sealed", models.BinaryField()),
            ],
            options={
                "db_table": "reach_result_page",
            },
        ),
        migrations.CreateModel(
            name="Subscription",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "stream", "agent", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("stream", models.TextField()),
                ("agent", models.TextField()),
                ("cursor", models.BigIntegerField()),
            ],
            options={
                "db_table": "reach_subscription",
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "stream", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("stream", models.TextField()),
                ("number", models.BigIntegerField()),
                ("digest", models.TextField()),
                ("type", models.TextField()),
                ("expires_at", models.DateTimeField()),
                ("sealed", models.BinaryField(null=True)),
            ],
            options={
                "db_table": "reach_event",
                "indexes": [
                    models.Index(
                        models.F("expires_at"),
                        condition=models.Q(("sealed__isnull", False)),
                        name="reach_event_expiry",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(models.F("stream"), models.F("digest"), name="reach_event_once")
                ],
            },
        ),
    ]
