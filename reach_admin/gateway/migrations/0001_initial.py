from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Process",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("role", models.TextField()),
                ("seen_at", models.DateTimeField()),
                ("version", models.BigIntegerField()),
                ("connectors", models.JSONField()),
            ],
            options={
                "db_table": "reach_process",
            },
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("agent", models.TextField()),
                ("sealed_person", models.BinaryField(null=True)),
                ("expires_at", models.DateTimeField()),
                ("minute_began_at", models.DateTimeField()),
                ("calls_this_minute", models.IntegerField()),
            ],
            options={
                "db_table": "reach_session",
            },
        ),
        migrations.CreateModel(
            name="SessionValue",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "session", "name", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("session", models.TextField()),
                ("name", models.TextField()),
                ("call_id", models.UUIDField()),
                ("sealed", models.BinaryField()),
            ],
            options={
                "db_table": "reach_session_value",
            },
        ),
        migrations.CreateModel(
            name="UntrustedMark",
            fields=[
                ("agent", models.TextField(primary_key=True, serialize=False)),
                ("until", models.DateTimeField()),
            ],
            options={
                "db_table": "reach_untrusted",
            },
        ),
        migrations.CreateModel(
            name="UpstreamToken",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("sealed", models.BinaryField(null=True)),
                ("renewing_until", models.DateTimeField(null=True)),
            ],
            options={
                "db_table": "reach_upstream_token",
            },
        ),
    ]
