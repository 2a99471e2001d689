from django.db import migrations
from pgmq.install import get_embedded_install_sql


def install_broker(apps, schema_editor):
    with schema_editor.connection.cursor() as cursor:
        # Its script cannot be run twice, and the database may have the extension already.
        cursor.execute("SELECT to_regnamespace('pgmq')")
        if cursor.fetchone()[0] is None:
            cursor.execute(get_embedded_install_sql())
        cursor.execute("SELECT pgmq.create('reach')")


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_functions")]
    operations = [migrations.RunPython(install_broker)]
