"""The gateway's envelope, typed."""

from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from agent_reach import jsontext
from agent_reach.errors import BY_STATUS, CallError, Pending


class Meta(TypedDict, total=False):
    call_id: str
    trace_id: str
    cost_ms: float
    source: str | None
    confidence: Literal["full", "partial", "fallback", "simulated"]
    expires_at: str
    repeat: bool
    saved_as: str | None
    trimmed: list[dict[str, Any]]
    pages: int
    next_page: int | None


@dataclass(frozen=True)
class ErrorInfo:
    type: str
    message: str
    retryable: bool
    details: dict[str, Any]


class Result:
    def __init__(self, envelope: dict[str, Any], status_code: int) -> None:
        self.envelope = envelope
        self.status_code = status_code
        self.status: str = envelope["status"]
        self.meta: Meta = envelope["meta"]
        self.call_id = self.meta.get("call_id")
        self.ok: bool = envelope["code"] == 0
        """Whether it succeeded or was simulated."""
        self.pending = BY_STATUS.get(self.status) is Pending
        """Whether it is held, queued or running."""
        error = envelope.get("error")
        self.error = (
            ErrorInfo(error["type"], error["message"], error["retryable"], error["details"])
            if error
            else None
        )
        self.message: str = self.error.message if self.error else envelope.get("message", "")

    @property
    def data(self) -> Any:
        """Raises a CallError unless the call succeeded, so that a held write never passes for a done one."""
        return self.raise_for_status().envelope["data"]

    def raise_for_status(self) -> Result:
        if not self.ok:
            raise BY_STATUS.get(self.status, CallError)(self)
        return self

    def for_model(self) -> str:
        """The data alone if it is all there is to say, and otherwise the envelope, which explains itself."""
        whole = self.status == "succeeded" and self.meta.get("confidence", "full") == "full"
        return jsontext.dumps(self.data if whole else self.envelope)

    def __repr__(self) -> str:
        return f"<Result {self.status} {self.call_id}>"
