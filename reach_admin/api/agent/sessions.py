from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from reach_admin.api.agent.base import AgentView, json_response
from reach_admin.api.replies.calls import FAILURES, Session
from reach_admin.jobs.outcomes import Failure


class SessionView(AgentView):
    @extend_schema(operation_id="get_session", responses={200: Session, **FAILURES})
    async def get(self, request: Request, session_id: str) -> HttpResponse:
        """What one of this agent's sessions has saved."""
        session = await self.runtime.sessions.describe(self.caller, session_id)
        if session is None:
            raise Failure("not_found", "This agent has no such session. It may have expired.")
        return json_response(session)

    @extend_schema(operation_id="release_session", responses={204: None, **FAILURES})
    async def delete(self, request: Request, session_id: str) -> HttpResponse:
        """Forget a session. Releasing one that is already gone is not an error."""
        await self.runtime.sessions.release(self.caller, session_id)
        return HttpResponse(status=204)


urlpatterns = [path("api/sessions/<path:session_id>", SessionView.as_view())]
