"""Replies about connectors, roles, agents and keys."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from connectors import Json, JsonObject
from reach_admin.api.replies.base import Page, Reply
from reach_admin.registry.specs import RateLimit

Decision = Literal["allow", "hold", "deny"]
CredentialState = Literal["active", "expired", "revoked"]


class Defined(Reply):
    name: str
    revision: int
    definition: JsonObject
    """As it was written, with `{"stored": true}` for each secret."""


class Exported(Reply, extra="allow"):
    """A configuration that applies without a change."""

    connectors: dict[str, JsonObject]
    roles: dict[str, JsonObject]
    agents: dict[str, JsonObject]


class Difference(Reply):
    place: str
    before: Json = None
    """Missing if it was added."""
    after: Json = None
    """Missing if it was removed."""


class Change(Reply):
    kind: str
    name: str
    change: Literal["created", "changed", "deleted"]
    differences: list[Difference]


class Applied(Reply):
    changes: list[Change]
    warnings: list[str]


class Proposed(Reply):
    name: str
    change: Literal["added", "changed", "dropped"]
    differences: list[Difference]


class Proposals(Page[Proposed]):
    revision: int


class Accepted(Reply):
    accepted: list[str]


class SkippedOperation(Reply):
    operation: str
    reason: str


class Discovered(Reply):
    offered: list[str]
    waiting: list[Proposed]
    skipped: list[SkippedOperation]
    passed_over: list[str]
    revision: int


class Imported(Discovered):
    created: bool
    url: str
    notes: list[str]


class Key(Reply):
    prefix: str
    label: str
    state: CredentialState
    scope: list[str] | None
    rate_limit: RateLimit | None
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None


class NewKey(Reply):
    key: str
    prefix: str


class Explained(Reply):
    decision: Literal[Decision, "invalid"]
    reason: str
    rules: list[str]
    resources: list[str]


class _Rejudged(Reply):
    agent: str
    connection: str
    operation: str
    before: Decision
    after: Decision


class BacktestGroup(_Rejudged):
    count: int


class BacktestSample(_Rejudged):
    call_id: UUID
    at: datetime
    resources: list[str]
    recorded: Decision | None
    reason: str
    rules: list[str]


class Backtested(Reply):
    examined: int
    changed: int
    unjudged: int
    newly_denied: int
    newly_held: int
    newly_allowed: int
    since: datetime
    complete: bool
    groups: list[BacktestGroup]
    samples: list[BacktestSample]
    warnings: list[str]


class UnusedGrants(Reply):
    since: datetime
    examined: int
    rules: list[str]
    operations: list[str]
