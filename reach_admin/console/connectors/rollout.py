"""From a dry run, through a shadow, to live."""

from statistics import median

from django.http import HttpResponse

from connectors import JsonObject
from reach_admin.audit.models import Body, Call, LedgerEntry
from reach_admin.console.connectors.common import Viewed
from reach_admin.console.connectors.forms import MODES, WITHOUT_UPSTREAM
from reach_admin.console.pages import Request, go, page
from reach_admin.console.schemaforms import without
from reach_admin.console.schemaforms.editing import Editor
from reach_admin.people.actor import READERS, Actor

MOST_COMPARED = 200
_MOST_SCANNED = 5000
_MOST_SHOWN = 12


@page(*READERS)
def rollout(request: Request, name: str) -> HttpResponse:
    viewed = Viewed(request, name, to_edit=request.method == "POST")
    listing = viewed.listing
    others = [] if listing.row.kind in WITHOUT_UPSTREAM else [one.name for one in viewed.neighbours()]
    schema: JsonObject = {
        "properties": {
            "mode": {
                "enum": list(MODES),
                "x-labels": MODES,
                "default": "live",
                "description": "In a dry run, rules and reads are real and writes are only simulated.",
            },
            "shadow": {
                "enum": others,
                "type": "string",
                "x-labels": {"": "None"},
                "description": "Gets a copy of each call. A write's copy is only simulated.",
            },
        }
    }
    if not others and not listing.spec.shadow:
        schema = without(schema, "shadow")
    editor = Editor(request, schema, viewed.document(), viewed.row.revision)
    if editor.saved_item("connectors", name):
        return go(request, "connector_rollout", name)
    compared = _comparison(request.actor, name, listing.spec.shadow) if listing.spec.shadow else None
    return viewed.show("rollout", "rollout", {"editor": editor, "compared": compared}, editor.status)


def _comparison(actor: Actor, name: str, shadow: str) -> JsonObject | None:
    """The ledger has no index by event, so its entries are found through the shadow's latest calls."""
    latest = (
        Call.objects.filter(connector=shadow).order_by("-id").values_list("id", "purpose")[:_MOST_SCANNED]
    )
    copies = [call_id for call_id, purpose in latest if purpose == "shadow"][:MOST_COMPARED]
    recorded = LedgerEntry.objects.visible_to(actor).filter(
        call_id__in=copies, event="call.compared", connector=name
    )
    entries = sorted(recorded, key=lambda entry: -entry.id)
    if not entries:
        return None
    facts = [entry.fact for entry in entries]
    differing = [
        entry for entry in entries if not _agrees(entry.fact) or entry.fact.get("same_result") is False
    ][:_MOST_SHOWN]
    bodies = {
        body.pk: body.redacted for body in Body.objects.filter(pk__in=[entry.id for entry in differing])
    }
    judged = [fact["same_result"] for fact in facts if fact.get("same_result") is not None]
    # A simulated write takes no time, so it says nothing about latency.
    timed = [fact["latencies"] for fact in facts if fact["statuses"][1] != "simulated"]
    return {
        "count": len(facts),
        "same_status": sum(map(_agrees, facts)) / len(facts),
        "same_result": sum(judged) / len(judged) if judged else None,
        "latencies": [median(side) for side in zip(*timed, strict=True)],
        "differing": [
            {"at": entry.at, **entry.fact, "places": bodies.get(entry.id, {}).get("differences")}
            for entry in differing
        ],
    }


def _agrees(fact: JsonObject) -> bool:
    own, copy = fact["statuses"]
    return bool(own == copy or (own, copy) == ("succeeded", "simulated"))
