"""What every console view shares. Views parse, call an action and render; actions check permission."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import wraps
from itertools import chain
from typing import Any, cast

from django.contrib.auth.views import redirect_to_login
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.template import TemplateDoesNotExist, loader
from django.utils.cache import add_never_cache_headers, patch_vary_headers
from django_htmx.http import HttpResponseClientRedirect, HttpResponseClientRefresh, trigger_client_event
from django_htmx.middleware import HtmxDetails

from reach_admin.access.actions.credentials import owes_second_factor
from reach_admin.errors import ActionError, NotAllowed, Unavailable
from reach_admin.people.actor import Actor, RoleName
from reach_admin.people.models import User

View = Callable[..., HttpResponseBase]

_TITLES = {
    403: "You do not have access to this",
    404: "There is nothing here",
    409: "Something changed in the meantime",
    503: "Not available just now",
}


class Request(HttpRequest):
    actor: Actor
    htmx: HtmxDetails


def page(*roles: RoleName, enrolling: bool = False) -> Callable[[View], View]:
    """One of the roles is needed somewhere. No roles means anyone who is signed in.

    Only an `enrolling` page opens for someone who has yet to add a second factor that is required.
    """

    def declare(view: View) -> View:
        @wraps(view)
        def guarded(request: Request, /, **parts: Any) -> HttpResponseBase:
            try:
                response = _admit(request, roles, parts, enrolling=enrolling) or view(request, **parts)
            except ActionError as error:
                response = _refusal(request, error)
            except OperationalError, InterfaceError:
                response = _database_away(request)
            add_never_cache_headers(response)
            patch_vary_headers(response, ["HX-Request", "HX-Target"])
            return response

        cast(Any, guarded).roles = roles
        return guarded

    return declare


def public[Declared: View](view: Declared) -> Declared:
    """Declares that a view is meant for people who are not signed in."""
    cast(Any, view).public = True
    return view


def show(
    request: Request, template: str, context: Mapping[str, Any] | None = None, *, status: int = 200
) -> HttpResponse:
    """The page, or for htmx the partial that is named as the element that it will replace."""
    if name := fragment(request):
        with suppress(TemplateDoesNotExist):
            return HttpResponse(
                loader.get_template(f"{template}#{name}").render(dict(context or {}), request), status=status
            )
    return render(request, template, context, status=status)


def fragment(request: Request) -> str | None:
    """The id of the element that htmx asks for, so that a view can skip the rest of its work."""
    _tag, _, name = (request.htmx.target or "").partition("#")
    return name or None


def go(request: Request, to: str, *args: Any, **kwargs: Any) -> HttpResponse:
    """A redirect that loads the whole page, whether a form or htmx asked."""
    response = redirect(to, *args, **kwargs)
    return HttpResponseClientRedirect(response["Location"]) if request.htmx else response


def toast(response: HttpResponse, text: str) -> HttpResponse:
    """A message with a fragment. Whole pages use Django's messages."""
    return trigger_client_event(response, "toast", {"text": text, "level": "success"})


def server_error(request: HttpRequest) -> HttpResponse:
    """Django's `handler500`, which also hears of failures in middleware and in the sign-in pages."""
    if isinstance(sys.exception(), OperationalError | InterfaceError):
        return _database_away(request)
    return HttpResponse(loader.render_to_string("500.html"), status=500)


def _admit(
    request: Request, roles: tuple[RoleName, ...], parts: Mapping[str, Any], *, enrolling: bool
) -> HttpResponse | None:
    if not isinstance(request.user, User):
        # A fragment's address is no place to return to: the page that asked for it is.
        return HttpResponseClientRefresh() if request.htmx else redirect_to_login(request.get_full_path())
    if not enrolling and owes_second_factor(request.user):
        return go(request, "enrol")
    request.actor = Actor.of(request.user)
    if roles and not request.actor.has_anywhere(*roles):
        raise NotAllowed(f"This needs an {' or '.join(roles)}.")
    sent = (values for _, values in chain(request.GET.lists(), request.POST.lists()))
    if any("\0" in str(text) for text in chain(parts.values(), *sent)):
        raise ActionError("Text cannot contain a NUL character.")
    return None


def _refusal(request: Request, error: ActionError) -> HttpResponse:
    if request.htmx:
        return _in_words(error)
    title = _TITLES.get(error.http_status, "That could not be done")
    return render(request, "error.html", {"title": title, "message": str(error)}, status=error.http_status)


def _database_away(request: HttpRequest) -> HttpResponse:
    if "HX-Request" in request.headers:
        return _in_words(Unavailable("The gateway cannot reach its database just now."))
    # Without the request, because the frame and the session would ask the database again.
    return HttpResponse(loader.render_to_string("503.html"), status=503, headers={"Retry-After": "5"})


def _in_words(error: ActionError) -> HttpResponse:
    return HttpResponse(str(error), status=error.http_status, content_type="text/plain; charset=utf-8")
