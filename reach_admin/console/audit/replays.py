"""Replaying a call or its trace, and running a write again."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from connectors import jsontext
from reach_admin.audit import search
from reach_admin.audit.filters import Filters
from reach_admin.audit.trace import Trace
from reach_admin.console.audit import drawing
from reach_admin.console.pages import Request, go, page, show
from reach_admin.gateway import replay
from reach_admin.gateway.replay_comparison import comparison
from reach_admin.people.actor import READERS


@page(*READERS)
@require_POST
def start(request: Request, call_id: UUID) -> HttpResponse:
    actor, connector = request.actor, request.POST.get("connection") or None
    if "whole_trace" not in request.POST:
        return go(request, "replayed", replay.replay(actor, call_id, connector).replay.call.id)
    replayed = replay.replay_trace(actor, str(search.visible_call(actor, call_id).trace_id), connector)
    for call, cause in replayed.skipped:
        messages.warning(request, f"{call.operation or 'A call'} was left out. {cause}")
    if not replayed.comparisons:
        return go(request, "call", call_id)
    return go(request, "replayed", replayed.comparisons[0].replay.call.id)


@page("admin")
@require_POST
def rerun(request: Request, call_id: UUID) -> HttpResponse:
    return go(request, "call", replay.rerun(request.actor, call_id).meta["call_id"])


@page(*READERS)
def compared(request: Request, call_id: UUID) -> HttpResponse:
    """One replay beside its original, with the others that were made together with it."""
    pair = comparison(request.actor, call_id)
    together = Filters(trace_id=pair.replay.call.trace_id, purpose="replay")
    steps = search.calls(request.actor, together, limit=replay.MOST_CALLS).calls[::-1]
    rows = drawing.side_by_side(_text(pair.original), _text(pair.replay))
    context = {"pair": pair, "sides": (pair.original, pair.replay), "rows": rows, "steps": steps}
    return show(request, "audit/replay.html", context)


def _text(one: Trace) -> str:
    shown = one.outcome.get("error") or one.outcome.get("result")
    return "" if shown is None else jsontext.dumps(shown, indent=True).decode()
