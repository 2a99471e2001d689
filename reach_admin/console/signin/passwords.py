"""Choosing a password: by an invitation, by a reset link, or knowing the present one."""

from allauth.account.adapter import get_adapter
from allauth.account.utils import perform_login
from allauth.decorators import rate_limit
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from reach_admin.access.actions import credentials, invitations
from reach_admin.access.actions.directory import Grant
from reach_admin.console.pages import Request, go, page, public, show
from reach_admin.console.signin.forms import ChangePassword, NewPassword
from reach_admin.errors import ActionError, Invalid, NotFound


@public
@never_cache
def join(request: HttpRequest, secret: str) -> HttpResponse:
    form = NewPassword(request.POST or None)
    try:
        invitation = invitations.open_invitation(secret)
    except NotFound as spent:
        return _spent(request, spent)
    if form.is_valid():
        try:
            user = invitations.accept(secret, form.cleaned_data["password"])
            return perform_login(request, user, signal_kwargs={"methods": ["invitation"]})  # type: ignore[no-any-return]
        except ActionError as error:
            form.refuse(error)
    grant = invitation.role and Grant(invitation.role, invitation.team, invitation.connector)
    context = {"form": form, "name": invitation.name, "grant": str(grant)}
    return render(request, "signin/join.html", context, status=422 if form.errors else 200)


@public
@never_cache
def reset_password(request: HttpRequest, secret: str) -> HttpResponse:
    """It does not sign the person in, so their second factor is still asked for."""
    form = NewPassword(request.POST or None)
    try:
        name = credentials.open_reset(secret).user.username
        if form.is_valid():
            credentials.reset_password(secret, form.cleaned_data["password"])
            messages.success(request, "Your password is changed. Sign in with it.")
            return redirect("account_login")
    except NotFound as spent:
        return _spent(request, spent)
    except Invalid as invalid:
        form.refuse(invalid)
    return render(
        request, "signin/reset.html", {"form": form, "name": name}, status=422 if form.errors else 200
    )


@page()
@rate_limit(action="change_password")  # type: ignore[untyped-decorator]
def change_password(request: Request) -> HttpResponse:
    form = ChangePassword(request.POST or None)
    if form.is_valid() and request.actor.user:
        current = form.cleaned_data["current"]
        try:
            # As a sign-in, so that a wrong guess is recorded and counts towards the same limits.
            get_adapter().reauthenticate(request.actor.user, current)
            credentials.change_password(request.actor, current, form.cleaned_data["password"])
            update_session_auth_hash(request, request.actor.user)
            messages.success(request, "Your password is changed, and your other sessions have ended.")
            return go(request, "account")
        except ValidationError as throttled:
            form.add_error("current", throttled)
        except Invalid as invalid:
            form.refuse(invalid)
    return show(request, "signin/change_password.html", {"form": form}, status=422 if form.errors else 200)


def _spent(request: HttpRequest, cause: NotFound) -> HttpResponse:
    context = {"title": "This link no longer works", "reason": str(cause)}
    return render(request, "signin/refused.html", context, status=404)
