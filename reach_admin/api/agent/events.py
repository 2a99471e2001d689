from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request

from connectors import JsonObject
from connectors.events import LONGEST_WAIT, POLL
from reach_admin.api.agent.base import AgentView, enveloped, json_response, number_in_query
from reach_admin.api.replies.calls import ENVELOPES
from reach_admin.gateway.ask import parse
from reach_admin.gateway.call import Call
from reach_admin.gateway.events import receiving
from reach_admin.gateway.runtime import Runtime
from reach_admin.jobs.outcomes import Failure, Outcome

_NUMBERS = {"cursor": (0, 2**53), "limit": (1, 100), "wait": (0, LONGEST_WAIT)}


def _bounded(name: str, kind: str) -> JsonObject:
    least, most = _NUMBERS[name]
    return {"type": kind, "minimum": least, "maximum": most}


class EventsView(AgentView):
    @extend_schema(
        operation_id="poll_events",
        responses=ENVELOPES,
        parameters=[
            OpenApiParameter(
                "cursor", _bounded("cursor", "integer"), description="The `cursor` of the last reply."
            ),
            OpenApiParameter("type", str, many=True, description="Only events of these types."),
            OpenApiParameter("limit", _bounded("limit", "integer")),
            OpenApiParameter("wait", _bounded("wait", "number"), description="Seconds to wait for an event."),
        ],
    )
    async def get(self, request: Request, connector: str) -> Outcome:
        """The same as calling the connector's `events.poll`."""
        query = request.query_params
        payload: JsonObject = {
            name: number_in_query(request, name, 0, *bounds)
            for name, bounds in _NUMBERS.items()
            if name in query
        }
        if types := query.getlist("type"):
            payload["types"] = types
        ask = parse({"connection": connector, "operation": POLL, "payload": payload})
        return await self.runtime.submit(Call(self.runtime, self.origin, ask))


@csrf_exempt
async def hook(request: HttpRequest, connector: str) -> HttpResponse:
    """Its sender is known by the signature, not by a key."""
    if request.method != "POST":
        return HttpResponseNotAllowed(["POST"])
    headers = {name.lower(): value for name, value in request.headers.items()}
    body, address = request.read(receiving.LARGEST_EVENT + 1), request.META.get("REMOTE_ADDR", "")
    try:
        return json_response(
            await receiving.receive(Runtime.in_background(), connector, headers, body, address)
        )
    except Failure as failure:
        return enveloped(failure.outcome())


urlpatterns = [
    path("api/events/<str:connector>", EventsView.as_view()),
    path("api/hooks/<str:connector>", hook, name="api-hook"),
]
