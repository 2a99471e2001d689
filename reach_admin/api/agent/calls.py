from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request

from connectors import jsontext
from reach_admin.api.agent.base import AgentView, number_in_query
from reach_admin.api.replies.calls import ENVELOPES
from reach_admin.gateway import own_calls
from reach_admin.gateway.ask import (
    DEEPEST,
    LARGEST_BODY,
    LONGEST_WAIT,
    Ask,
    check_idempotency_key,
    parse,
    trace_of,
)
from reach_admin.gateway.call import Call
from reach_admin.jobs.outcomes import Failure, Outcome


class CallView(AgentView):
    @extend_schema(
        operation_id="call",
        request=Ask,
        responses=ENVELOPES,
        parameters=[
            OpenApiParameter(
                "Idempotency-Key", str, "header", description="A write with this key runs once."
            ),
            OpenApiParameter("traceparent", str, "header"),
        ],
    )
    async def post(self, request: Request) -> Outcome:
        """Call one operation."""
        headers = request.META
        trace_id, span = trace_of(headers.get("HTTP_TRACEPARENT")) or ("", None)
        try:
            ask, refusal = _read(request.read(LARGEST_BODY + 1)), None
            key = check_idempotency_key(headers.get("HTTP_IDEMPOTENCY_KEY"))
        except Failure as failure:
            failure.details["stage"] = "parse"
            ask, refusal, key = Ask(), failure, None
        call = Call(self.runtime, self.origin, ask, key, trace_id=trace_id, caller_span=span, refusal=refusal)
        return await self.runtime.submit(call)


class CallStateView(AgentView):
    @extend_schema(
        operation_id="get_call",
        responses=ENVELOPES,
        parameters=[
            OpenApiParameter(
                "wait",
                {"type": "number", "minimum": 0, "maximum": LONGEST_WAIT},
                description="Seconds to wait for its outcome.",
            )
        ],
    )
    async def get(self, request: Request, call_id: str) -> Outcome:
        """The state of one of this agent's calls."""
        wait = number_in_query(request, "wait", 0, 0, LONGEST_WAIT)
        return await own_calls.outcome_of(self.runtime, self.caller, call_id, wait)


class CancelView(AgentView):
    @extend_schema(operation_id="cancel_call", request=None, responses=ENVELOPES)
    async def post(self, request: Request, call_id: str) -> Outcome:
        """Cancel a held or queued call."""
        return await own_calls.cancel(self.runtime, self.caller, call_id)


def _read(body: bytes) -> Ask:
    if len(body) > LARGEST_BODY:
        raise Failure("too_large", "The body is past the limit of 1 MiB.")
    try:
        return parse(jsontext.loads(body))
    except ValueError as error:
        too_deep = "depth" in str(error) or "nested" in str(error)
        cause = f"nested past {DEEPEST} levels" if too_deep else f"not valid JSON: {error}"
        raise Failure("malformed", f"The body is {cause}.") from None


urlpatterns = [
    path("api/call", CallView.as_view(), name="api-call"),
    path("api/calls/<str:call_id>", CallStateView.as_view()),
    path("api/calls/<str:call_id>/cancel", CancelView.as_view()),
]
