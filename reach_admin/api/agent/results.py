from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from reach_admin.api.agent.base import AgentView
from reach_admin.api.replies.calls import FAILURES, Envelope
from reach_admin.gateway import paging
from reach_admin.jobs.outcomes import Outcome


class PageView(AgentView):
    @extend_schema(operation_id="get_page", responses={200: Envelope, **FAILURES})
    async def get(self, request: Request, call_id: str, number: int) -> Outcome:
        """A page of a result that was trimmed. The upstream is not called again."""
        return await paging.page(self.runtime, self.caller, call_id, number)


urlpatterns = [path("api/calls/<str:call_id>/pages/<int:number>", PageView.as_view())]
