"""Trying a configuration on recorded calls."""

from django.urls import path
from pydantic import BaseModel
from rest_framework.request import Request
from rest_framework.response import Response

from reach_admin.api.admin.base import AdminView, Body, documented
from reach_admin.api.admin.configuration import Written
from reach_admin.api.replies import configuration as replies
from reach_admin.audit.filters import Moment
from reach_admin.config import actions, files
from reach_admin.gateway.backtest import backtest, unused_grants
from reach_admin.people.actor import READERS


class Period(BaseModel):
    since: Moment | None = None


class Proposal(Body):
    config: Written
    """The configuration file's text, or its content."""
    since: Moment | None = None
    """By default, 30 days ago."""
    prune: bool = False


class BacktestView(AdminView):
    roles = ("admin",)

    @documented("backtest", Proposal, replies.Backtested)
    def post(self, request: Request) -> Response:
        """Which recorded calls this configuration would decide otherwise than today's. Nothing is saved."""
        body = self.body(Proposal)
        document = files.read(body.config.encode()) if isinstance(body.config, str) else body.config
        report = backtest(
            self.actor, lambda: actions.apply(self.actor, document, prune=body.prune), body.since
        )
        return Response({**report.shown(), "warnings": report.made.warnings})


class UnusedGrantsView(AdminView):
    roles = READERS

    @documented("unused_grants", response=replies.UnusedGrants, query=[Period])
    def get(self, request: Request, name: str) -> Response:
        """The agent's allow rules that matched no call, and the operations that it may call and has not."""
        return Response(unused_grants(self.actor, name, self.query(Period).since).shown())


urlpatterns = [
    path("backtest", BacktestView.as_view()),
    path("agents/<str:name>/unused-grants", UnusedGrantsView.as_view()),
]
