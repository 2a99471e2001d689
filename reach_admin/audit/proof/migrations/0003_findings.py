from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("proof", "0002_queue"),
    ]

    operations = [
        migrations.AddField(
            model_name="verification",
            name="acknowledged",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="verification",
            name="acknowledged_by",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="verification",
            name="findings",
            field=models.JSONField(db_default=[], default=list),
        ),
    ]
