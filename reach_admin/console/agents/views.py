"""The directory of agents, and each one's page, rules and settings."""

from datetime import timedelta

from django.contrib import messages
from django.db.models import Max, Q
from django.http import HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_POST

from connectors import JsonObject
from reach_admin.access.actions.agents import delete_agent, pause_agent
from reach_admin.access.actions.keys import create_key
from reach_admin.access.models import Agent, Key, Role
from reach_admin.access.specs import AgentSpec, KeySpec
from reach_admin.audit.proof import rollups
from reach_admin.console.agents import keys, rules
from reach_admin.console.agents.common import Viewed
from reach_admin.console.agents.reach import access
from reach_admin.console.connectors.common import current_snapshot, may_add, naming, paged, require_may_add
from reach_admin.console.connectors.forms import MODES
from reach_admin.console.pages import Request, go, page, show, toast
from reach_admin.console.schemaforms import schema_of, tuned, without
from reach_admin.console.schemaforms.editing import Editor
from reach_admin.gateway.monitoring.notifications.actions import send_callback_test
from reach_admin.people.actor import READERS, Actor

USE_COUNTED_FOR = timedelta(days=30)
MOST_ENDED_KEYS = 10


@page(*READERS)
def agents(request: Request) -> HttpResponse:
    found = Agent.objects.visible_to(request.actor).select_related("team").defer("sealed")
    if sought := request.GET.get("q", "").strip():
        found = found.filter(
            Q(name__icontains=sought) | Q(team__name=sought) | Q(definition__icontains=sought)
        )
    rows = paged(request, found.annotate(last_used=Max("keys__last_used_at")).order_by("name"))
    return show(
        request,
        "agents/list.html",
        {"rows": rows, "sought": sought, "tab": "agents", "may_add": may_add(request.actor)},
    )


@page(*READERS)
def agent(request: Request, name: str) -> HttpResponse:
    viewed = Viewed(request, name)
    caller, since = viewed.caller, timezone.now() - USE_COUNTED_FOR
    calls = rollups.grouped(request.actor, ("connector", "operation"), since, agent=name)
    used = {
        f"{connector}.{operation}": one.count - one.refused for (connector, operation), one in calls.items()
    }
    tools = sorted(viewed.snapshot.offered_to(caller, None), key=lambda tool: -used.get(tool.full_name, 0))
    rows = paged(request, tools, 25)
    context = {
        "keys": _keys(name),
        "rows": rows,
        "shown": [
            (tool, access(tool, caller.team, caller.rules), used.get(tool.full_name, 0)) for tool in rows
        ],
    }
    return viewed.show("overview", "agent", context)


def _keys(agent: str) -> list[Key]:
    """Every key that works, however old, or it could not be revoked here. Then the latest others."""
    own = Key.objects.filter(agent=agent)
    ended = Q(revoked_at__isnull=False) | Q(expires_at__lte=timezone.now())
    return [*own.exclude(ended), *own.filter(ended)[:MOST_ENDED_KEYS]]


def _settings_schema(actor: Actor, team: str | None) -> JsonObject:
    usable = Role.objects.visible_to(actor).filter(Q(team=None) | Q(team__name=team) if team else Q())
    roles = list(usable.values_list("name", flat=True))
    schema = tuned(
        schema_of(AgentSpec),
        {
            "description": {"title": "Purpose"},
            "team": naming(actor)[0]["team"],
            "mode": {"enum": list(MODES), "x-labels": MODES},
            "roles.*": {"enum": roles},
            "mcp_tools": {
                "description": "Searching suits large catalogues.",
                "x-labels": {"all": "List them all", "search": "Let the model search"},
            },
            "max_held": {"title": "Most held calls"},
            "max_queued": {"title": "Most queued calls"},
            "callback.secret": {
                "description": "Base64 of at least 16 random bytes, as Standard Webhooks ask."
            },
        },
    )
    return schema if roles else without(schema, "roles")


@page("admin")
def create(request: Request) -> HttpResponse:
    actor = request.actor
    require_may_add(actor)
    named, initial = naming(actor)
    listings = rules.within_reach(current_snapshot(), actor, None)
    initial |= {"key": True, "rules": []}
    for listing in listings:
        if listing.name == request.GET.get("connector"):
            initial["rules"] = [{"action": "allow", "pattern": f"{listing.name}.*", "effect": "read"}]
            initial |= (
                {"team": listing.team}
                if actor.has("admin", team=listing.team) and "team" in listing.row.document()
                else {}
            )
    key = {"title": "Create its first key now", "type": "boolean", "default": False}
    properties = {
        "name": named["name"],
        **_settings_schema(actor, None)["properties"],
        "rules": rules.rules_schema(listings),
        "key": key,
    }
    in_view = ["name", "description", "owner", "rules", "roles", "key"]
    editor = Editor(
        request,
        {
            "properties": properties,
            "required": ["name"],
            "x-basic": in_view,
            "x-more": "Team, mode and limits",
        },
        initial,
    )
    name = editor.saved_item(
        "agents",
        None,
        lambda entered: rules.from_form({key: one for key, one in entered.items() if key != "key"}),
        rules.place_in_form,
    )
    if name is None:
        return show(request, "agents/create.html", {"editor": editor}, status=editor.status)
    if request.POST.get("f.key"):
        return keys.shown_once(request, name, create_key(actor, name, KeySpec()))
    return go(request, "agent", name)


@page("admin")
def edit_rules(request: Request, name: str) -> HttpResponse:
    viewed = Viewed(request, name, to_edit=True)
    team = viewed.caller.team
    shown = {
        key: one for key, one in _settings_schema(request.actor, team)["properties"].items() if key == "roles"
    }
    schema = {
        "properties": {
            "rules": rules.rules_schema(rules.within_reach(viewed.snapshot, request.actor, team)),
            **shown,
        }
    }
    editor = Editor(request, schema, rules.to_form(viewed.document()), viewed.row.revision)
    if request.htmx and request.method == "POST":
        return rules.backtested(request, editor, "agents", name)
    if editor.saved_item("agents", name, rules.from_form, rules.place_in_form):
        return go(request, "agent", name)
    return viewed.show("rules", "rules", {"editor": editor}, editor.status)


@page("admin")
def settings(request: Request, name: str) -> HttpResponse:
    viewed = Viewed(request, name, to_edit=True)
    schema = without(_settings_schema(request.actor, viewed.caller.team), "rules", "roles")
    editor = Editor(
        request, {**schema, "x-basic": list(schema["properties"])}, viewed.document(), viewed.row.revision
    )
    if editor.saved_item("agents", name):
        return go(request, "agent", name)
    return viewed.show("settings", "settings", {"editor": editor}, editor.status)


@page("admin")
@require_POST
def pause(request: Request, name: str) -> HttpResponse:
    paused = request.POST.get("paused") == "yes"
    pause_agent(request.actor, name, paused=paused)
    messages.success(
        request,
        f"{name} is paused: its calls are refused and its jobs wait." if paused else f"{name} is resumed.",
    )
    return go(request, "agent", name)


@page("admin")
@require_POST
def test_callback(request: Request, name: str) -> HttpResponse:
    send_callback_test(request.actor, name)
    return toast(HttpResponse(status=204), "The callback took a test message.")


@page("admin")
@require_POST
def delete(request: Request, name: str) -> HttpResponse:
    delete_agent(request.actor, name)
    messages.success(request, f"{name} and its keys are removed. Its calls stay in the ledger.")
    return go(request, "agents")
