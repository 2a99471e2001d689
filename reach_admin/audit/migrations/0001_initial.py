import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.db import migrations, models

import reach_admin.audit.models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="LedgerEntry",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                ("call_id", models.UUIDField(null=True)),
                ("event", models.TextField()),
                ("actor", models.TextField()),
                ("status", models.TextField(null=True)),
                ("team", models.TextField(null=True)),
                ("owner", models.TextField(null=True)),
                ("connector", models.TextField(null=True)),
                ("facts", models.TextField()),
                ("mac", models.BinaryField()),
            ],
            options={
                "db_table": "reach_ledger",
                "managed": False,
            },
        ),
        migrations.CreateModel(
            name="ActionWriter",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("last_number", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Body",
            fields=[
                (
                    "entry",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="body",
                        serialize=False,
                        to="audit.ledgerentry",
                    ),
                ),
                ("text", models.TextField()),
                ("exact", models.BinaryField(null=True)),
            ],
            options={
                "db_table": "reach_ledger_body",
            },
        ),
        migrations.CreateModel(
            name="Call",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                ("status", models.TextField()),
                ("error", models.TextField(null=True)),
                ("team", models.TextField(null=True)),
                ("owner", models.TextField(null=True)),
                ("agent", models.TextField(null=True)),
                ("connector", models.TextField(null=True)),
                ("operation", models.TextField(null=True)),
                ("effect", models.TextField(null=True)),
                ("trace_id", models.UUIDField(null=True)),
                ("session_id", models.TextField(null=True)),
                ("parent_id", models.UUIDField(null=True)),
                ("purpose", models.TextField(null=True)),
                ("ms", models.FloatField(null=True)),
                (
                    "terms",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None),
                ),
            ],
            options={
                "db_table": "reach_call",
                "indexes": [
                    models.Index(models.F("agent"), models.F("id"), name="reach_call_agent"),
                    models.Index(models.F("connector"), models.F("id"), name="reach_call_connector"),
                    models.Index(
                        models.F("status"),
                        models.F("id"),
                        condition=models.Q(("status", "succeeded"), _negated=True),
                        name="reach_call_status",
                    ),
                    models.Index(models.F("trace_id"), name="reach_call_trace"),
                    models.Index(
                        models.F("session_id"),
                        models.F("id"),
                        condition=models.Q(("session_id__isnull", False)),
                        name="reach_call_session",
                    ),
                    django.contrib.postgres.indexes.GinIndex(
                        models.F("terms"), reach_admin.audit.models.Facets(), name="reach_call_terms"
                    ),
                ],
            },
        ),
    ]
