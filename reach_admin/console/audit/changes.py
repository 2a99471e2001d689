"""Configuration history, sign-ins and other events."""

from django.http import HttpResponse

from connectors import JsonObject, jsontext
from reach_admin.audit import history
from reach_admin.audit.reading import Record
from reach_admin.config import files
from reach_admin.console.audit import drawing, wording
from reach_admin.console.pages import Request, page, show
from reach_admin.errors import Invalid
from reach_admin.gateway.backtest import unused_grants
from reach_admin.people.actor import READERS

MOST_PLACES = 50
_GIST = ("role", "agent", "team", "connector", "address", "method", "format", "count", "error")


@page(*READERS)
def listed(request: Request, kind: str = "configuration") -> HttpResponse:
    context: JsonObject = {"kind": kind}
    try:
        filters = history.HistoryFilters.parse({**request.GET.dict(), "kind": kind})
    except Invalid as invalid:
        return show(request, "audit/history.html", context | {"problem": str(invalid)}, status=422)
    found = history.entries(request.actor, filters)
    rows = [(entry, wording.event(entry.event), _gist(entry)) for entry in found.entries]
    return show(request, "audit/history.html", context | {"rows": rows, "next": found.next})


@page(*READERS)
def one(request: Request, entry_id: int) -> HttpResponse:
    entry = history.entry(request.actor, entry_id)
    body = dict(entry.body)
    # Something created or deleted has one side, and reads better whole than place by place.
    only = {"created": "after", "deleted": "before"}.get(entry.event.rpartition(".")[2])
    changes = body.pop("changes", None) or []
    if only and changes:
        changes = [{"place": "", only: {one["place"]: one[only] for one in changes}}]
    context = {
        "entry": entry,
        "title": wording.event(entry.event),
        "changes": [_drawn(change) for change in changes[:MOST_PLACES]],
        "more": len(changes[MOST_PLACES:]),
        "only": only,
        "secrets_changed": body.pop("secrets_changed", False),
        "particulars": wording.particulars(entry) | {name: value for name, value in body.items() if value},
    }
    return show(request, "audit/entry.html", context)


@page(*READERS)
def unused(request: Request, name: str) -> HttpResponse:
    template = "audit/unused.html" if request.htmx else "audit/unused_page.html"
    return show(request, template, {"name": name, "unused": unused_grants(request.actor, name)})


def _gist(entry: Record) -> str:
    """A large body is not fetched for a list."""
    body = entry.body if entry.body_text else {}
    places = [one["place"] for one in body.get("changes") or ()] if entry.event.endswith(".changed") else []
    known = {**body, **entry.facts}
    named = [f"{name} {known[name]}" for name in _GIST if known.get(name) not in (None, known.get("subject"))]
    return ", ".join([*places, *["a secret"] * bool(body.get("secrets_changed"))] or named)


def _drawn(change: JsonObject) -> tuple[str, list[drawing.Row]]:
    def text(side: str) -> str:
        if side not in change:
            return ""
        value = change[side]
        return files.write(value) if value and isinstance(value, dict | list) else jsontext.as_text(value)

    return change["place"], drawing.side_by_side(text("before"), text("after"))
