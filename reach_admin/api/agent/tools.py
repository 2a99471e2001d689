import asyncio

from django.conf import settings
from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request

from reach_admin.api.agent.base import AgentView, json_response, number_in_query
from reach_admin.api.replies.calls import FAILURES, Tool, ToolGroups, ToolList
from reach_admin.database import in_thread
from reach_admin.gateway.toolbox import LARGEST_PAGE, Toolbox
from reach_admin.jobs.outcomes import Failure
from reach_admin.registry.toolformats import FORMATS

USUAL_MATCHES = 10
_FORMAT = OpenApiParameter("format", str, enum=list(FORMATS))


class ToolboxView(AgentView):
    @property
    def toolbox(self) -> Toolbox:
        return Toolbox(self.runtime.watcher.snapshot, self.caller, self.key)


class ToolsView(ToolboxView):
    @extend_schema(
        operation_id="list_tools",
        responses={200: ToolList, **FAILURES},
        parameters=[
            OpenApiParameter("q", str, description="A task, in English or Chinese. Best match first."),
            OpenApiParameter("tag", str, many=True, description="Only tools with one of these tags."),
            OpenApiParameter(
                "limit",
                {"type": "integer", "minimum": 1, "maximum": 100_000},
                description=f"Tools to a page, up to {LARGEST_PAGE}.",
            ),
            OpenApiParameter("cursor", str, description="As given in `next`."),
            _FORMAT,
        ],
    )
    async def get(self, request: Request) -> HttpResponse:
        """What this key may call."""
        asked = request.query_params
        query = asked.get("q", "").strip()
        limit = number_in_query(request, "limit", USUAL_MATCHES if query else LARGEST_PAGE, 1, 100_000)
        page = await asyncio.to_thread(
            self.toolbox.page,
            _format(request),
            query=query,
            tags=[tag for tag in asked.getlist("tag") if tag],
            limit=int(limit),
            cursor=asked.get("cursor"),
        )
        return json_response({"tools": page.tools, "next": page.cursor and _next(request, page.cursor)})


class ToolView(ToolboxView):
    @extend_schema(
        operation_id="describe_tool",
        responses={200: Tool, **FAILURES},
        parameters=[
            OpenApiParameter("examples", bool, description="Add this agent's recent successful arguments."),
            _FORMAT,
        ],
    )
    async def get(self, request: Request, name: str) -> HttpResponse:
        """One tool."""
        examples = request.query_params.get("examples", "").lower() in ("true", "1")
        return json_response(
            await in_thread(self.toolbox.describe, name, _format(request), examples=examples)
        )


class GroupsView(ToolboxView):
    @extend_schema(operation_id="list_tool_groups", responses={200: ToolGroups, **FAILURES})
    async def get(self, request: Request) -> HttpResponse:
        """The tags of this key's tools, with how many have each."""
        return json_response({"groups": await asyncio.to_thread(self.toolbox.groups)})


def _format(request: Request) -> str:
    form = request.query_params.get("format") or "plain"
    if form not in FORMATS:
        raise Failure("malformed", f"`format` must be one of {', '.join(FORMATS)}.")
    return form


def _next(request: Request, cursor: str) -> str:
    asked = request.query_params.copy()
    asked["cursor"] = cursor
    base = settings.PUBLIC_URL or f"{request.scheme}://{request.META.get('HTTP_HOST', '')}"
    return f"{base}/api/tools?{asked.urlencode()}"


urlpatterns = [
    path("api/tools", ToolsView.as_view()),
    path("api/tools/<str:name>", ToolView.as_view()),
    path("api/tool-groups", GroupsView.as_view()),
]
