from django.urls import include, path
from drf_spectacular.renderers import OpenApiJsonRenderer, OpenApiJsonRenderer2
from drf_spectacular.views import SpectacularAPIView

from reach_admin.api.metrics import MetricsView
from reach_admin.discovery import modules_in

_admin = [
    route for module in modules_in("reach_admin.api.admin") for route in getattr(module, "urlpatterns", ())
]

urlpatterns = [
    path("", include("reach_admin.api.agent_urls")),
    path("api/admin/", include(_admin)),
    path("metrics", MetricsView.as_view()),
    path(
        "api/schema", SpectacularAPIView.as_view(renderer_classes=[OpenApiJsonRenderer2, OpenApiJsonRenderer])
    ),
]
