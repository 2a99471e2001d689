"""The list of connectors, each one's operating sheet, and its switches."""

from collections.abc import Iterator
from datetime import timedelta
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpResponse
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from connectors import Json, jsontext
from connectors.secrets import STORED
from reach_admin.audit.proof import rollups
from reach_admin.console.agents.reach import users_of
from reach_admin.console.connectors.common import (
    Viewed,
    current_snapshot,
    may_add,
    may_see,
    naming,
    paged,
    tools_of,
    waiting_in,
)
from reach_admin.console.connectors.creating import JUST_ADDED
from reach_admin.console.connectors.forms import connector_schema, with_suggestions
from reach_admin.console.pages import Request, fragment, go, page, show
from reach_admin.console.schemaforms.building import humanised
from reach_admin.console.schemaforms.editing import Editor
from reach_admin.gateway.monitoring import stats
from reach_admin.gateway.probing import probe_connector
from reach_admin.people.actor import READERS
from reach_admin.registry.actions import switches
from reach_admin.registry.actions.connectors import delete_connector
from reach_admin.registry.advice import advise, invalid_shares
from reach_admin.registry.catalog import Listing

MOST_LISTED = 12
RECENT = timedelta(days=1)


@page(*READERS)
def connectors(request: Request) -> HttpResponse:
    sought = request.GET.get("q", "").strip()
    found = [
        listing
        for _, listing in sorted(current_snapshot().listings.items())
        if may_see(request.actor, listing) and sought.casefold() in _searchable(listing)
    ]
    rows = paged(request, found)
    since = timezone.now() - RECENT
    totals = rollups.grouped(request.actor, "connector", since, connector=[one.name for one in rows])
    states = {row["connection"]: row for row in stats.snapshot(request.actor, states=())}
    shown = [
        {
            "listing": one,
            "count": len(tools_of(one)),
            "waiting": waiting_in(one),
            "totals": totals.get(one.name),
            "load": states.get(one.name),
        }
        for one in rows
    ]
    return show(
        request,
        "connectors/list.html",
        {
            "rows": rows,
            "shown": shown,
            "sought": sought,
            "may_add": may_add(request.actor),
            "since": since.isoformat(timespec="seconds"),
        },
    )


def _searchable(listing: Listing) -> str:
    row = listing.row
    return " ".join([row.name, row.kind, listing.team, row.address, listing.spec.description]).casefold()


@page(*READERS)
def connector(request: Request, name: str) -> HttpResponse:
    viewed = Viewed(request, name)
    health = {
        "load": stats.snapshot(request.actor, name)[0],
        "history": stats.history(request.actor, name, 10),
    }
    if fragment(request) == "health":
        return viewed.show("sheet", "health", health)
    offered = list(viewed.listing.tools.values()) if viewed.tools else []
    users = users_of(viewed.snapshot, request.actor, viewed.listing)
    since = timezone.now() - RECENT
    hook = request.build_absolute_uri(f"{reverse('home')}api/hooks/{name}")
    context = {
        "advice": advise(offered, invalid_shares(request.actor, name)),
        "totals": rollups.totals(request.actor, since, connector=name),
        "query": urlencode({"connection": name, "since": since.isoformat(timespec="seconds")}),
        "settings": _connection(viewed.listing),
        "policy": viewed.resilience,
        "reads": [tool for tool in offered if tool.effect == "read" and not tool.high_risk],
        "writes": [tool for tool in offered if tool.effect == "write" and not tool.high_risk],
        "held": [tool for tool in offered if tool.high_risk],
        "users": [(user, user.count()) for user in users[:MOST_LISTED]],
        "user_count": len(users),
        "hook": hook if viewed.row.kind == "events" else None,
        "probe_now": request.session.get(JUST_ADDED) == name and request.session.pop(JUST_ADDED),
    }
    return viewed.show("sheet", "sheet", {**context, **health})


def _connection(listing: Listing) -> list[tuple[str, str, bool]]:
    settings = listing.row.definition.get("settings", {})
    # A URL that holds a password is a secret as a whole, but where it leads is not.
    address = [("Address", listing.row.address, False)] if settings.get("url") == STORED else []
    return [*address, *_facts(settings)]


def _facts(value: Json, label: str = "") -> Iterator[tuple[str, str, bool]]:
    """Each setting as a label, a text, and whether the text only says where a secret is kept."""
    if value == STORED:
        yield label, "Stored, encrypted", True
    elif (
        isinstance(value, dict)
        and label
        and list(value) in (["env"], ["file"])
        and isinstance(where := next(iter(value.values())), str)
    ):
        yield label, f"From the {'variable' if 'env' in value else 'file'} {where}", True
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _facts(
                item, label if name == "type" else f"{label}: {name}" if label else humanised(name)
            )
    elif value not in (None, []):
        text = ", ".join(map(jsontext.as_text, value)) if isinstance(value, list) else jsontext.as_text(value)
        yield label, text[:500], False


@page("admin")
def settings(request: Request, name: str) -> HttpResponse:
    viewed = Viewed(request, name, to_edit=True)
    schema = connector_schema(viewed.row.kind, viewed.driver, naming(request.actor)[0], is_new=False)
    schema = with_suggestions(schema, viewed.listing, viewed.neighbours())
    editor = Editor(request, schema, viewed.document(), viewed.row.revision)

    def without_dropped_builtins(document: dict[str, Json]) -> dict[str, Json]:
        dropped = set(viewed.listing.spec.builtins) - set(document.get("builtins", ()))
        operations = {key: one for key, one in document.get("operations", {}).items() if key not in dropped}
        return {**document, "operations": operations}

    if editor.saved_item("connectors", name, without_dropped_builtins):
        return go(request, "connector", name)
    return viewed.show(
        "settings",
        "settings",
        {"editor": editor, "may_remove": request.actor.has("admin", team=viewed.listing.team)},
        editor.status,
    )


@page("admin")
@require_POST
def probe(request: Request, name: str) -> HttpResponse:
    return show(request, "connectors/probed.html", {"probed": probe_connector(request.actor, name)})


@page("admin")
@require_POST
def pause(request: Request, name: str) -> HttpResponse:
    paused = request.POST.get("paused") == "yes"
    switches.pause_connector(request.actor, name, paused=paused)
    messages.success(
        request, f"{name} is paused: calls are refused and jobs wait." if paused else f"{name} is resumed."
    )
    return go(request, "connector", name)


@page("admin")
@require_POST
def breaker(request: Request, name: str) -> HttpResponse:
    opened = request.POST.get("open") == "yes"
    switches.set_breaker(request.actor, name, opened=opened)
    messages.success(
        request, "The breaker is open until you reset it." if opened else "The breaker is reset."
    )
    return go(request, "connector", name)


@page("admin")
@require_POST
def delete(request: Request, name: str) -> HttpResponse:
    delete_connector(request.actor, name)
    messages.success(request, f"{name} is removed. Its calls stay in the ledger.")
    return go(request, "connectors")
