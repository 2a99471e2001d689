"""Everything that the client raises is a ReachError."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent_reach.results import Result


class ReachError(Exception):
    pass


class Unreachable(ReachError):
    """The gateway gave no answer. A call may still have run: repeat it with `idempotency_key` to find out."""

    def __init__(self, message: str, idempotency_key: str | None = None) -> None:
        super().__init__(message)
        self.idempotency_key = idempotency_key


class CallError(ReachError):
    """The call has no data."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result
        self.status = result.status
        self.call_id = result.call_id
        self.type = result.error.type if result.error else None

    def __str__(self) -> str:
        subject = f"The call {self.call_id}" if self.call_id else "The request"
        return f"{subject} has the status {self.status}. {self.result.message}".rstrip()


class Pending(CallError):
    """It is held, queued or running. Wait for it; do not send it again."""


class Invalid(CallError):
    """The request or its arguments are wrong."""


class Denied(CallError):
    """The key, a rule or a limit refused it."""


class NotApproved(CallError):
    """It was rejected, expired or cancelled, and did not run."""


class Failed(CallError):
    """It failed, and a write is known not to have been applied."""


class OutcomeUnknown(CallError):
    """A write may have been applied. Do not repeat it: a person settles it."""


BY_STATUS: dict[str, type[CallError]] = {
    **dict.fromkeys(("pending_approval", "queued", "running"), Pending),
    **dict.fromkeys(("rejected", "expired", "cancelled"), NotApproved),
    **dict.fromkeys(("failed", "dead"), Failed),
    "invalid": Invalid,
    "denied": Denied,
    "unknown": OutcomeUnknown,
}
