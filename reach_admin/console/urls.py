"""Each area is a package with a urls.py."""

from importlib.util import find_spec

from django.urls import include, path

from reach_admin.console import frame
from reach_admin.discovery import modules_in

_areas = [module for module in modules_in("reach_admin.console") if hasattr(module, "__path__")]

urlpatterns = [
    path("status", frame.status, name="status"),
    *(path("", include(f"{area.__name__}.urls")) for area in _areas if find_spec(f"{area.__name__}.urls")),
]
