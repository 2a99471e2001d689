"""Roles: rules that several agents share."""

from collections import defaultdict

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from connectors import JsonObject
from reach_admin.access.actions.roles import delete_role
from reach_admin.access.models import Role
from reach_admin.access.specs import RoleSpec
from reach_admin.console.agents import rules
from reach_admin.console.connectors.common import current_snapshot, may_add, naming, paged, require_may_add
from reach_admin.console.pages import Request, go, page, show
from reach_admin.console.schemaforms import schema_of, tuned
from reach_admin.console.schemaforms.editing import Editor
from reach_admin.errors import NotFound
from reach_admin.gateway.snapshot import Snapshot
from reach_admin.people.actor import READERS, Actor


def _holders(snapshot: Snapshot, actor: Actor) -> dict[str, list[str]]:
    holders = defaultdict(list)
    for name, caller in sorted(snapshot.callers.items()):
        for role in caller.roles if actor.has(*READERS, team=caller.team) else ():
            holders[role.row.name].append(name)
    return holders


def _schema(snapshot: Snapshot, actor: Actor, team: str | None) -> JsonObject:
    suggested = {"x-suggestions": naming(actor)[0]["team"]["x-suggestions"]}
    schema = tuned(schema_of(RoleSpec), {"team": suggested})
    listings = rules.within_reach(snapshot, actor, team)
    return {"properties": {**schema["properties"], "rules": rules.rules_schema(listings)}}


@page(*READERS)
def roles(request: Request) -> HttpResponse:
    holders = _holders(current_snapshot(), request.actor)
    rows = paged(request, Role.objects.visible_to(request.actor))
    shown = [(row, len(holders.get(row.name, ()))) for row in rows]
    return show(
        request,
        "agents/roles.html",
        {"rows": rows, "shown": shown, "tab": "roles", "may_add": may_add(request.actor)},
    )


@page("admin")
def create(request: Request) -> HttpResponse:
    actor = request.actor
    require_may_add(actor)
    named, own = naming(actor)[0], sorted(actor.teams("admin"))
    properties = {"name": named["name"], **_schema(current_snapshot(), actor, None)["properties"]}
    initial = {"team": own[0]} if own and not actor.has("admin") else {}
    editor = Editor(request, {"properties": properties, "required": ["name"]}, initial)
    if editor.saved_item("roles", None, rules.from_form, rules.place_in_form):
        return go(request, "roles")
    return show(request, "agents/role.html", {"editor": editor}, status=editor.status)


@page(*READERS)
def role(request: Request, name: str) -> HttpResponse:
    actor, snapshot = request.actor, current_snapshot()
    if name not in snapshot.roles or not Role.objects.visible_to(actor).filter(name=name).exists():
        raise NotFound(f"There is no role '{name}'.")
    row = snapshot.roles[name].row
    team = row.definition.get("team")
    context = {"role": row, "rules": snapshot.roles[name].rules, "holders": _holders(snapshot, actor)[name]}
    if request.method != "POST" and not actor.has("admin", team=team):
        return show(request, "agents/role.html", context)
    actor.require("admin", team=team)
    editor = Editor(request, _schema(snapshot, actor, team), rules.to_form(row.document()), row.revision)
    if request.htmx and request.method == "POST":
        return rules.backtested(request, editor, "roles", name)
    if editor.saved_item("roles", name, rules.from_form, rules.place_in_form):
        return go(request, "roles")
    return show(request, "agents/role.html", {**context, "editor": editor}, status=editor.status)


@page("admin")
@require_POST
def delete(request: Request, name: str) -> HttpResponse:
    delete_role(request.actor, name)
    messages.success(request, f"The role {name} is removed.")
    return go(request, "roles")
