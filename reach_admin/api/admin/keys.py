from django.urls import path
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from connectors import JsonObject
from reach_admin import tokens
from reach_admin.access.actions import keys
from reach_admin.access.models import Agent, Key
from reach_admin.access.specs import KeySpec
from reach_admin.api.admin.base import AdminView, Body, Paging, documented
from reach_admin.api.replies import configuration as replies
from reach_admin.api.replies.base import Page
from reach_admin.errors import NotFound
from reach_admin.people.actor import READERS


class Rotate(Body):
    overlap: float = Field(86400, ge=0)
    """Seconds for which the old key goes on working."""


def _shown(key: Key) -> JsonObject:
    fields = ("prefix", "label", "state", "scope", "rate_limit", "created_at", "expires_at", "last_used_at")
    return {name: getattr(key, name) for name in fields}


def _shown_once(key: str) -> Response:
    return Response(
        {"key": key, "prefix": key[: tokens.PREFIX_LENGTH]}, 201, headers={"Cache-Control": "no-store"}
    )


class KeysView(AdminView):
    roles = READERS

    @documented("list_keys", response=Page[replies.Key], query=[Paging])
    def get(self, request: Request, name: str) -> Response:
        if not Agent.objects.visible_to(self.actor).filter(name=name).exists():
            raise NotFound(f"There is no agent '{name}'.")
        return self.page(Key.objects.filter(agent=name), _shown)

    @documented("create_key", KeySpec, replies.NewKey, status=201)
    def post(self, request: Request, name: str) -> Response:
        """The key is in this reply and is never shown again."""
        return _shown_once(keys.create_key(self.actor, name, self.body(KeySpec)))


class KeyView(AdminView):
    roles = ("admin",)

    @documented("revoke_key", status=204)
    def delete(self, request: Request, prefix: str) -> Response:
        keys.revoke_key(self.actor, prefix)
        return Response(status=204)


class RotateView(AdminView):
    roles = ("admin",)

    @documented("rotate_key", Rotate, replies.NewKey, status=201)
    def post(self, request: Request, prefix: str) -> Response:
        return _shown_once(keys.rotate_key(self.actor, prefix, self.body(Rotate).overlap))


urlpatterns = [
    path("agents/<str:name>/keys", KeysView.as_view()),
    path("keys/<str:prefix>", KeyView.as_view()),
    path("keys/<str:prefix>/rotate", RotateView.as_view()),
]
