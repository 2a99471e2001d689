import gc
import os

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "reach_admin.settings"
django.setup(set_prefix=False)

from reach_admin.api.entry import Application  # noqa: E402

application = Application()

# What is loaded by now lives for ever, so the collector need not walk it in the middle of a call.
gc.freeze()
gc.set_threshold(20_000, 20, 20)
