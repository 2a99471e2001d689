"""Replies about health, traffic and notifications."""

from datetime import datetime
from typing import Literal

from connectors import JsonObject
from reach_admin.api.replies.base import Reply


class Probed(Reply):
    connection: str
    ok: bool
    latency_ms: float
    credential: Literal["accepted", "refused", "untested"]
    detail: str
    warnings: list[str]


class Health(Reply):
    state: str
    since: datetime
    cause: str
    probe: JsonObject | None
    """The latest probe."""


class HealthChange(Reply):
    at: datetime
    state: str
    cause: str


class HealthHistory(Health):
    history: list[HealthChange]


class Pool(Reply):
    in_use: int
    size: int


class Latency(Reply):
    p50: float | None
    p95: float | None
    p99: float | None


class Stats(Reply):
    connection: str
    kind: str
    team: str
    health: Health
    breaker: str
    in_flight: int
    pool: Pool | None
    jobs: dict[str, int]
    """How many are in each state."""
    calls: int
    errors: int
    refused: int
    error_rate: float
    latency_ms: Latency


class Destination(Reply):
    kind: Literal["channel", "callback"]
    name: str
    waiting: int
    delivered: int
    abandoned: int
    last_delivered_at: datetime | None
    error: str | None
    failed_at: datetime | None
