"""Importing operations, and deciding on what a later import proposes."""

from dataclasses import asdict
from typing import Self

from django.urls import path
from pydantic import model_validator
from rest_framework.request import Request
from rest_framework.response import Response

from connectors import JsonObject, jsontext
from reach_admin.api.admin.base import AdminView, Body, documented
from reach_admin.api.replies import configuration as replies
from reach_admin.errors import NotFound
from reach_admin.people.actor import READERS
from reach_admin.registry.actions import imports
from reach_admin.registry.models import Connector


class Discover(Body):
    operations: list[str] | None = None
    """On a first import, offer only these."""


class ImportOpenApi(Discover):
    document: str | JsonObject | None = None
    """The document's text, or its content."""
    document_url: str | None = None
    """Where to fetch it instead."""
    settings: JsonObject = {}
    """The connector's settings, such as `url` and `auth`. Those not named are kept."""
    team: str | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.document is None) == (self.document_url is None):
            raise ValueError("give either `document` or `document_url`")
        return self


class Accept(Body):
    operations: list[str] | None = None
    """All that wait unless given."""
    revision: int | None = None
    """Only if the connector is still at this revision."""


class LeaveOut(Body):
    operations: list[str]
    revision: int | None = None


def _reported(report: imports.ImportReport) -> JsonObject:
    return {**asdict(report), "skipped": [{"operation": name, "reason": why} for name, why in report.skipped]}


class ImportingView(AdminView):
    roles = ("admin",)


class OpenApiView(ImportingView):
    @documented("import_openapi", ImportOpenApi, replies.Imported)
    def post(self, request: Request, name: str) -> Response:
        """Create or update an `http` connector. What a second import adds or changes waits to be accepted."""
        from reach_admin.gateway import importing

        body = self.body(ImportOpenApi)
        if body.document_url is not None:
            imported = importing.fetch_openapi(self.actor, body.document_url)
        else:
            text = body.document.encode() if isinstance(body.document, str) else jsontext.dumps(body.document)
            imported = importing.read_openapi(text)
        fields = body.model_dump(include={"settings", "team"}, exclude_none=True)
        done = importing.register_openapi(self.actor, name, imported, fields, picked=body.operations)
        return Response(
            {"created": done.created, "url": done.url, **_reported(done.report), "notes": done.notes}
        )


class DiscoverView(ImportingView):
    @documented("discover_operations", Discover, replies.Discovered)
    def post(self, request: Request, name: str) -> Response:
        """Import the operations that an MCP or gRPC upstream lists."""
        from reach_admin.gateway.importing import discover_operations

        return Response(
            _reported(discover_operations(self.actor, name, picked=self.body(Discover).operations))
        )


class ProposalsView(AdminView):
    roles = READERS

    @documented("list_proposals", response=replies.Proposals)
    def get(self, request: Request, name: str) -> Response:
        """What waits for an admin, and meanwhile is offered to no agent."""
        row = Connector.objects.visible_to(self.actor).filter(name=name).first()
        if row is None:
            raise NotFound(f"There is no connector '{name}'.")
        results = [asdict(proposal) for proposal in imports.proposals(row)]
        return Response({"results": results, "next": None, "revision": row.revision})


class AcceptView(ImportingView):
    @documented("accept_proposals", Accept, replies.Accepted)
    def post(self, request: Request, name: str) -> Response:
        body = self.body(Accept)
        accepted = imports.accept_operations(self.actor, name, body.operations, revision=body.revision)
        return Response({"accepted": [proposal.name for proposal in accepted]})


class LeaveOutView(ImportingView):
    @documented("leave_out_proposals", LeaveOut, status=204)
    def post(self, request: Request, name: str) -> Response:
        body = self.body(LeaveOut)
        imports.leave_out_operations(self.actor, name, body.operations, revision=body.revision)
        return Response(status=204)


urlpatterns = [
    path("connectors/<str:name>/openapi", OpenApiView.as_view()),
    path("connectors/<str:name>/discover", DiscoverView.as_view()),
    path("connectors/<str:name>/proposals", ProposalsView.as_view()),
    path("connectors/<str:name>/proposals/accept", AcceptView.as_view()),
    path("connectors/<str:name>/proposals/leave-out", LeaveOutView.as_view()),
]
