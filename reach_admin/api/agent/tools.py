from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from reach_admin.api.agent.base import AgentView, json_response


class ToolsView(AgentView):
    @extend_schema(operation_id="list_tools", responses={200: dict})
    async def get(self, request: Request) -> HttpResponse:
        """What this key may call."""
        tools = [
            {
                "name": tool.tool_name,
                "connection": tool.listing.name,
                "operation": tool.name,
                "description": tool.spec.description,
                "input_schema": tool.arguments.schema,
                "effect": tool.effect,
                "approval": approval,
            }
            for tool, approval in self.runtime.watcher.snapshot.offered_to(self.caller, self.key).items()
        ]
        return json_response({"tools": tools, "next": None})


urlpatterns = [path("api/tools", ToolsView.as_view())]
