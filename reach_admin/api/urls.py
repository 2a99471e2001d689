from django.urls import include, path

from reach_admin.api.metrics import MetricsView
from reach_admin.api.schema import schema
from reach_admin.discovery import modules_in

_admin = [
    route for module in modules_in("reach_admin.api.admin") for route in getattr(module, "urlpatterns", ())
]

urlpatterns = [
    path("", include("reach_admin.api.agent_urls")),
    path("api/admin/", include(_admin)),
    path("metrics", MetricsView.as_view()),
    path("api/schema", schema),
]
