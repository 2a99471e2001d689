"""People, their roles and tokens, invitations, teams and sign-in providers."""

from typing import ClassVar

from django.urls import path, reverse
from django.utils import timezone
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response

from connectors import JsonObject
from reach_admin import tokens
from reach_admin.access.actions import credentials, directory, invitations, people, providers, teams
from reach_admin.api.admin.base import AdminView, Body, Paging, documented
from reach_admin.api.admin.configuration import Editing
from reach_admin.api.replies import people as replies
from reach_admin.api.replies.base import Page
from reach_admin.api.replies.configuration import Defined
from reach_admin.errors import Invalid, Problem
from reach_admin.people.actor import READERS, Actor, RoleName
from reach_admin.people.models import Invitation, PersonalToken, Provider, User
from reach_admin.people.specs import InvitationSpec, ProviderSpec, RoleGrant


class Email(Body):
    email: str


class Active(Body):
    active: bool


class SetRole(RoleGrant):
    held: bool = True
    """False takes the role away."""


class NewToken(Body):
    label: str = Field("", max_length=200)
    expires_in: float = people.TOKEN_LIFETIME
    """Seconds. It never outlives the token that asks for it."""


class Whose(BaseModel):
    person: str | None = None
    """Yourself unless set."""


def _person(user: User, grants: list[directory.Grant]) -> JsonObject:
    detailed = getattr(user, "detailed", False)
    return {
        "name": user.username,
        "email": user.email if detailed else "",
        "active": user.is_active,
        "issuer": user.identity.issuer if detailed and hasattr(user, "identity") else None,
        "last_sign_in_at": user.last_login if detailed else None,
        "named_by_team": (user.named_by_team or None) if detailed else None,
        "roles": [grant._asdict() for grant in grants],
    }


def _one_person(actor: Actor, name: str) -> Response:
    user = directory.visible_person(actor, name)
    return Response(_person(user, directory.grants_of(actor, [user])[user.pk]))


def _invitation(row: Invitation) -> JsonObject:
    fields = ("id", "name", "email", "role", "team", "connector", "expires_at")
    return {name: getattr(row, name) or None for name in fields}


def _token(row: PersonalToken) -> JsonObject:
    fields = ("prefix", "label", "state", "created_at", "expires_at", "last_used_at")
    return {name: getattr(row, name) for name in fields}


def _provider(row: Provider) -> JsonObject:
    return {"name": row.name, "revision": row.revision, "definition": row.definition}


def _shown_once(body: JsonObject) -> Response:
    return Response(body, 201, headers={"Cache-Control": "no-store"})


class OwnView(AdminView):
    roles = ()


class ReadersView(AdminView):
    roles = READERS


class AdminsView(AdminView):
    roles: ClassVar[tuple[RoleName, ...]] = ("admin",)


class MeView(OwnView):
    @documented("get_me", response=replies.Person)
    def get(self, request: Request) -> Response:
        return _one_person(self.actor, self.actor.name)


class PeopleView(ReadersView):
    @documented("list_people", response=Page[replies.Person], query=[Paging])
    def get(self, request: Request) -> Response:
        response = self.page(directory.visible_people(self.actor), lambda user: {"user": user})
        users = [row["user"] for row in response.data["results"]]
        grants = directory.grants_of(self.actor, users)
        response.data["results"] = [_person(user, grants[user.pk]) for user in users]
        return response


class PersonView(ReadersView):
    @documented("get_person", response=replies.Person)
    def get(self, request: Request, name: str) -> Response:
        return _one_person(self.actor, name)


class EmailView(AdminsView):
    @documented("set_email", Email, status=204)
    def put(self, request: Request, name: str) -> Response:
        """Never your own."""
        people.set_email(self.actor, name, self.body(Email).email)
        return Response(status=204)


class VouchView(AdminsView):
    @documented("vouch_for_person", status=204)
    def post(self, request: Request, name: str) -> Response:
        """Lets someone whom a team's admin invited hold roles outside that team."""
        people.vouch_for(self.actor, name)
        return Response(status=204)


class ActiveView(AdminsView):
    @documented("set_active", Active, status=204)
    def put(self, request: Request, name: str) -> Response:
        """Deactivating ends the person's sessions and revokes their tokens at once."""
        people.set_active(self.actor, name, active=self.body(Active).active)
        return Response(status=204)


class RolesView(AdminsView):
    @documented("set_role", SetRole, status=204)
    def put(self, request: Request, name: str) -> Response:
        body = self.body(SetRole)
        if body.role is None:
            raise Invalid(Problem(("role",), "this is required"))
        people.set_role(self.actor, name, body.role, team=body.team, connector=body.connector, held=body.held)
        return Response(status=204)


class ResetLinkView(AdminsView):
    @documented("create_reset_link", response=replies.Link, status=201)
    def post(self, request: Request, name: str) -> Response:
        """A link with which the person sets a new password, once, within a day."""
        secret = credentials.create_reset_link(self.actor, name)
        return _shown_once({"url": request.build_absolute_uri(reverse("reset_password", args=[secret]))})


class SecondFactorsView(AdminsView):
    @documented("remove_second_factors", status=204)
    def delete(self, request: Request, name: str) -> Response:
        credentials.remove_second_factors(self.actor, name)
        return Response(status=204)


class SessionsView(OwnView):
    @documented("end_sessions", status=204)
    def delete(self, request: Request, name: str) -> Response:
        """Sign the person out of the console everywhere."""
        credentials.sign_out_everywhere(self.actor, name)
        return Response(status=204)


class TokensView(OwnView):
    @documented("list_tokens", response=Page[replies.Token], query=[Whose, Paging])
    def get(self, request: Request) -> Response:
        name = self.query(Whose).person or self.actor.name
        return self.page(PersonalToken.objects.visible_to(self.actor).filter(user__username=name), _token)

    @documented("create_token", NewToken, replies.IssuedToken, status=201)
    def post(self, request: Request) -> Response:
        """The token is in this reply and is never shown again."""
        body = self.body(NewToken)
        assert isinstance(request.auth, PersonalToken)
        expires_in = min(body.expires_in, (request.auth.expires_at - timezone.now()).total_seconds())
        token = people.create_token(self.actor, self.actor.name, label=body.label, expires_in=expires_in)
        return _shown_once({"token": token, "prefix": token[: tokens.PREFIX_LENGTH]})


class TokenView(OwnView):
    @documented("revoke_token", status=204)
    def delete(self, request: Request, prefix: str) -> Response:
        people.revoke_token(self.actor, prefix)
        return Response(status=204)


class InvitationsView(ReadersView):
    @documented("list_invitations", response=Page[replies.Invitation], query=[Paging])
    def get(self, request: Request) -> Response:
        return self.page(Invitation.objects.visible_to(self.actor), _invitation)

    @documented("invite", InvitationSpec, replies.IssuedInvitation, status=201)
    def post(self, request: Request) -> Response:
        """The link is in this reply and is never shown again."""
        invitation, secret = invitations.invite(self.actor, self.body(InvitationSpec))
        url = request.build_absolute_uri(reverse("join", args=[secret]))
        return _shown_once({**_invitation(invitation), "url": url})


class InvitationView(AdminsView):
    @documented("withdraw_invitation", status=204)
    def delete(self, request: Request, invitation_id: int) -> Response:
        invitations.withdraw(self.actor, invitation_id)
        return Response(status=204)


class TeamsView(ReadersView):
    @documented("list_teams", response=Page[replies.Team], query=[Paging])
    def get(self, request: Request) -> Response:
        return self.page(directory.visible_teams(self.actor), lambda team: {"name": team.name})

    @documented("create_team", teams.TeamSpec, replies.Team, status=201)
    def post(self, request: Request) -> Response:
        return Response({"name": teams.create_team(self.actor, self.body(teams.TeamSpec).name).name}, 201)


class TeamView(AdminsView):
    @documented("delete_team", status=204)
    def delete(self, request: Request, name: str) -> Response:
        teams.delete_team(self.actor, name)
        return Response(status=204)


class ProvidersView(ReadersView):
    @documented("list_providers", response=Page[Defined], query=[Paging])
    def get(self, request: Request) -> Response:
        self.actor.require(*READERS)
        return self.page(Provider.objects.all(), _provider)


class ProviderView(AdminsView):
    @documented("save_provider", ProviderSpec, Defined, query=[Editing])
    def put(self, request: Request, name: str) -> Response:
        """Create or replace an OpenID Connect provider. `{"stored": true}` keeps the client secret."""
        revision = self.query(Editing).revision
        return Response(
            _provider(providers.save_provider(self.actor, name, self.document(), revision=revision))
        )

    @documented("delete_provider", status=204)
    def delete(self, request: Request, name: str) -> Response:
        providers.delete_provider(self.actor, name)
        return Response(status=204)


urlpatterns = [
    path("me", MeView.as_view(), name="api_me"),
    path("people", PeopleView.as_view()),
    path("people/<str:name>", PersonView.as_view()),
    path("people/<str:name>/email", EmailView.as_view()),
    path("people/<str:name>/vouch", VouchView.as_view()),
    path("people/<str:name>/active", ActiveView.as_view()),
    path("people/<str:name>/roles", RolesView.as_view()),
    path("people/<str:name>/reset-link", ResetLinkView.as_view()),
    path("people/<str:name>/second-factors", SecondFactorsView.as_view()),
    path("people/<str:name>/sessions", SessionsView.as_view()),
    path("tokens", TokensView.as_view()),
    path("tokens/<str:prefix>", TokenView.as_view()),
    path("invitations", InvitationsView.as_view()),
    path("invitations/<int:invitation_id>", InvitationView.as_view()),
    path("teams", TeamsView.as_view()),
    path("teams/<str:name>", TeamView.as_view()),
    path("providers", ProvidersView.as_view()),
    path("providers/<str:name>", ProviderView.as_view()),
]
