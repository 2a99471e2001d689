"""Replies about held calls, unknown writes and dead letters."""

from datetime import datetime
from uuid import UUID

from connectors import Json, JsonObject
from reach_admin.api.replies.base import Cause, Reply
from reach_admin.audit.filters import Status


class JobError(Reply):
    type: str
    meaning: str
    upstream_status: int | str | None


class JobHeading(Reply):
    call_id: UUID
    status: Status
    agent: str
    connection: str
    operation: str
    summary: str
    digest: str | None
    """What an approval must cite."""
    waiting_for: str | None
    created_at: datetime
    expires_at: datetime
    can_approve: bool
    can_settle: bool
    error: JobError | None


class Requirement(Reply):
    who: str
    quorum: int


class EarlierCall(Reply):
    id: UUID
    at: datetime
    connector: str | None
    operation: str | None
    status: Status


class JobDetails(JobHeading):
    payload: JsonObject | None
    """Exact for those who decide, and redacted for other readers."""
    asked: JsonObject | None
    edited_by: str | None
    reason: str
    on_behalf_of: str
    started_by: str | None
    session_id: str | None
    held_because: str | None
    rules: list[str]
    preview: Json
    preview_error: str | None
    changes: list[Json]
    requirements: list[Requirement]
    approved_by: list[str]
    obstacle: str | None
    """Why this person cannot approve it."""
    attempts: int
    earlier_calls: list[EarlierCall]


class Decided(Reply):
    call_id: UUID
    status: Status


class Undecided(Reply):
    call_id: UUID
    error: Cause


class Decisions(Reply):
    results: list[Decided | Undecided]
