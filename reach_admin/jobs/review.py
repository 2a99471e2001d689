"""A held call as a person is shown it."""

import unicodedata
from collections.abc import Sequence

from connectors import JsonObject
from reach_admin.audit.models import Call
from reach_admin.jobs import quorum, summaries, waits
from reach_admin.jobs.actions.deciding import obstacle
from reach_admin.jobs.actions.settling import may_settle
from reach_admin.jobs.models import Job
from reach_admin.jobs.outcomes import ERROR_TYPES
from reach_admin.people.actor import Actor

EARLIER_CALLS = 20
# Letters and marks that draw as nothing, beside the categories of control and format characters.
_BLANKS = frozenset("\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0")


def is_invisible(character: str) -> bool:
    code = ord(character)
    return character not in " \n\t\u3000" and (
        unicodedata.category(character) in ("Cc", "Cf", "Co", "Cn", "Cs", "Zl", "Zp", "Zs")
        or character in _BLANKS
        or 0xFE00 <= code <= 0xFE0F
        or 0xE0100 <= code <= 0xE01EF
    )


def made_visible(text: str) -> str:
    """With invisible and direction-changing characters spelt out, as ⟦U+202E⟧."""
    if text.isascii() and text.isprintable():
        return text
    spelt = {ord(one): f"⟦U+{ord(one):04X}⟧" for one in set(text) if is_invisible(one)}
    return text.translate(spelt) if spelt else text


def _sees_exactly(actor: Actor, job: Job) -> bool:
    """Those who decide need the exact arguments. Other readers get what the ledger has."""
    if job.deciders is None:
        return actor.has("approver", team=job.owner, connector=job.connector)
    return not quorum.labels(actor).isdisjoint(job.deciders)


def headings(actor: Actor, jobs: Sequence[Job]) -> list[JsonObject]:
    """The lines of a list, in the same few queries however many there are."""
    reviews, causes = summaries.reviews(jobs), waits.causes(jobs)
    return [_heading(actor, job, reviews[job.id], causes[job.id]) for job in jobs]


def heading(actor: Actor, job: Job) -> JsonObject:
    return headings(actor, [job])[0]


def _heading(actor: Actor, job: Job, review: JsonObject, waiting_for: str | None) -> JsonObject:
    exact = _sees_exactly(actor, job)
    shown = review if exact else review["redacted"]
    return {
        "call_id": str(job.id),
        "status": job.state,
        "agent": job.agent,
        "connection": job.connector,
        "operation": job.operation,
        "summary": made_visible(shown.get("summary") or f"{job.connector}.{job.operation}"),
        "payload": (job.request if exact else shown).get("payload"),
        "digest": job.digest,
        "waiting_for": waiting_for,
        "created_at": job.created_at,
        "expires_at": job.expires_at,
        "can_approve": job.state == "pending_approval" and obstacle(actor, job) is None,
        "can_settle": may_settle(actor, job),
        "error": _cause(job),
    }


def _cause(job: Job) -> JsonObject | None:
    """Why it failed, without the upstream's own words, which the ledger has in redacted form."""
    error = job.outcome().error
    if error is None:
        return None
    return {
        "type": error["type"],
        "meaning": ERROR_TYPES[error["type"]].meaning,
        "upstream_status": error["details"].get("upstream_status"),
    }


def details(actor: Actor, job: Job) -> JsonObject:
    exact, review, request = _sees_exactly(actor, job), summaries.reviews([job])[job.id], job.request
    earlier = Call.objects.filter(agent=job.agent, session_id=job.session_id, purpose=None, id__lt=job.id)
    return {
        **_heading(actor, job, review, waits.causes([job])[job.id]),
        "asked": request.get("asked") if exact else None,
        "edited_by": request.get("edited_by"),
        "reason": made_visible((request if exact else review["redacted"]).get("reason") or ""),
        "on_behalf_of": made_visible(request.get("on_behalf_of") or ""),
        "started_by": request.get("started_by"),
        "session_id": job.session_id,
        "held_because": review.get("held_because"),
        "rules": review.get("rules", []),
        "preview": review.get("preview") if exact else None,
        "preview_error": review.get("preview_error"),
        "changes": review.get("changes", []) if exact else [],
        "requirements": [{"who": one["who"], "quorum": one["quorum"]} for one in job.requirements or ()],
        "approved_by": list(job.votes.filter(round=job.round).values_list("person", flat=True)),
        "obstacle": obstacle(actor, job) if job.state == "pending_approval" else None,
        "attempts": job.attempts,
        "earlier_calls": list(
            earlier.order_by("-id").values("id", "at", "connector", "operation", "status")[:EARLIER_CALLS]
            if job.session_id
            else []
        ),
    }
