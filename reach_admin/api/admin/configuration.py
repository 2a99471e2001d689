"""The configuration, whole or one connector, role or agent at a time."""

from contextlib import nullcontext
from typing import Annotated, Any, ClassVar

from django.urls import path
from pydantic import BaseModel, BeforeValidator
from rest_framework.request import Request
from rest_framework.response import Response

from connectors import JsonObject
from reach_admin.access.models import Agent, Role
from reach_admin.access.specs import AgentSpec, RoleSpec
from reach_admin.api.admin.base import AdminView, Body, Paging, documented
from reach_admin.api.replies import configuration as replies
from reach_admin.api.replies.base import Page
from reach_admin.config import actions, files
from reach_admin.config.export import export
from reach_admin.config.schema import Configuration
from reach_admin.errors import NotFound
from reach_admin.people.actor import READERS
from reach_admin.registry.models import Connector
from reach_admin.registry.specs import ConnectorSpec


def _text_or_mapping(value: Any) -> str | JsonObject:
    if not isinstance(value, str | dict):
        raise ValueError("this should be the configuration file's text, or its content")
    return value


_ROWS: dict[str, Any] = {
    "connectors": Connector.objects.whole(),
    "roles": Role.objects.all(),
    "agents": Agent.objects.select_related("team"),
}
_SPECS = {"connectors": ConnectorSpec, "roles": RoleSpec, "agents": AgentSpec}
# Applying it validates it, once stored secrets are filled in.
Written = Annotated[str | JsonObject, BeforeValidator(_text_or_mapping, str | Configuration)]


class Apply(Body):
    config: Written
    """The configuration file's text, or its content."""
    dry_run: bool = False
    prune: bool = False


class Editing(BaseModel):
    revision: int | None = None


def _report(applied: actions.Applied) -> Response:
    changes = [
        {"kind": one.kind, "name": one.name, "change": one.verb, "differences": one.differences()}
        for one in applied.changes
    ]
    return Response({"changes": changes, "warnings": applied.warnings})


class ConfigurationView(AdminView):
    roles = READERS

    @documented("export_configuration", response=replies.Exported)
    def get(self, request: Request) -> Response:
        """All that you may see, without secrets."""
        return Response(export(self.actor))

    @documented("apply_configuration", Apply, replies.Applied)
    def post(self, request: Request) -> Response:
        """Apply a configuration, all or nothing."""
        body = self.body(Apply)
        document = files.read(body.config.encode()) if isinstance(body.config, str) else body.config
        with actions.rolled_back() if body.dry_run else nullcontext():
            return _report(actions.apply(self.actor, document, prune=body.prune))


def _item_routes(section: actions.Section) -> list[Any]:
    kind = section.removesuffix("s")

    def shown(row: Connector | Role | Agent) -> JsonObject:
        return {"name": row.name, "revision": row.revision, "definition": row.document()}

    class ListView(AdminView):
        roles: ClassVar = READERS

        @documented(f"list_{section}", response=Page[replies.Defined], query=[Paging])
        def get(self, request: Request) -> Response:
            return self.page(_ROWS[section].visible_to(self.actor), shown)

    class ItemView(AdminView):
        roles: ClassVar = READERS

        @documented(f"get_{kind}", response=replies.Defined)
        def get(self, request: Request, name: str) -> Response:
            row = _ROWS[section].visible_to(self.actor).filter(name=name).first()
            if row is None:
                raise NotFound(f"There is no {kind} '{name}'.")
            return Response(shown(row))

        @documented(f"save_{kind}", _SPECS[section], replies.Applied, query=[Editing])
        def put(self, request: Request, name: str) -> Response:
            """Create or replace it, written as in the configuration file. With `?revision=`, only if it
            is still at that revision."""
            revision = self.query(Editing).revision
            return _report(actions.save_item(self.actor, section, name, self.document(), revision=revision))

        @documented(f"delete_{kind}", status=204)
        def delete(self, request: Request, name: str) -> Response:
            actions.DELETE[section](self.actor, name)
            return Response(status=204)

    return [path(section, ListView.as_view()), path(f"{section}/<str:name>", ItemView.as_view())]


urlpatterns = [
    path("config", ConfigurationView.as_view()),
    *(route for section in actions.DELETE for route in _item_routes(section)),
]
