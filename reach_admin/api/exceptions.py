"""One shape for the admin API's errors: `{"error": {"type", "message", "problems"}}`."""

from typing import Any

import django.db
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.views.defaults import page_not_found
from rest_framework.exceptions import APIException
from rest_framework.response import Response

from reach_admin.errors import ActionError, Invalid, NotFound, Unavailable
from reach_admin.jobs.outcomes import Failure


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, django.db.OperationalError):
        error = Unavailable("The gateway cannot reach its database just now.")
    elif isinstance(error, Http404):
        error = NotFound("There is nothing here.")
    if isinstance(error, ActionError):
        found = error.problems if isinstance(error, Invalid) else []
        problems = [{"place": list(one.place), "cause": one.cause} for one in found]
        return _response(error.http_status, error.type, str(error), problems)
    if isinstance(error, APIException):
        response = _response(error.status_code, str(error.default_code), str(error.detail), [])
        if error.status_code == 401:
            response["WWW-Authenticate"] = "Bearer"
        return response
    return None


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Django's `handler404`. A program that mistypes an id is answered in JSON, as for any other error."""
    message = "There is nothing at this address. /api/schema lists the routes."
    if request.path_info.startswith("/api/admin/"):
        return JsonResponse(_response(404, NotFound.type, message, []).data, status=404)
    if request.path_info.startswith("/api/"):
        return JsonResponse(Failure("not_found", message).outcome().envelope(), status=404)
    return page_not_found(request, exception)


def _response(status: int, kind: str, message: str, problems: list[Any]) -> Response:
    return Response({"error": {"type": kind, "message": message, "problems": problems}}, status=status)
