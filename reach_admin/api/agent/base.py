"""DRF views that run on the event loop, for agents."""

import math
from typing import Any

import psycopg
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse
from rest_framework.exceptions import APIException, MethodNotAllowed
from rest_framework.request import Request
from rest_framework.views import APIView

from connectors import Json, jsontext
from reach_admin.access.callers import Caller
from reach_admin.access.models import Key
from reach_admin.api.authentication import AgentKeyAuthentication, origin_of
from reach_admin.gateway.ask import Ask
from reach_admin.gateway.call import Call, Origin
from reach_admin.gateway.runtime import Runtime
from reach_admin.gateway.stages.admission import check_current
from reach_admin.jobs.outcomes import Failure, Outcome


def json_response(data: Json, status: int = 200) -> HttpResponse:
    return HttpResponse(jsontext.dumps(data), content_type="application/json", status=status)


def enveloped(outcome: Outcome) -> HttpResponse:
    response = json_response(outcome.envelope(), outcome.http_status)
    if outcome.error and (seconds := outcome.retry_after) is not None:
        response["Retry-After"] = max(1, math.ceil(seconds))
    if outcome.http_status == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


class AgentView(APIView):
    authentication_classes = [AgentKeyAuthentication]
    permission_classes = []
    view_is_async = True

    runtime: Runtime
    origin: Origin
    caller: Caller
    key: Key

    async def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:  # type: ignore[override]
        self.runtime, self.origin = Runtime.in_background(), origin_of(request, "rest")
        self.request = self.initialize_request(request, *args, **kwargs)
        await self.runtime.watcher.catch_up_for(self.origin.key_digest)
        try:
            check_current(self.runtime.watcher)
            self.perform_authentication(self.request)
        except Failure:
            # The pipeline refuses it for the same cause, and records that.
            return enveloped(await self.runtime.submit(Call(self.runtime, self.origin, Ask())))
        self.caller, self.key = self.request.user, self.request.auth  # type: ignore[assignment]
        try:
            method = (request.method or "").lower()
            handler: Any = getattr(self, method, None) if method in ("get", "post", "delete") else None
            if handler is None:
                raise MethodNotAllowed(method.upper())
            answer: Outcome | HttpResponse = await handler(self.request, **kwargs)
        except (Failure, APIException, psycopg.Error, OperationalError) as error:
            return self.handle_exception(error)
        return enveloped(answer) if isinstance(answer, Outcome) else answer

    def handle_exception(self, exc: Exception) -> HttpResponse:  # type: ignore[override]
        if isinstance(exc, APIException):
            outcome = Failure("malformed", str(exc.detail)).outcome()
            outcome.http_status = exc.status_code
            response = enveloped(outcome)
            response["Allow"] = ", ".join(
                name for name in self.allowed_methods if name not in ("HEAD", "OPTIONS")
            )
            return response
        unavailable = Failure("unavailable", "The gateway cannot reach its database just now.", retry_after=1)
        return enveloped((exc if isinstance(exc, Failure) else unavailable).outcome())


def number_in_query(request: Request, name: str, default: float, least: float, most: float) -> float:
    try:
        number = float(request.query_params.get(name, default))
    except ValueError:
        number = math.nan
    if not least <= number <= most:
        raise Failure("malformed", f"`{name}` must be a number from {least:g} to {most:g}.")
    return number
