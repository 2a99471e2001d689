import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("monitoring", "0001_deliveries"),
        ("registry", "0002_first_rows"),
    ]

    operations = [
        migrations.CreateModel(
            name="Health",
            fields=[
                (
                    "connector",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="health",
                        serialize=False,
                        to="registry.connector",
                    ),
                ),
                ("state", models.TextField(default="unknown")),
                ("since", models.DateTimeField(default=django.utils.timezone.now)),
                ("cause", models.TextField(default="")),
                ("successes", models.BigIntegerField(default=0)),
                ("faults", models.BigIntegerField(default=0)),
                ("recent_calls", models.FloatField(default=0)),
                ("recent_faults", models.FloatField(default=0)),
                ("called_at", models.DateTimeField(null=True)),
                ("faults_in_a_row", models.BigIntegerField(default=0)),
                ("probe_due_at", models.DateTimeField(null=True)),
                ("probed_at", models.DateTimeField(null=True)),
                ("probe", models.JSONField(null=True)),
                ("probe_failures", models.IntegerField(default=0)),
                ("handshake_ok", models.BooleanField(null=True)),
                ("read_due_at", models.DateTimeField(null=True)),
            ],
            options={
                "db_table": "reach_health",
            },
        ),
        migrations.CreateModel(
            name="TraceExport",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("cursor", models.BigIntegerField(default=0)),
                ("free_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "db_table": "reach_trace_export",
            },
        ),
        migrations.CreateModel(
            name="HealthChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(db_index=True)),
                ("state", models.TextField()),
                ("cause", models.TextField()),
                (
                    "connector",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="health_changes",
                        to="registry.connector",
                    ),
                ),
            ],
            options={
                "db_table": "reach_health_change",
            },
        ),
    ]
