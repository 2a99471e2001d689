"""How a call ends, or why it has not yet, and the envelope that says so."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from connectors import Json, JsonObject
from reach_admin.jobs.states import OPEN


class ErrorType(NamedTuple):
    status: str
    http_status: int
    retryable: bool
    meaning: str


ERROR_TYPES = {
    "malformed": ErrorType("invalid", 400, False, "The request is not JSON of the documented shape"),
    "unknown_operation": ErrorType("invalid", 404, False, "No such connection or operation"),
    "not_found": ErrorType("invalid", 404, False, "No such call or session of this agent's"),
    "idempotency_conflict": ErrorType("invalid", 409, False, "The key was used with other arguments"),
    "too_late": ErrorType("invalid", 409, False, "The call can no longer be cancelled"),
    "too_large": ErrorType("invalid", 413, False, "The request is past a limit of size"),
    "invalid_arguments": ErrorType("invalid", 422, False, "The arguments do not fit the operation"),
    "precheck_failed": ErrorType("invalid", 422, False, "A pre-check or a list of choices refused it"),
    "unauthenticated": ErrorType("denied", 401, False, "The key is missing, wrong, expired or revoked"),
    "forbidden": ErrorType("denied", 403, False, "The rules or the key's scope refuse it"),
    "forbidden_target": ErrorType("denied", 403, False, "The connector's paths, tables or guard refuse it"),
    "budget_exceeded": ErrorType("denied", 403, False, "It would pass a daily budget"),
    "agent_paused": ErrorType("denied", 403, False, "An admin has paused the agent"),
    "rate_limited": ErrorType("denied", 429, True, "Past a rate limit"),
    "too_many_waiting": ErrorType("denied", 429, True, "The agent has too many held or queued calls"),
    "rejected": ErrorType("rejected", 403, False, "An approver rejected it"),
    "expired": ErrorType("expired", 410, False, "It waited too long"),
    "cancelled": ErrorType("cancelled", 410, False, "The agent cancelled it, or a person discarded it"),
    "upstream_rejected": ErrorType("failed", 502, False, "The upstream refused it, as with a 4xx"),
    "upstream_error": ErrorType("failed", 502, True, "The upstream failed, or the connection broke"),
    "upstream_bad_reply": ErrorType("failed", 502, False, "The reply was too large or unreadable"),
    "upstream_unreachable": ErrorType("failed", 502, True, "No connection could be made"),
    "connector_misconfigured": ErrorType("failed", 502, False, "An admin must fix the connector"),
    "target_changed": ErrorType("failed", 502, False, "The target changed under the write"),
    "step_failed": ErrorType("failed", 502, False, "A flow stopped; `details.steps` says what was done"),
    "not_applied": ErrorType("failed", 502, False, "A person found that the write was not applied"),
    "interrupted": ErrorType("failed", 502, True, "The process that was running it stopped"),
    "internal_error": ErrorType("failed", 502, False, "A fault in the gateway, which its log shows"),
    "upstream_throttled": ErrorType("failed", 503, True, "The upstream asked us to slow down"),
    "breaker_open": ErrorType("failed", 503, True, "The connector's circuit breaker is open"),
    "overloaded": ErrorType("failed", 503, True, "The connector stayed at its concurrency cap"),
    "paused": ErrorType("failed", 503, True, "An admin has paused the connector, or all writes"),
    "unavailable": ErrorType("failed", 503, True, "The gateway cannot reach its database"),
    "upstream_timeout": ErrorType("failed", 504, True, "The upstream did not answer in time"),
}


class Failure(Exception):
    """Ends a call. The message is worded so that a model can correct its call."""

    def __init__(
        self, type: str, message: str, /, *, retry_after: float | None = None, **details: Any
    ) -> None:
        super().__init__(message)
        self.type = type
        self.message = message
        self.retry_after = retry_after
        self.details = details
        self.status, self.http_status, self.retryable, _ = ERROR_TYPES[type]

    def as_unknown(self) -> Self:
        self.status, self.retryable, self.retry_after = "unknown", False, None
        self.http_status = self.http_status if self.http_status >= 500 else 502
        self.message += " The write may have been applied: do not repeat it. Check this call's id later."
        return self

    def as_dead(self) -> Self:
        self.status, self.retryable, self.retry_after = "dead", False, None
        self.http_status = max(self.http_status, 502)
        self.message += " It is out of attempts and was not applied. A person can retry it."
        return self

    def outcome(self) -> Outcome:
        details = self.details
        if self.retry_after is not None:
            details = {**details, "retry_after": round(self.retry_after, 3)}
        error = {"type": self.type, "message": self.message, "retryable": self.retryable, "details": details}
        return Outcome(self.status, self.http_status, error=error)


@dataclass(slots=True)
class Outcome:
    status: str
    http_status: int = 200
    data: Json = None
    error: JsonObject | None = None
    meta: JsonObject = field(default_factory=dict)
    message: str | None = None
    """What an open call is waiting for."""

    @property
    def is_open(self) -> bool:
        return self.status in OPEN

    @property
    def retry_after(self) -> float | None:
        seconds: float | None = self.error["details"].get("retry_after") if self.error else None
        return seconds

    def envelope(self) -> JsonObject:
        code = 0 if self.http_status == 200 else self.http_status
        envelope = {"code": code, "status": self.status, "data": self.data, "meta": self.meta}
        if self.error:
            envelope["error"] = self.error
        if self.message:
            envelope["message"] = self.message
        return envelope

    @classmethod
    def from_envelope(cls, envelope: JsonObject) -> Self:
        http_status = envelope["code"] or 200
        return cls(envelope["status"], http_status, envelope["data"], envelope.get("error"), envelope["meta"])
