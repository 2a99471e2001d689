from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("proof", "0003_findings")]

    operations = [
        # Starting parallel workers takes longer than a dashboard's sums do, and takes cores from calls.
        migrations.RunSQL(
            "ALTER TABLE reach_rollup SET (parallel_workers = 0)",
            "ALTER TABLE reach_rollup RESET (parallel_workers)",
        ),
        migrations.RemoveIndex("rollup", "reach_rollup_usage"),
        migrations.AddIndex(
            "rollup",
            models.Index(
                fields=["start"],
                name="reach_rollup_usage",
                include=[
                    *("connector", "agent", "operation", "status", "purpose", "team", "owner"),
                    *("count", "tokens_before", "tokens_after"),
                ],
                condition=models.Q(
                    measure="calls", detailed=True, seconds=86400, purpose__in=("", "step", "rerun")
                ),
            ),
        ),
    ]
