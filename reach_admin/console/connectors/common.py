"""What the pages about connectors and agents share."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpResponse

from connectors import Driver, JsonObject, Misconfigured
from reach_admin.console.pages import Request, show
from reach_admin.errors import NotAllowed, NotFound, Unavailable
from reach_admin.gateway.importing import can_discover
from reach_admin.gateway.runtime import Runtime, on_runtime
from reach_admin.gateway.snapshot import Snapshot
from reach_admin.people.actor import READERS, Actor
from reach_admin.people.models import DEFAULT_TEAM, Team
from reach_admin.registry.catalog import Listing, Tool
from reach_admin.registry.models import Owned
from reach_admin.registry.specs import Resilience

ROWS_ON_A_PAGE = 100


def current_snapshot() -> Snapshot:
    """The configuration as it is now, already compiled: loading it for a page would take seconds."""

    async def latest(runtime: Runtime) -> Snapshot:
        if runtime.watcher.failing:
            raise Unavailable("The gateway cannot read its configuration just now.")
        return runtime.watcher.snapshot

    return on_runtime(latest)


def may_see(actor: Actor, listing: Listing) -> bool:
    return actor.has(*READERS, team=listing.team, connector=listing.name)


def may_add(actor: Actor) -> bool:
    """An admin of one connector alone has no team to put a new connector, agent or role in."""
    return actor.has("admin") or bool(actor.teams("admin"))


def require_may_add(actor: Actor) -> None:
    if not may_add(actor):
        raise NotAllowed("This needs an admin of a team or of the whole installation.")


def tools_of(listing: Listing) -> dict[str, Tool]:
    """Empty if its driver is not installed, so that one such connector breaks no page."""
    try:
        return listing.defined
    except Misconfigured:
        return {}


def stored_document(row: Owned) -> JsonObject:
    """With the mode that it will resume in. Saving this lifts no pause."""
    document = {key: value for key, value in row.document().items() if key != "mode"}
    return document | ({"mode": row.definition["mode"]} if "mode" in row.definition else {})


def waiting_in(listing: Listing) -> int:
    return sum(one.proposal is not None for one in listing.row.operations.all())


def paged(
    request: Request, rows: Sequence[Any] | QuerySet[Any], size: int = ROWS_ON_A_PAGE, key: str = "page"
) -> Page[Any]:
    return Paginator(rows, size).get_page(request.GET.get(key))


def naming(actor: Actor) -> tuple[JsonObject, JsonObject]:
    """For a form that creates something: the schemas of `name` and `team`, and what they start as."""
    own = sorted(actor.teams("admin"))
    teams = list(Team.objects.values_list("name", flat=True)) if actor.has("admin") else own
    name = {
        "type": "string",
        "x-focus": True,
        "description": "Letters, digits, hyphens and underscores. It cannot be changed.",
    }
    team = {
        "type": "string",
        "description": "The team that owns it.",
        "x-suggestions": teams,
        "x-placeholder": DEFAULT_TEAM,
    }
    first = {} if actor.has("admin") or DEFAULT_TEAM in own or not own else {"team": own[0]}
    return {"name": name, "team": team}, first


class Viewed:
    """One connector, for someone who may see it."""

    def __init__(self, request: Request, name: str, *, to_edit: bool = False) -> None:
        self._request, self.snapshot = request, current_snapshot()
        listing = self.snapshot.listings.get(name)
        if listing is None or not may_see(request.actor, listing):
            raise NotFound(f"There is no connector '{name}'.")
        if to_edit:
            request.actor.require("admin", team=listing.team, connector=name)
        self.listing, self.row, self.name = listing, listing.row, name
        self.tools = tools_of(listing)
        self.may_edit = request.actor.has("admin", team=listing.team, connector=name)
        self.may_add = may_add(request.actor)
        self.waiting = waiting_in(listing)
        self.discovers = can_discover(self.row.kind)
        self.has_source = self.discovers or self.row.kind == "http"

    @property
    def driver(self) -> type[Driver[Any]]:
        try:
            return self.listing.driver_class
        except Misconfigured as error:
            raise Unavailable(error.message) from None

    @property
    def declares(self) -> bool:
        with suppress(Misconfigured):
            return self.listing.driver_class.binding_model is not None
        return False

    @property
    def has_builtins(self) -> bool:
        with suppress(Misconfigured):
            return bool(self.listing.driver_class.builtins)
        return False

    @property
    def resilience(self) -> Resilience:
        return self.snapshot.settings.defaults.resilience.overridden_by(self.listing.spec.resilience)

    def neighbours(self) -> list[Listing]:
        """The other connectors that it may name. Someone with a role on this one alone is told of none."""
        team = self.listing.team
        listings = (
            sorted(self.snapshot.listings.items()) if self._request.actor.has(*READERS, team=team) else []
        )
        return [one for _, one in listings if one is not self.listing and one.reachable_by(team)]

    def document(self) -> JsonObject:
        return stored_document(self.row)

    def tool(self, operation: str) -> Tool:
        if operation not in self.tools:
            raise NotFound(f"{self.name} has no operation '{operation}'.")
        return self.tools[operation]

    def show(self, tab: str, template: str, context: JsonObject, status: int = 200) -> HttpResponse:
        shared = {"connector": self, "tab": tab}
        return show(self._request, f"connectors/{template}.html", {**shared, **context}, status=status)
