import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Destination",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.TextField()),
                ("name", models.TextField()),
                ("free_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("paced_until", models.DateTimeField(default=django.utils.timezone.now)),
                ("failures", models.IntegerField(default=0)),
                ("error", models.TextField(null=True)),
                ("failed_at", models.DateTimeField(null=True)),
                ("last_delivered_at", models.DateTimeField(null=True)),
                ("delivered", models.BigIntegerField(default=0)),
                ("abandoned", models.BigIntegerField(default=0)),
            ],
            options={
                "db_table": "reach_destination",
                "constraints": [
                    models.UniqueConstraint(models.F("kind"), models.F("name"), name="reach_destination_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("type", models.TextField()),
                ("job_id", models.UUIDField(null=True)),
                ("sealed", models.BinaryField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("attempts", models.IntegerField(default=0)),
                (
                    "destination",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="monitoring.destination",
                    ),
                ),
            ],
            options={
                "db_table": "reach_delivery",
                "indexes": [
                    models.Index(models.F("destination"), models.F("due_at"), name="reach_delivery_due")
                ],
            },
        ),
    ]
