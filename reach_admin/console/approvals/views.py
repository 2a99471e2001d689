"""One call: all that a person needs to decide it, on one screen."""

from uuid import UUID

from django.http import HttpResponse

from connectors import JsonObject
from reach_admin.audit.models import Call
from reach_admin.console.approvals import decisions, history, previews
from reach_admin.console.approvals.editing import comment_in
from reach_admin.console.frame import waiting_for
from reach_admin.console.pages import Request, fragment, go, page, show
from reach_admin.errors import Conflict, Invalid
from reach_admin.jobs import quorum, review
from reach_admin.jobs.actions.common import LONGEST_COMMENT, visible_job
from reach_admin.jobs.models import Job
from reach_admin.jobs.states import NEEDS_ATTENTION, OPEN
from reach_admin.people.actor import Actor
from reach_admin.registry.changes import differences


@page()
def approval(request: Request, call_id: UUID) -> HttpResponse:
    problem = None
    if request.method == "POST":
        decision = decisions.named(request.POST.get("decision"))
        try:
            decision.take(request.actor, call_id, request.POST.get("version", ""), comment_in(request))
            return go(request, "approval", call_id)
        except (Conflict, Invalid) as error:
            problem = error
    job = visible_job(request.actor, call_id)
    context = _standing(request.actor, job)
    if fragment(request):
        # The rest of the page stays as it was read, so that nobody approves what they have not seen.
        context["stale"] = request.GET.get("version") != context["version"]
    else:
        context |= _request(request.actor, job, context["call"]) | {"problem": problem}
    return show(request, "approvals/call.html", context, status=problem.http_status if problem else 200)


def _standing(actor: Actor, job: Job) -> JsonObject:
    call, pending = review.details(actor, job), job.state == "pending_approval"
    votes = list(job.votes.filter(round=job.round).values_list("labels", flat=True))
    missing = {one["who"]: one["quorum"] for one in quorum.unmet(job.requirements or (), votes)}
    voted = actor.name in call["approved_by"]
    return {
        "call": call,
        "version": decisions.version(job),
        "open": job.state in OPEN + NEEDS_ATTENTION,
        "quorum": [
            one | {"have": one["quorum"] - missing.get(one["who"], 0)} for one in call["requirements"]
        ],
        "voted": voted,
        "may_approve": call["can_approve"] and not voted,
        "may_reject": pending and not quorum.labels(actor).isdisjoint(job.deciders or ()),
        "may_settle": call["can_settle"] and job.state in NEEDS_ATTENTION,
        "history": history.steps(job),
        "following": waiting_for(actor)
        .exclude(id=job.id)
        .order_by("id")
        .values_list("id", flat=True)
        .first(),
        "traceable": Call.objects.visible_to(actor).filter(id=job.id).exists(),
    }


def _request(actor: Actor, job: Job, call: JsonObject) -> JsonObject:
    earlier = Call.objects.visible_to(actor).filter(id__in=[one["id"] for one in call["earlier_calls"]])
    # A fingerprint says nothing to a person, unless it is all that shows that the target changed.
    changes = [
        one for one in call["changes"] if one["place"] not in ("preview.fingerprint", "preview.version")
    ]
    return {
        "payload": call["payload"],
        "preview": None if call["preview"] is None else previews.drawn(call["preview"]),
        "changes": changes or call["changes"],
        "edits": [] if call["asked"] is None else list(differences(call["asked"], call["payload"])),
        "traceable_earlier": set(earlier.values_list("id", flat=True)),
        "redacted": call["payload"] != job.request.get("payload"),
        "longest_comment": LONGEST_COMMENT,
    }
