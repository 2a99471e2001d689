"""How far a flow has got, and how that is told."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from connectors import Json, JsonObject
from connectors.flow import Flow
from reach_admin import keyring
from reach_admin.jobs.outcomes import Failure, Outcome
from reach_admin.jobs.states import OPEN

PASSED = ("succeeded", "skipped", "simulated")
UNSETTLED = (*OPEN, "unknown")
AWAITING_APPROVAL = "approval of its step"


@dataclass
class StepState:
    status: str
    """A call's status, or `skipped`."""
    call_id: str | None = None
    writes: bool = False
    data: Json = None
    error: JsonObject | None = None
    partial: bool = False


@dataclass
class Progress:
    binding: JsonObject
    """The flow as it was when it began. An edit does not change a flow that is under way."""
    steps: dict[str, StepState] = field(default_factory=dict)
    secrets: list[Json] = field(default_factory=list)
    """Sensitive values in the steps' results."""

    @classmethod
    def unsealed(cls, sealed: bytes | memoryview) -> Self:
        binding, steps, secrets = keyring.decrypt(sealed)
        return cls(binding, {name: StepState(**state) for name, state in steps.items()}, secrets)

    def sealed(self) -> bytes:
        steps = {name: vars(state) for name, state in self.steps.items()}
        return keyring.encrypt([self.binding, steps, self.secrets])

    @cached_property
    def flow(self) -> Flow:
        return Flow.model_validate(self.binding)

    def named(self, *statuses: str) -> list[str]:
        return [name for name in self.flow.steps if self.status(name) in statuses]

    def status(self, name: str) -> str:
        return self.steps[name].status if name in self.steps else "not_run"

    def has_written(self, *statuses: str) -> bool:
        return any(self.steps[name].writes for name in self.named(*statuses))

    def results(self) -> JsonObject:
        return {name: self.steps[name].data for name in self.named(*PASSED)}

    def calls(self, *statuses: str) -> dict[str, str]:
        """The call id of each step that has one of these statuses."""
        return {name: call_id for name in self.named(*statuses) if (call_id := self.steps[name].call_id)}

    def stopped_at(self) -> str | None:
        """The first step that went wrong."""
        return next((name for name, step in self.steps.items() if step.status not in (*PASSED, *OPEN)), None)

    def report(self) -> list[JsonObject]:
        return [
            {
                "step": name,
                "operation": step.call,
                "status": self.status(name),
                "call_id": self.steps[name].call_id if name in self.steps else None,
            }
            for name, step in self.flow.steps.items()
        ]

    def explain(self, failure: Failure) -> bool:
        """Add what was and was not done. Returns whether a write's outcome is still unknown."""
        done, unsettled = self.named("succeeded"), self.named(*UNSETTLED)
        undone = [name for name in self.flow.steps if name not in (*done, *unsettled)]
        parts = (("Done, and not undone", done), ("Not known", unsettled), ("Not done", undone))
        failure.message += "".join(f" {label}: {', '.join(names)}." for label, names in parts if names)
        failure.details["steps"] = self.report()
        return self.has_written(*UNSETTLED)


def as_told(outcome: Outcome) -> Outcome:
    """A parked flow is a queued job, but while a person must decide, its agent should not sit and wait."""
    if outcome.status == "queued" and f"waiting for {AWAITING_APPROVAL} " in (outcome.message or ""):
        outcome.status = "pending_approval"
    return outcome
