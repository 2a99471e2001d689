"""Finding calls, and reading one or a session of them."""

from uuid import UUID

from django.http import HttpResponse, HttpResponseBase
from django.views.decorators.http import require_POST

from reach_admin.audit import export, search
from reach_admin.audit.filters import STATUSES, Filters
from reach_admin.audit.proof import standing
from reach_admin.audit.proof.rollups import FAILED, REFUSED
from reach_admin.audit.trace import trace
from reach_admin.console.audit import drawing, wording
from reach_admin.console.pages import Request, page, show
from reach_admin.errors import Invalid
from reach_admin.jobs.states import OPEN
from reach_admin.people.actor import READERS
from reach_admin.registry.models import Connector

STEPS_A_PAGE = 100
STATUS_CHOICES = {
    ",".join(FAILED): "Any failure",
    ",".join(REFUSED): "Any refusal",
    **{status: wording.status(status) for status in STATUSES},
}
PERIODS = {"1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days"}
MORE_FILTERS = {
    "resource": ("Resource", "order:42"),
    "approver": ("Approver", ""),
    "on_behalf_of": ("On behalf of", ""),
    "team": ("Team", ""),
    "error": ("Error type", "upstream_timeout"),
    "session_id": ("Session", ""),
    "trace_id": ("Trace", ""),
    "purpose": ("Purpose", "replay"),
}


@page(*READERS)
def search_calls(request: Request) -> HttpResponse:
    asked = {name: value for name in Filters.model_fields if (value := request.GET.get(name, "").strip())}
    asked |= {"status": ",".join(request.GET.getlist("status"))} if "status" in asked else {}
    status = asked.get("status")
    context = {
        "asked": asked,
        "statuses": STATUS_CHOICES
        | ({status: wording.status(status)} if status and status not in STATUS_CHOICES else {}),
        "periods": PERIODS,
        "more": [(name, *words, asked.get(name, "")) for name, words in MORE_FILTERS.items()],
        "more_open": not asked.keys().isdisjoint({*MORE_FILTERS, "internal"}),
    }
    try:
        found = search.calls(request.actor, Filters.parse(request.GET), after=request.GET.get("after"))
    except Invalid as invalid:
        return show(request, "audit/calls.html", context | {"problem": str(invalid)}, status=422)
    return show(
        request, "audit/calls.html", context | {"calls": search.summaries(found.calls), "next": found.next}
    )


@page(*READERS)
@require_POST
def download(request: Request) -> HttpResponseBase:
    return export.download(request.actor, request.POST.get("format", ""), Filters.parse(request.POST))


@page(*READERS)
def call(request: Request, call_id: UUID) -> HttpResponse:
    actor, traced = request.actor, trace(request.actor, call_id)
    recorded = traced.call
    before, after = traced.neighbours()
    alike = Connector.objects.visible_to(actor).filter(operations__name=recorded.operation)
    generic = Connector.objects.visible_to(actor).filter(definition__icontains=f'"{recorded.operation}"')
    context = {
        "trace": traced,
        "call": recorded,
        "first": traced.entries[0].facts if traced.entries else {},
        "bars": drawing.bars(traced.spans),
        "totals": drawing.totals(traced.spans),
        "story": [(entry, wording.event(entry.event), wording.remarks(entry)) for entry in traced.entries],
        "rules_then": wording.rules(traced.rules_then, traced.rules),
        "sealed": len(standing.positions([entry.id for entry in traced.entries])),
        "verification": standing.latest_verification(actor),
        "previous": before,
        "next": after,
        "replayable": recorded.operation
        and recorded.purpose not in search.INTERNAL
        and "payload" in traced.request,
        "targets": (alike | generic)
        .exclude(name=recorded.connector)
        .values_list("name", flat=True)
        .distinct(),
        "may_rerun": recorded.effect == "write"
        and recorded.status not in (*OPEN, "unknown")
        and recorded.agent
        and actor.has("admin", team=recorded.team),
    }
    return show(request, "audit/call.html", context)


@page(*READERS)
def session(request: Request, call_id: UUID) -> HttpResponse:
    """From the session's first call, or with `?onward` from this one."""
    traced = trace(request.actor, call_id)
    calls = traced.session().filter(id__gte=call_id) if "onward" in request.GET else traced.session()
    steps = list(calls[: STEPS_A_PAGE + 1])
    context = {
        "call": traced.call,
        "calls": search.summaries(steps[:STEPS_A_PAGE]),
        "next": steps[STEPS_A_PAGE:],
    }
    return show(request, "audit/session.html", context)
