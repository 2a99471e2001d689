"""A person's own account."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from reach_admin.access.actions import credentials, directory, people
from reach_admin.console.manage.forms import TokenForm
from reach_admin.console.pages import Request, go, page, show
from reach_admin.people.actor import Actor
from reach_admin.people.models import PersonalToken, Provider, User

MOST_TOKENS = 100


def describe(actor: Actor, user: User) -> dict[str, Any]:
    """What both a person's own page and an admin's page about them show."""
    factors = list(user.authenticator_set.order_by("pk"))  # type: ignore[attr-defined]
    tokens = PersonalToken.objects.visible_to(actor).filter(user=user)
    current = tokens.current().order_by("-pk")
    identity = getattr(user, "identity", None)
    return {
        "person": user,
        "grants": directory.grants_of(actor, [user])[user.pk],
        "identity": identity,
        "from_groups": [directory.Grant(*grant) for grant in identity.granted] if identity else [],
        "provider": identity and Provider.objects.filter(issuer=identity.issuer).first(),
        "factors": {factor.type: factor for factor in factors},
        "passkeys": [factor for factor in factors if factor.type == "webauthn"],
        "tokens": [*current[:MOST_TOKENS], *tokens.exclude(pk__in=current).order_by("-pk")[:5]],
    }


@page()
def account(request: Request) -> HttpResponse:
    actor, form, token = request.actor, TokenForm(request.POST or None), None
    if form.is_valid():
        token, form = people.create_token(actor, actor.name, **form.cleaned_data), TokenForm()
    context = describe(actor, directory.visible_person(actor, actor.name))
    context.update(form=form, token=token, me_url=request.build_absolute_uri(reverse("api_me")))
    return show(request, "manage/account.html", context, status=422 if form.errors else 200)


@page()
@require_POST
def revoke_token(request: Request, prefix: str) -> HttpResponse:
    owner = people.revoke_token(request.actor, prefix)
    messages.success(request, "The token is revoked.")
    return go(request, "account") if owner == request.actor.user else go(request, "person", owner.username)


@page()
@require_POST
def sign_out_everywhere(request: Request) -> HttpResponse:
    credentials.sign_out_everywhere(request.actor, request.actor.name)
    return go(request, "account_login")
