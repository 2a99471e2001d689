import os

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "reach_admin.settings"
django.setup(set_prefix=False)

from reach_admin.api.entry import Application  # noqa: E402

application = Application()
