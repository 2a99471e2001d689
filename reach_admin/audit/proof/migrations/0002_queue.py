from pathlib import Path

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("audit", "0002_ledger"), ("proof", "0001_initial")]
    operations = [migrations.RunSQL([Path(__file__).with_suffix(".sql").read_text()])]
