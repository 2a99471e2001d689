"""The record: calls, one call's trace, exports and history."""

from collections.abc import Iterable
from typing import Any, Literal
from uuid import UUID

from django.http import StreamingHttpResponse
from django.urls import path
from pydantic import BaseModel, RootModel
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from connectors import JsonObject
from reach_admin.api.admin.base import FAILURES, AdminView, Body, Paging, documented
from reach_admin.api.replies import record as replies
from reach_admin.api.replies.base import AdminError, Page
from reach_admin.api.replies.calls import ENVELOPES, Envelope
from reach_admin.audit import export, history, search
from reach_admin.audit.filters import Filters
from reach_admin.audit.trace import trace
from reach_admin.gateway import replay
from reach_admin.people.actor import READERS


class EnvelopeOrError(RootModel[Envelope | AdminError]):
    """The call's envelope, or why no call was made."""


_ANSWERS = {status: EnvelopeOrError if status in FAILURES else Envelope for status in ENVELOPES}


class Format(BaseModel):
    format: Literal["jsonl", "csv"] = "jsonl"


class Replay(Body):
    connection: str | None = None
    """Another connector with the same operation, to run it against."""


class WhateverIsAccepted(BaseContentNegotiation):
    """A download's type follows `format`, so `Accept: text/csv` is no reason to refuse it."""

    def select_parser(self, request: Request, parsers: Iterable[Any]) -> Any:
        return next(iter(parsers))

    def select_renderer(self, request: Request, renderers: Iterable[Any], format_suffix: Any = None) -> Any:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


def downloads(*formats: str) -> dict[tuple[int, str], type]:
    return {(200, export.CONTENT_TYPES[one].partition(";")[0]): bytes for one in formats}


class RecordView(AdminView):
    roles = READERS

    def listed(self, results: list[JsonObject], after: UUID | int | None) -> Response:
        url = replace_query_param(self.request.build_absolute_uri(), "after", str(after)) if after else None
        return Response({"results": results, "next": url})


class CallsView(RecordView):
    @documented("list_calls", response=Page[replies.FoundCall], query=[Filters, Paging])
    def get(self, request: Request) -> Response:
        """The calls that match every filter, newest first."""
        filters, paging = Filters.parse(request.query_params), self.query(Paging)
        found = search.calls(self.actor, filters, after=paging.after, limit=paging.limit)
        return self.listed(search.summaries(found.calls), found.next)


class CallView(RecordView):
    @documented("get_trace", response=replies.Trace)
    def get(self, request: Request, call_id: UUID) -> Response:
        """A call with its redacted arguments and result, decisions, rules, timings and entries."""
        return Response(trace(self.actor, call_id).shown())


class ReplayView(RecordView):
    @documented("replay_call", Replay, replies.Comparison)
    def post(self, request: Request, call_id: UUID) -> Response:
        """Run it again under today's configuration and compare. A read is real and a write is simulated."""
        return Response(replay.replay(self.actor, call_id, self.body(Replay).connection).shown())


class ReplayTraceView(RecordView):
    @documented("replay_trace", Replay, replies.Comparisons)
    def post(self, request: Request, trace_id: str) -> Response:
        """Replay each call of a trace, in order."""
        replayed = replay.replay_trace(self.actor, trace_id, self.body(Replay).connection)
        skipped = [{"call_id": str(call.id), "cause": cause} for call, cause in replayed.skipped]
        return Response({"results": [one.shown() for one in replayed.comparisons], "skipped": skipped})


class RerunView(AdminView):
    roles = ("admin",)

    @documented("rerun_write", response=_ANSWERS)
    def post(self, request: Request, call_id: UUID) -> Response:
        """Run a write again for real, as a new call that waits for approval. Answers as /api/call does."""
        outcome = replay.rerun(self.actor, call_id)
        return Response(outcome.envelope(), status=outcome.http_status)


class ExportView(RecordView):
    content_negotiation_class = WhateverIsAccepted

    @documented("export_ledger", response=downloads(*export.CONTENT_TYPES), query=[Format, Filters])
    def get(self, request: Request) -> StreamingHttpResponse:
        """Ledger entries as JSON Lines or CSV: all of them, or those of the calls that match."""
        return export.download(self.actor, self.query(Format).format, Filters.parse(request.query_params))


class HistoryView(RecordView):
    @documented("list_history", response=Page[replies.Entry], query=[history.HistoryFilters])
    def get(self, request: Request) -> Response:
        """Configuration changes with before and after, or sign-ins, newest first."""
        found = history.entries(self.actor, history.HistoryFilters.parse(request.query_params))
        return self.listed([entry.shown() for entry in found.entries], found.next)


urlpatterns = [
    path("calls", CallsView.as_view()),
    path("calls/<uuid:call_id>", CallView.as_view()),
    path("calls/<uuid:call_id>/replay", ReplayView.as_view()),
    path("calls/<uuid:call_id>/rerun", RerunView.as_view()),
    path("traces/<str:trace_id>/replay", ReplayTraceView.as_view()),
    path("audit/export", ExportView.as_view()),
    path("audit/history", HistoryView.as_view()),
]
