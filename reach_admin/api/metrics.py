from typing import Any

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from reach_admin.api.admin.base import FAILURES, AdminView
from reach_admin.people.actor import READERS


class MetricsView(AdminView):
    roles = READERS

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """Scrapers do not accept JSON, which is still the form of a refusal."""
        return super().perform_content_negotiation(request, force=True)

    @extend_schema(operation_id="metrics", responses={(200, "text/plain"): str, **FAILURES}, tags=["admin"])
    def get(self, request: Request) -> HttpResponse:
        """Prometheus metrics, for what this person may see."""
        from reach_admin.gateway.monitoring.metrics import exposition

        return HttpResponse(exposition(self.actor), content_type="text/plain; version=0.0.4; charset=utf-8")
