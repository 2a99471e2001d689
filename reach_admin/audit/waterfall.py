"""Where a call's time went, worked out from its entries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from reach_admin.audit.reading import Record

Kind = Literal["stage", "upstream", "attempt", "failed_attempt", "backoff", "queue", "person", "call"]
_WAITS: dict[str | None, tuple[Kind, str]] = {
    "pending_approval": ("person", "waiting for approval"),
    "queued": ("queue", "queued"),
    "unknown": ("person", "waiting to be settled"),
    "dead": ("person", "waiting among the dead letters"),
}


@dataclass(frozen=True)
class Span:
    kind: Kind
    name: str
    start: float
    """Milliseconds after the traced call arrived."""
    ms: float
    depth: int = 0
    detail: str = ""
    call_id: str | None = None

    @property
    def end(self) -> float:
        return self.start + self.ms


def spans(entries: Sequence[Record], origin: datetime, now: datetime) -> list[Span]:
    """One call's stages, attempts and waits. A wait that has not ended runs until `now`."""
    moves = [entry for entry in entries if entry.status]
    found: list[Span] = []
    reached = float("-inf")
    for entry, following in zip(moves, [*moves[1:], None], strict=True):
        began = _began(entry, origin)
        # Entries of one run share its beginning, and each has the stages since the one before.
        reached = max(reached, began)
        for name, ms in entry.facts.get("stages", {}).items():
            stage = Span("upstream" if name == "execute" else "stage", name, reached, ms)
            found += [stage, *(_attempts(entry, stage, began) if name == "execute" else ())]
            reached = stage.end
        if entry.status in _WAITS:
            kind, name = _WAITS[entry.status]
            start = offset(entry.at, origin)
            if "stages" in entry.facts and start > reached:
                # The stage at which it stopped wrote the entry, and so is not among the entry's timings.
                found.append(
                    Span(
                        "stage",
                        "hold" if entry.status == "pending_approval" else "record",
                        reached,
                        start - reached,
                    )
                )
            end = _began(following, origin) if following else offset(now, origin)
            found.append(Span(kind, name, start, max(0, end - start), detail=_waited(entry, following)))
    return found


def offset(moment: datetime, origin: datetime) -> float:
    return (moment - origin).total_seconds() * 1000


def _began(entry: Record, origin: datetime) -> float:
    return offset(entry.at, origin) - float(entry.facts.get("ms", 0))


def _waited(entry: Record, following: Record | None) -> str:
    if entry.status == "queued":
        return f"for {cause}" if (cause := entry.body.get("waiting_for")) else ""
    return f"until {following.actor} acted" if following else "so far"


def _attempts(entry: Record, stage: Span, began: float) -> Iterator[Span]:
    resumed, number = None, 1
    for action in entry.body.get("actions", ()):
        at = began + action["at"]
        if action["action"] == "attempt_failed":
            name, resumed, number = f"attempt {action['attempt']}", None, action["attempt"] + 1
            yield Span("failed_attempt", name, at - action["ms"], action["ms"], 1, action["error"])
        elif action["action"] == "retry":
            resumed = at + action["after"] * 1000
            yield Span("backoff", "backoff", at, resumed - at, 1)
    if resumed is not None:
        yield Span("attempt", f"attempt {number}", resumed, max(0, stage.end - resumed), 1)
