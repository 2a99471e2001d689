from django.http import HttpResponse
from django.shortcuts import redirect

from connectors import JsonObject
from reach_admin.audit.proof.standing import latest_verification
from reach_admin.console.frame import capped_count
from reach_admin.console.overview import checklist, health, traffic
from reach_admin.console.overview.usage import FIGURES, ranked, repeats
from reach_admin.console.overview.window import RANGES, Window
from reach_admin.console.pages import Request, page, show
from reach_admin.errors import ActionError
from reach_admin.jobs.models import Job
from reach_admin.people.actor import READERS

PAGE = 50
CONNECTORS_IN_SUMMARY = 6


@page()
def home(request: Request) -> HttpResponse:
    actor = request.actor
    if actor.has_anywhere("admin"):
        return redirect("overview")
    return redirect(
        "audit" if actor.has_anywhere("auditor") and not actor.has_anywhere("approver") else "approvals"
    )


@page(*READERS)
def overview(request: Request) -> HttpResponse:
    window = Window.asked(request)
    rows, jobs = health.connectors(window), Job.objects.visible_to(request.actor).filter(**window.filters)
    context = {
        **traffic.summary(window),
        "steps": checklist.steps(request.actor),
        "connectors": health.with_history(rows[:CONNECTORS_IN_SUMMARY], window.since),
        "connector_count": len(rows),
        "troubled": [row for row in rows if row["troubled"]],
        "slowest": health.slowest(rows),
        "verification": latest_verification(request.actor),
        "repeats": repeats(window),
        "waiting": capped_count(jobs.pending()),
        "queued": capped_count(jobs.filter(state="queued")),
        "attention": capped_count(jobs.needing_attention()),
    }
    return _shown(request, window, "summary", context)


@page(*READERS)
def connectors(request: Request) -> HttpResponse:
    window, first = Window.asked(request), _first(request)
    rows = health.connectors(window)[first:]
    context = {"connectors": health.with_history(rows[:PAGE], window.since), **_paging(first, len(rows))}
    return _shown(request, window, "connectors", context)


@page(*READERS)
def usage(request: Request, by: str) -> HttpResponse:
    window, first, figure = Window.asked(request), _first(request), request.GET.get("sort", "calls")
    if figure not in FIGURES:
        raise ActionError(f"The table can be sorted by {', '.join(FIGURES)}.")
    rows = list(ranked(window, by, figure)[first : first + PAGE + 1])
    context = {"rows": rows[:PAGE], "by": by, "sort": figure, **_paging(first, len(rows))}
    return _shown(request, window, "usage", context)


def _first(request: Request) -> int:
    given = request.GET.get("from", "0")
    if not (given.isdecimal() and len(given) < 9):
        raise ActionError("`from` must be a number of rows.")
    return int(given)


def _paging(first: int, remaining: int) -> JsonObject:
    return {
        "previous": str(max(0, first - PAGE)) if first else None,
        "next": first + PAGE if remaining > PAGE else None,
    }


def _shown(request: Request, window: Window, part: str, context: JsonObject) -> HttpResponse:
    shared = {"window": window, "ranges": RANGES, "calls": window.calls, "part": f"overview/{part}.html"}
    return show(request, "overview/page.html", context | shared)
