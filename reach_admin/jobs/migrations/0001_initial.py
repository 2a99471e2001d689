import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Lock",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("job_id", models.UUIDField()),
            ],
            options={
                "db_table": "reach_lock",
            },
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("job_id", models.UUIDField()),
                ("event", models.TextField()),
            ],
            options={
                "db_table": "reach_notice",
            },
        ),
        migrations.CreateModel(
            name="Spending",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("amount", models.DecimalField(decimal_places=18, max_digits=60)),
                ("started_at", models.DateTimeField()),
            ],
            options={
                "db_table": "reach_spending",
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("state", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("updated_at", models.DateTimeField()),
                ("team", models.TextField()),
                ("owner", models.TextField()),
                ("agent", models.TextField()),
                ("connector", models.TextField()),
                ("operation", models.TextField()),
                ("effect", models.TextField()),
                ("session_id", models.TextField(null=True)),
                ("trace_id", models.UUIDField()),
                ("parent_id", models.UUIDField(null=True)),
                ("purpose", models.TextField(null=True)),
                ("idempotency", models.TextField(null=True)),
                ("fingerprint", models.TextField()),
                ("joinable", models.BooleanField()),
                ("sealed_request", models.BinaryField(null=True)),
                ("sealed_review", models.BinaryField(null=True)),
                ("sealed_reply", models.BinaryField(null=True)),
                ("digest", models.TextField(null=True)),
                ("round", models.IntegerField()),
                ("requirements", models.JSONField(null=True)),
                (
                    "deciders",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), null=True, size=None
                    ),
                ),
                ("approved", models.BooleanField()),
                ("run_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField()),
                ("remind_at", models.DateTimeField(null=True)),
                ("waiting_for", models.TextField(null=True)),
                ("attempts", models.IntegerField()),
                (
                    "locks",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None),
                ),
                ("blocked_on", models.TextField(null=True)),
                ("lease", models.TextField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
                ("sent_at", models.DateTimeField(null=True)),
                ("sent_to", models.TextField()),
                ("recoverable", models.BooleanField()),
                ("charges", models.JSONField(null=True)),
                ("callback", models.BooleanField()),
            ],
            options={
                "db_table": "reach_job",
                "indexes": [
                    models.Index(
                        models.F("connector"),
                        models.F("run_at"),
                        condition=models.Q(("state", "queued")),
                        name="reach_job_due",
                    ),
                    models.Index(
                        models.F("state"),
                        models.F("id"),
                        condition=models.Q(
                            ("state__in", ("pending_approval", "queued", "running", "unknown", "dead"))
                        ),
                        name="reach_job_open",
                    ),
                    models.Index(
                        models.F("agent"),
                        models.F("state"),
                        condition=models.Q(("state__in", ("pending_approval", "queued"))),
                        name="reach_job_waiting",
                    ),
                    models.Index(
                        models.F("expires_at"),
                        condition=models.Q(("state__in", ("pending_approval", "queued"))),
                        name="reach_job_expiry",
                    ),
                    models.Index(
                        models.F("remind_at"),
                        condition=models.Q(("remind_at__isnull", False)),
                        name="reach_job_reminder",
                    ),
                    models.Index(
                        models.F("fingerprint"),
                        condition=models.Q(("joinable", True), ("state__in", ("pending_approval", "queued"))),
                        name="reach_job_join",
                    ),
                    models.Index(
                        models.F("blocked_on"),
                        models.F("id"),
                        condition=models.Q(("blocked_on__isnull", False)),
                        name="reach_job_blocked",
                    ),
                    django.contrib.postgres.indexes.GinIndex(
                        condition=models.Q(("state", "pending_approval")),
                        fields=["deciders"],
                        name="reach_job_inbox",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("idempotency"),
                        condition=models.Q(("idempotency__isnull", False)),
                        name="reach_job_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Vote",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("round", models.IntegerField()),
                ("person", models.TextField()),
                (
                    "labels",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None),
                ),
                ("at", models.DateTimeField(auto_now_add=True)),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="votes",
                        to="jobs.job",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        models.F("job"), models.F("round"), models.F("person"), name="one_vote_each"
                    )
                ],
            },
        ),
    ]
