"""What verification finds wrong, and an auditor's acknowledgement of it.

The ledger cannot be mended, so damage is found again at every run. An acknowledgement is an authentic entry
that names the damage exactly as it was found: whatever else changes, even in the same row, is a new finding.
"""

from hashlib import sha256
from typing import TypedDict

from django.db import transaction

from reach_admin.audit.proof import removals, standing
from reach_admin.audit.proof.models import Verification
from reach_admin.audit.recording import record
from reach_admin.errors import Conflict, Invalid, NotFound, Problem
from reach_admin.people.actor import Actor

ACKNOWLEDGED = "ledger.acknowledged"
MOST = 1000
LONGEST_COMMENT = 2000


class Finding(TypedDict):
    problem: str
    entry_id: int | None
    damage: str | None
    """A digest of the rows as they were found. None for what is reported anew until it is put right."""


class Enough(Exception):
    """One run has as many new findings as it reports."""


class Findings:
    def __init__(self) -> None:
        self.new: list[Finding] = []
        self.acknowledged = 0
        self._known = {one for facts in removals.recorded(ACKNOWLEDGED) for one in facts["findings"]}

    def add(
        self, problem: str, rows: object, entry_id: int | None = None, position: int | None = None
    ) -> None:
        """With an entry's id, `problem` is the rest of a sentence about it."""
        place = "" if position is None else f" (position {position})"
        problem = problem if entry_id is None else f"Entry {entry_id}{place} {problem}."
        finding = Finding(problem=problem, entry_id=entry_id, damage=sha256(ascii(rows).encode()).hexdigest())
        if _fingerprint(finding) in self._known:
            self.acknowledged += 1
            return
        self.new.append(finding)
        if len(self.new) >= MOST:
            raise Enough

    def add_lasting(self, problem: str) -> None:
        self.new.append(Finding(problem=problem, entry_id=None, damage=None))


def _fingerprint(finding: Finding) -> str:
    # It covers the words too, so that nobody acknowledges anything but what they read.
    return sha256(f"{finding['damage']} {finding['problem']}".encode()).hexdigest()[:32]


@transaction.atomic
def acknowledge(actor: Actor, verification_id: int, comment: str) -> Verification:
    """Ends the alarm of that verification and of earlier ones. An admin cannot: it may be their doing."""
    actor.require("auditor")
    if not 0 < len(comment.strip()) <= LONGEST_COMMENT:
        cause = f"say what was found out, in at most {LONGEST_COMMENT} characters"
        raise Invalid(Problem(("comment",), cause))
    failures = Verification.objects.filter(problem__isnull=False)
    failure = failures.select_for_update().filter(id=verification_id).first()
    if failure is None:
        raise NotFound(f"There is no failed verification {verification_id}.")
    if failure.acknowledged_by:
        raise Conflict(f"{failure.acknowledged_by} has already acknowledged it.")
    failures.filter(id__lte=failure.id, acknowledged_by=None).update(acknowledged_by=actor.name)
    problems = [one["problem"] for one in failure.findings] or [failure.problem]
    record(
        actor,
        ACKNOWLEDGED,
        {"comment": comment.strip(), "problems": problems},
        count=len(problems),
        findings=[_fingerprint(one) for one in failure.findings if one["damage"]],
    )
    if len(problems) >= MOST:
        standing.request_verification(actor)
    failure.acknowledged_by = actor.name
    return failure
