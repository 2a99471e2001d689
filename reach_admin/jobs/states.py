"""A job's states, and the only moves between them."""

WAITING = ("pending_approval", "queued")
OPEN = (*WAITING, "running")
NEEDS_ATTENTION = ("unknown", "dead")

TRANSITIONS: dict[str, set[str]] = {
    "pending_approval": {"pending_approval", "queued", "rejected", "expired", "cancelled", "unknown"},
    "queued": {"running", "expired", "cancelled", "unknown"},
    "running": {*OPEN, *NEEDS_ATTENTION, "succeeded", "simulated", "failed", "denied", "invalid"},
    "unknown": {"succeeded", "failed", "queued"},
    "dead": {"queued", "cancelled", "unknown"},
}


def sources_of(state: str) -> list[str]:
    return [source for source, targets in TRANSITIONS.items() if state in targets]
