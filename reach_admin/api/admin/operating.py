"""Pausing, breakers, probes, and a person's own test calls."""

from dataclasses import asdict
from typing import Annotated

from django.urls import path
from pydantic import BeforeValidator, IPvAnyAddress
from rest_framework.request import Request
from rest_framework.response import Response

from connectors import JsonObject
from reach_admin.access.actions.agents import pause_agent
from reach_admin.api.admin.base import AdminView, Body, documented
from reach_admin.api.replies.calls import Envelope
from reach_admin.api.replies.configuration import Explained
from reach_admin.api.replies.monitoring import Probed
from reach_admin.gateway import probing, trying
from reach_admin.gateway.ask import Ask
from reach_admin.people.actor import READERS
from reach_admin.registry.actions import switches

# What is wrong with it is told as /api/call would tell it.
Asked = Annotated[JsonObject, BeforeValidator(lambda call: call, Ask)]


class Pause(Body):
    paused: bool


class Breaker(Body):
    open: bool
    """True holds it open. False resets it."""


class Try(Body):
    call: Asked
    """As for /api/call."""
    agent: str | None = None
    """Call as this agent. Without one, a read is real and a write is simulated."""


class Explain(Body):
    call: Asked
    """As for /api/call."""
    address: IPvAnyAddress | None = None
    """Where the call would come from."""


class OperatingView(AdminView):
    roles = ("admin",)


class PauseWritesView(OperatingView):
    @documented("pause_writes", Pause, status=204)
    def put(self, request: Request) -> Response:
        switches.pause_writes(self.actor, paused=self.body(Pause).paused)
        return Response(status=204)


class PauseConnectorView(OperatingView):
    @documented("pause_connector", Pause, status=204)
    def put(self, request: Request, name: str) -> Response:
        switches.pause_connector(self.actor, name, paused=self.body(Pause).paused)
        return Response(status=204)


class PauseAgentView(OperatingView):
    @documented("pause_agent", Pause, status=204)
    def put(self, request: Request, name: str) -> Response:
        pause_agent(self.actor, name, paused=self.body(Pause).paused)
        return Response(status=204)


class BreakerView(OperatingView):
    @documented("set_breaker", Breaker, status=204)
    def put(self, request: Request, name: str) -> Response:
        switches.set_breaker(self.actor, name, opened=self.body(Breaker).open)
        return Response(status=204)


class ProbeView(OperatingView):
    @documented("probe_connector", response=Probed)
    def post(self, request: Request, name: str) -> Response:
        return Response(asdict(probing.probe_connector(self.actor, name)))


class TryView(OperatingView):
    @documented("try_call", Try, Envelope)
    def post(self, request: Request) -> Response:
        """Make a call through the pipeline, and return its envelope."""
        body = self.body(Try)
        return Response(trying.try_call(self.actor, body.call, body.agent).envelope())


class ExplainView(AdminView):
    roles = READERS

    @documented("explain_call", Explain, Explained)
    def post(self, request: Request, name: str) -> Response:
        """May this agent make this call, and why. Nothing is sent."""
        body = self.body(Explain)
        return Response(trying.explain(self.actor, name, body.call, body.address))


urlpatterns = [
    path("writes/pause", PauseWritesView.as_view()),
    path("connectors/<str:name>/pause", PauseConnectorView.as_view()),
    path("connectors/<str:name>/breaker", BreakerView.as_view()),
    path("connectors/<str:name>/probe", ProbeView.as_view()),
    path("agents/<str:name>/pause", PauseAgentView.as_view()),
    path("agents/<str:name>/explain", ExplainView.as_view()),
    path("try", TryView.as_view()),
]
