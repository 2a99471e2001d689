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
            name="Installation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("definition", reach_admin.registry.fields.DocumentField(default=dict)),
                ("sealed", models.BinaryField(null=True)),
                ("version", models.BigIntegerField(default=0)),
                ("revision", models.BigIntegerField(default=0)),
                ("writes_paused", models.BooleanField(default=False)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Connector",
            fields=[
                ("definition", reach_admin.registry.fields.DocumentField(default=dict)),
                ("sealed", models.BinaryField(null=True)),
                ("name", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("paused", models.BooleanField(default=False)),
                ("revision", models.BigIntegerField(default=0)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("kind", models.CharField(max_length=64)),
                ("address", models.TextField(default="")),
                ("local", models.BooleanField(default=False)),
                ("secrets_changed_at", models.DateTimeField(null=True)),
                ("breaker_forced", models.BooleanField(default=False)),
                ("breaker_resets", models.IntegerField(default=0)),
                ("shared_with", models.ManyToManyField(related_name="+", to="people.team")),
                ("team", models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="people.team")),
            ],
            options={
                "ordering": ["name"],
                "permissions": (
                    ("admin", "Is an admin"),
                    ("approver", "Is an approver"),
                    ("auditor", "Is an auditor"),
                ),
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Operation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=128)),
                ("definition", reach_admin.registry.fields.DocumentField(null=True)),
                ("imported", reach_admin.registry.fields.DocumentField(null=True)),
                ("proposal", reach_admin.registry.fields.DocumentField(null=True)),
                (
                    "connector",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="operations",
                        to="registry.connector",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("connector"), models.F("name"), name="one_operation_of_a_name"
                    )
                ],
            },
        ),
    ]
