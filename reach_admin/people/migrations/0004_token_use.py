from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("people", "0003_accounts"),
    ]

    operations = [
        migrations.AddField(
            model_name="personaltoken",
            name="last_used_at",
            field=models.DateTimeField(null=True),
        ),
    ]
