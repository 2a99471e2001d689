"""People, their roles and invitations."""

from collections.abc import Callable
from functools import partial

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from reach_admin.access.actions import credentials, directory, invitations, people
from reach_admin.console.manage.account import describe
from reach_admin.console.manage.forms import InvitationForm, RoleForm
from reach_admin.console.pages import Request, go, page, show
from reach_admin.errors import ActionError, Conflict, Invalid, NotFound
from reach_admin.people.actor import READERS, Actor
from reach_admin.people.models import Invitation, User
from reach_admin.people.specs import InvitationSpec
from reach_admin.registry.models import Connector
from reach_admin.registry.validation import validate

PAGE_SIZE = 50
_CHANGES: dict[str, tuple[Callable[[Actor, str], None], str]] = {
    "deactivate": (partial(people.set_active, active=False), "{} is deactivated."),
    "reactivate": (partial(people.set_active, active=True), "{} can sign in again."),
    "vouch": (people.vouch_for, "{} can now hold roles in any team."),
    "sign_out": (credentials.sign_out_everywhere, "{} is signed out everywhere."),
    "remove_factors": (credentials.remove_second_factors, "{} no longer has a second factor."),
}


@page(*READERS)
def listing(request: Request) -> HttpResponse:
    actor = request.actor
    found = directory.visible_people(actor)
    if words := request.GET.get("q", "").strip():
        found = found.filter(Q(username__icontains=words) | Q(email__icontains=words, detailed=True))
    if team := request.GET.get("team"):
        found = found.filter(groups__in=directory.visible_teams(actor).filter(name=team))
    shown = Paginator(found, PAGE_SIZE).get_page(request.GET.get("page"))
    users = list(shown)
    grants = directory.grants_of(actor, users)
    protected = set(User.objects.filter(pk__in=[user.pk for user in users]).exclude(authenticator=None))
    context = {
        "shown": shown,
        "rows": [(user, grants[user.pk], user in protected) for user in users],
        "teams": directory.visible_teams(actor),
        "invitations": Invitation.objects.visible_to(actor).select_related("made_by").order_by("-pk")[:200],
        "administered_teams": actor.teams("admin"),
        "may_invite": actor.has("admin") or actor.teams("admin"),
    }
    return show(request, "manage/people.html", context)


@page(*READERS)
def person(request: Request, name: str) -> HttpResponse:
    return _person(request, name)


def _person(request: Request, name: str, reset_url: str | None = None) -> HttpResponse:
    actor = request.actor
    context = describe(actor, directory.visible_person(actor, name))
    connectors = set(Connector.objects.administered_by(actor).values_list("name", flat=True))
    removable = [
        grant
        for grant in context["grants"]
        if actor.has("admin", team=grant.team) or grant.connector in connectors
    ]
    return show(request, "manage/person.html", {**context, "removable": removable, "reset_url": reset_url})


@page("admin")
@require_POST
def change_person(request: Request, name: str) -> HttpResponse:
    actor, change = request.actor, request.POST.get("change")
    actor.require("admin")
    try:
        if change == "reset_link":
            path = reverse("reset_password", args=[credentials.create_reset_link(actor, name)])
            return _person(request, name, request.build_absolute_uri(path))
        if change == "email":
            people.set_email(actor, name, request.POST.get("email", "").strip())
            messages.success(request, "The email is saved.")
        elif change in _CHANGES:
            action, done = _CHANGES[change]
            action(actor, name)
            messages.success(request, done.format(name))
        else:
            raise ActionError("There is no such change.")
    except (Conflict, Invalid) as refusal:
        messages.error(request, str(refusal))
    return go(request, "person", name)


@page("admin")
def give_role(request: Request) -> HttpResponse:
    form = RoleForm(request.actor, request.POST or None, initial=request.GET.dict())
    if form.is_valid():
        name, grant = form.cleaned_data["name"], form.grant()
        try:
            people.set_role(request.actor, name, grant.role, team=grant.team, connector=grant.connector)
            messages.success(request, f"{name} is an {grant}.")
            return go(request, "person", name)
        except NotFound as missing:
            form.add_error("name", f"{missing} Invite them instead.")
        except Conflict as refusal:
            form.add_error("name", str(refusal))
    return show(request, "manage/role.html", {"form": form}, status=422 if form.errors else 200)


@page("admin")
@require_POST
def take_role(request: Request, name: str) -> HttpResponse:
    grant = directory.Grant(*(request.POST.get(part, "") for part in directory.Grant._fields))
    try:
        people.set_role(
            request.actor, name, grant.role, team=grant.team, connector=grant.connector, held=False
        )
        messages.success(request, f"{name} is no longer an {grant}.")
    except Conflict as refusal:
        messages.error(request, str(refusal))
    if name == request.actor.name:
        return go(request, "account")
    still_seen = directory.visible_people(request.actor).filter(username=name).exists()
    return go(request, "person", name) if still_seen else go(request, "people")


@page("admin")
def invite(request: Request) -> HttpResponse:
    form = InvitationForm(request.actor, request.POST or None, initial=request.GET.dict())
    if form.is_valid():
        given = {"name": form.cleaned_data["name"], "email": form.cleaned_data["email"]}
        grant = {part: value for part, value in form.grant()._asdict().items() if value}
        try:
            invitation, secret = invitations.invite(
                request.actor, validate(InvitationSpec, {**given, **grant})
            )
            url = request.build_absolute_uri(reverse("join", args=[secret]))
            return show(request, "manage/invite.html", {"invitation": invitation, "url": url})
        except ActionError as refusal:
            form.refuse(refusal)
    return show(request, "manage/invite.html", {"form": form}, status=422 if form.errors else 200)


@page("admin")
@require_POST
def withdraw(request: Request, pk: int) -> HttpResponse:
    invitations.withdraw(request.actor, pk)
    messages.success(request, "The invitation is withdrawn.")
    return go(request, "people")
