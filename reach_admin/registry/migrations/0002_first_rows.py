from django.db import migrations

from reach_admin import keyring


def create_first_rows(apps, schema_editor):
    # Sealed although empty, so that starting with the wrong secret key fails at once.
    apps.get_model("registry", "Installation").objects.create(definition={}, sealed=keyring.encrypt({}))
    apps.get_model("people", "Team").objects.create(name="default")


class Migration(migrations.Migration):
    dependencies = [("registry", "0001_initial")]
    operations = [migrations.RunPython(create_first_rows)]
