"""Notifications, health and statistics."""

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from reach_admin.api.admin.base import AdminView, Page, documented
from reach_admin.gateway.monitoring.notifications import actions
from reach_admin.people.actor import READERS


class DestinationsView(AdminView):
    roles = READERS

    @documented("list_notification_destinations", response=Page)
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
    path("notifications", DestinationsView.as_view()),
    path("notifications/<str:name>/test", ChannelTestView.as_view()),
    path("agents/<str:name>/callback/test", CallbackTestView.as_view()),
]
