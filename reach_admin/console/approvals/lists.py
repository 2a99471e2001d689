"""The inbox, what needs attention, and the queue."""

from collections import Counter
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_safe

from connectors import JsonObject, jsontext
from reach_admin.console.approvals import decisions
from reach_admin.console.frame import capped_count, waiting_for
from reach_admin.console.pages import Request, go, page, show
from reach_admin.errors import ActionError
from reach_admin.gateway.approving import MOST_AT_ONCE
from reach_admin.jobs import review
from reach_admin.jobs.models import Job, Jobs
from reach_admin.people.actor import READERS

PAGE = 50
LONGEST_GLIMPSE = 240
_FILTERS = {"agent": "agent", "connection": "connector"}


@page()
def inbox(request: Request) -> HttpResponse:
    actor = request.actor
    only_watches = actor.has_anywhere(*READERS) and not actor.has_anywhere("approver")
    everyone = request.GET.get("for", "anyone" if only_watches else "me") == "anyone"
    jobs = Job.objects.visible_to(actor).pending() if everyone else waiting_for(actor)
    return _listed(request, "inbox", jobs, everyone=everyone)


@page()
def attention(request: Request) -> HttpResponse:
    return _listed(request, "attention", Job.objects.visible_to(request.actor).needing_attention())


@page()
@require_safe
def queued(request: Request) -> HttpResponse:
    return _listed(request, "queued", Job.objects.visible_to(request.actor).filter(state="queued"))


def _listed(request: Request, tab: str, jobs: Jobs, *, everyone: bool = False) -> HttpResponse:
    if request.method == "POST":
        return _decide_many(request)
    actor, filters = request.actor, {name: value for name in _FILTERS if (value := request.GET.get(name))}
    chosen = jobs.filter(**{_FILTERS[name]: value for name, value in filters.items()})
    if after := request.GET.get("after"):
        chosen = chosen.filter(id__gt=_id(after))
    found, visible = list(chosen.order_by("id")[: PAGE + 1]), Job.objects.visible_to(actor)
    mine = waiting_for(actor).filter(id__in=[job.id for job in found]).values_list("id", flat=True)
    undecided = set(mine) if tab == "inbox" else set()
    headings = review.headings(actor, found[:PAGE])
    context = {
        "tab": tab,
        "everyone": everyone,
        "filters": filters,
        "rows": [
            _row(job, heading, undecided=job.id in undecided)
            for job, heading in zip(found, headings, strict=False)
        ],
        "next": str(found[PAGE - 1].id) if len(found) > PAGE else None,
        "counts": {
            "inbox": capped_count(jobs if tab == "inbox" else waiting_for(actor)),
            "attention": capped_count(visible.needing_attention()),
            "queued": capped_count(visible.filter(state="queued")),
        },
    }
    return show(request, "approvals/list.html", context)


def _glimpse(arguments: JsonObject) -> str:
    """So that nobody decides from the list knowing no more than the operation's name."""
    pairs = (f"{name}: {jsontext.as_text(value)}" for name, value in arguments.items())
    return _cut(" · ".join(_cut(pair, LONGEST_GLIMPSE // 4) for pair in pairs), LONGEST_GLIMPSE)


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def _row(job: Job, row: JsonObject, *, undecided: bool) -> JsonObject:
    return row | {
        "version": decisions.version(job),
        "glimpse": _glimpse(row["payload"] or {}),
        "tickable": row["can_approve"] and undecided if row["status"] != "dead" else row["can_settle"],
        "voted": row["can_approve"] and not undecided,
        "came_back": bool(job.review.get("changes")),
        "edited": "edited_by" in job.request,
    }


def _decide_many(request: Request) -> HttpResponse:
    """Each call is decided on its own, so one that has changed holds up no other."""
    decision = decisions.named(request.POST.get("decision"))
    ticked = [one.partition(":") for one in request.POST.getlist("calls")]
    calls = [(_id(call_id), version) for call_id, _, version in ticked]
    if not 0 < len(calls) <= MOST_AT_ONCE:
        raise ActionError(f"Tick between 1 and {MOST_AT_ONCE} calls.")
    refusals: Counter[str] = Counter()
    for call_id, version in calls:
        try:
            decision.take(request.actor, call_id, version, request.POST.get("comment", "").strip())
        except ActionError as error:
            refusals[str(error)] += 1
    if done := len(calls) - refusals.total():
        messages.success(request, f"{decision.done} {done} call{pluralize(done)}.")
    for cause, count in refusals.items():
        messages.error(request, f"{count} call{pluralize(count)} left undecided. {cause}")
    return go(request, request.get_full_path())


def _id(text: str) -> UUID:
    try:
        return UUID(text)
    except ValueError:
        raise ActionError("That is not a call’s id.") from None
