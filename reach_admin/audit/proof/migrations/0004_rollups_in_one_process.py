from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("proof", "0003_findings")]

    operations = [
        # Starting parallel workers takes longer than a dashboard's sums do, and takes cores from calls.
        migrations.RunSQL(
            "ALTER TABLE reach_rollup SET (parallel_workers = 0)",
            "ALTER TABLE reach_rollup RESET (parallel_workers)",
        )
    ]
