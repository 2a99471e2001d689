"""Replies about recorded calls, the ledger and its proofs."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from connectors import JsonObject
from connectors.base import Effect
from reach_admin.api.replies.base import Reply
from reach_admin.api.replies.configuration import Decision
from reach_admin.audit.filters import Status
from reach_admin.audit.history import RulesThen
from reach_admin.audit.proof.feed import Item
from reach_admin.audit.proof.standing import Delivery
from reach_admin.audit.waterfall import Span


class CallSummary(Reply):
    call_id: UUID
    at: datetime
    agent: str | None
    team: str | None
    connection: str | None
    operation: str | None
    effect: Effect | None
    status: Status
    error: str | None
    cost_ms: float | None
    trace_id: str | None
    session_id: str | None
    parent_id: UUID | None
    purpose: str | None


class FoundCall(CallSummary):
    resources: list[str]
    approvers: list[str]


class Entry(Reply, extra="allow"):
    """A ledger entry, with whatever other facts its event has."""

    id: int
    at: datetime
    call_id: UUID | None
    event: str
    actor: str
    status: Status | None
    body: JsonObject | None
    """Redacted. Null once it is erased."""


class Vote(Reply):
    event: str
    by: str
    at: datetime
    comment: str | None


class JudgedCall(CallSummary):
    verdict: Decision | None
    rules: list[str]
    outcome: JsonObject


class Trace(JudgedCall):
    request: JsonObject
    erased: bool
    replay_of: UUID | None
    rules_then: list[RulesThen]
    decisions: list[Vote]
    spans: list[Span]
    children: list[CallSummary]
    previous_in_session: UUID | None
    next_in_session: UUID | None
    entries: list[Entry]


class Comparison(Reply):
    call_id: UUID
    status: Status
    same: bool
    differences: list[str] | None
    withheld: bool
    original: JudgedCall
    replay: JudgedCall


class SkippedCall(Reply):
    call_id: UUID
    cause: str


class Comparisons(Reply):
    results: list[Comparison]
    skipped: list[SkippedCall]


class Feed(Reply):
    results: list[Item]
    cursor: int
    next: str | None


class Checkpoint(Reply):
    origin: str
    size: int
    checkpoint: str
    public_keys: list[str]


class Proof(Reply):
    checkpoint: str
    proof: list[str]
    """Hashes in base64."""


class Verified(Reply):
    id: int
    ok: bool
    finished_at: datetime
    seconds: float
    entries: int
    erased: int
    archived: int
    problem: str | None
    entry_id: int | None
    problems: list[str]
    acknowledged: int
    """How many findings it passed over, because an auditor had acknowledged them."""
    acknowledged_by: str | None


class Verification(Reply):
    latest: Verified | None
    unacknowledged: Verified | None
    verifying: bool
    deliveries: list[Delivery]


class VerificationAsked(Reply):
    verifying: Literal[True]


class Erased(Reply):
    calls: int
    bodies: int
    others: int
    still_open: int
