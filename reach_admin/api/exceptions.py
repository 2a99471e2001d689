"""One shape for the admin API's errors: `{"error": {"type", "message", "problems"}}`."""

from typing import Any

import django.db
from django.http import Http404
from rest_framework.exceptions import APIException
from rest_framework.response import Response

from reach_admin.errors import ActionError, Invalid, NotFound, Unavailable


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


def _response(status: int, kind: str, message: str, problems: list[Any]) -> Response:
    return Response({"error": {"type": kind, "message": message, "problems": problems}}, status=status)
