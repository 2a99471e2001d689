import django.db.models.deletion
from django.db import migrations, models

import reach_admin.registry.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("people", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Agent",
            fields=[
                ("definition", reach_admin.registry.fields.DocumentField(default=dict)),
                ("sealed", models.BinaryField(null=True)),
                ("name", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("paused", models.BooleanField(default=False)),
                ("revision", models.BigIntegerField(default=0)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("local", models.BooleanField(default=False)),
                ("keys_revision", models.BigIntegerField(default=0)),
                ("team", models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="people.team")),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Key",
            fields=[
                ("prefix", models.CharField(max_length=12, primary_key=True, serialize=False)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("label", models.CharField(blank=True, max_length=200)),
                ("scope", models.JSONField(null=True)),
                ("rate_limit", models.JSONField(null=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("expires_at", models.DateTimeField(null=True)),
                ("revoked_at", models.DateTimeField(null=True)),
                ("last_used_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="keys", to="access.agent"
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Role",
            fields=[
                ("name", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("definition", reach_admin.registry.fields.DocumentField(default=dict)),
                ("revision", models.BigIntegerField(default=0)),
                (
                    "team",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, to="people.team"
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
    ]
