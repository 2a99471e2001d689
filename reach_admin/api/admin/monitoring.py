"""Notifications, health and statistics."""

from django.urls import path
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response

from reach_admin.api.admin.base import AdminView, documented
from reach_admin.api.replies import monitoring as replies
from reach_admin.api.replies.base import Page
from reach_admin.gateway.monitoring import stats
from reach_admin.gateway.monitoring.notifications import actions
from reach_admin.people.actor import READERS


class StatsQuery(BaseModel):
    connection: str | None = None
    window: int = Field(stats.HOUR, ge=60, le=3650 * 86400)


class StatsView(AdminView):
    roles = READERS

    @documented("stats", response=Page[replies.Stats], query=[StatsQuery])
    def get(self, request: Request) -> Response:
        """Each connector's health, breaker, pool and jobs, and its traffic in the last `window` seconds."""
        asked = self.query(StatsQuery)
        return Response(
            {"results": stats.stats(self.actor, asked.connection, window=asked.window), "next": None}
        )


class HealthView(AdminView):
    roles = READERS

    @documented("connector_health", response=replies.HealthHistory)
    def get(self, request: Request, name: str) -> Response:
        """The connector's state, and its latest changes."""
        [now] = stats.snapshot(self.actor, name)
        return Response({**now["health"], "history": stats.history(self.actor, name)})


class DestinationsView(AdminView):
    roles = READERS

    @documented("list_notification_destinations", response=Page[replies.Destination])
    def get(self, request: Request) -> Response:
        """How sending to each channel and callback has gone."""
        return Response({"results": actions.destinations(self.actor), "next": None})


class ChannelTestView(AdminView):
    roles = ("admin",)

    @documented("test_channel", status=204)
    def post(self, request: Request, name: str) -> Response:
        actions.send_test(self.actor, name)
        return Response(status=204)


class CallbackTestView(AdminView):
    roles = ("admin",)

    @documented("test_callback", status=204)
    def post(self, request: Request, name: str) -> Response:
        actions.send_callback_test(self.actor, name)
        return Response(status=204)


urlpatterns = [
    path("stats", StatsView.as_view()),
    path("connectors/<str:name>/health", HealthView.as_view()),
    path("notifications", DestinationsView.as_view()),
    path("notifications/<str:name>/test", ChannelTestView.as_view()),
    path("agents/<str:name>/callback/test", CallbackTestView.as_view()),
]
