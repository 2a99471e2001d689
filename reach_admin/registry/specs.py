"""Connectors and operations as an admin writes them, in the file, the console or the admin API."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from connectors import JsonObject, Model
from connectors.base import Effect

DAY = 86400
# Bounding a Unicode class inside the pattern would compile it to several MiB.
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w-]*$", max_length=64)]
OperationName = Annotated[str, StringConstraints(pattern=r"^[\w-][\w.-]*$", max_length=128)]
Mode = Literal["live", "dry_run", "paused"]
Route = Literal["direct", "queue", "auto"]


def _checked_path(path: str) -> str:
    # Written in another notation it would match nothing, and the field would be left in the open.
    if re.search(r"\[[\d*]*\]|^\$\.|^\s|\s$", path) or "" in path.split("."):
        raise ValueError("write names joined by dots, such as `orders.phone`; a list needs no brackets")
    return path


FieldPath = Annotated[str, AfterValidator(_checked_path)]


class Resilience(Model):
    timeout: float = Field(8, gt=0, le=600)
    """Seconds that one attempt may take."""
    retries: int = Field(2, ge=0, le=10)
    """Further attempts while the caller waits, for reads and provably safe writes."""
    backoff: float = Field(0.5, ge=0, le=600)
    """Seconds before the first retry. Later ones wait longer."""
    attempts: int = Field(5, ge=1, le=50)
    """Attempts that a queued or approved call gets before it becomes a dead letter."""
    breaker_failures: int = Field(5, ge=1)
    """Failed calls in a row that open the breaker."""
    breaker_cooldown: float = Field(30, gt=0, le=DAY)
    """Seconds until an open breaker lets one trial call through."""
    concurrency: int = Field(500, ge=1, le=100_000)
    """The most calls in flight at once, across all processes."""

    def overridden_by(self, other: Self) -> Self:
        return self.model_copy(update=other.model_dump(exclude_unset=True))


class RateLimit(Model):
    rps: float = Field(gt=0, le=1e9)
    """Calls a second, across all processes."""
    burst: int | None = Field(None, ge=1, le=10**9)
    """Calls that may come at once. One second's worth unless set."""


class Approval(Model):
    quorum: int = Field(1, ge=1, le=20)
    """How many different people must approve."""
    expires: float = Field(DAY, gt=0, le=90 * DAY)
    """Seconds after which the call expires if it has not run."""
    team: Name | None = None
    """Only approvers who belong to this team may decide."""
    self: bool = False
    """The person for whom the call is made confirms it, in place of an approver."""

    @model_validator(mode="after")
    def _one_person_is_no_quorum(self) -> Self:
        if self.self and (self.quorum > 1 or self.team):
            raise ValueError("`self` asks one person to confirm, so it takes no quorum or team")
        return self


class Read(Model):
    operation: OperationName
    """A read on the same connector."""
    payload: JsonObject = Field(default_factory=dict)
    """Its arguments. `{name}` stands for an argument of the call, and `{$call_id}` for the call's id."""


class Preview(Read):
    select: str | None = None
    """The part of the result (JMESPath) that must be unchanged at execution. All of it unless set."""


class Precheck(Read):
    when: str = "true"
    """A CEL condition on `result` and `payload` that must hold. The read itself must succeed."""
    message: str = ""
    """What the agent is told if it does not."""


class Choices(Read):
    select: str = "@"
    """The list of valid values within the result (JMESPath)."""


class Reconcile(Read):
    when: str = Field(min_length=1)
    """A CEL condition on `result`, `payload` and `call_id` that holds if the write was applied. An
    upstream's 404 counts as finding nothing."""
    settle: float = Field(ge=0, le=DAY)
    """Seconds after the write from which finding nothing proves that it was not applied."""


class Shaping(Model):
    select: str | None = None
    """The part of the result (JMESPath) that the agent is given."""
    mask: list[FieldPath] = Field(default_factory=list)
    """Dotted paths of fields that the agent sees masked."""
    max_tokens: int | None = Field(None, ge=50)
    """A size budget in estimated tokens. A longer result keeps its first items and can be paged."""


class OperationSpec(Model):
    description: str = Field("", max_length=20_000)
    """What it does and when to use it, written for a model."""
    effect: Effect = "write"
    """Whether it changes anything."""
    risk: Literal["low", "high"] | None = None
    """A high-risk call is always held. Writes are high and reads are low unless set."""
    binding: dict[str, Any] | None = None
    """How it maps onto the system, in the driver's own terms."""
    input: JsonObject = Field(default_factory=lambda: {"type": "object", "properties": {}})
    """A JSON Schema of its arguments."""
    output: JsonObject | None = None
    """A JSON Schema of its result, shown to agents."""
    resource: str | None = None
    """What it touches, such as `order:{order_id}`. Rules can name it, and writes to it take turns."""
    tags: list[str] = Field(default_factory=list)
    """Labels for rules and for grouping tools."""
    summary: str | None = None
    """The sentence that an approver reads, such as `Refund {amount} on order {order_id}`."""
    sensitive: list[FieldPath] = Field(default_factory=list)
    """Dotted paths in arguments and results that are kept out of the ledger."""
    save_as: Name | None = None
    """Keeps the result in the session under this name."""
    approval: Approval = Approval()
    """Who decides when a call is held."""
    preview: Preview | None = None
    """A read that shows approvers the target."""
    prechecks: list[Precheck] = Field(default_factory=list, max_length=10)
    """Reads and conditions that must hold first."""
    choices: dict[str, Choices] = Field(default_factory=dict, max_length=10)
    """For an argument, a read that lists its valid values."""
    idempotency_header: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9-]+$")] | None = None
    """A header by which the upstream deduplicates writes, which makes resending safe."""
    reconcile: Reconcile | None = None
    """A read that tells whether a write was applied."""
    resilience: Resilience = Resilience()
    """Overrides the connector's."""
    route: Route | None = None
    """Overrides the connector's."""
    fallback: str | None = None
    """Another connector's read, as `connector.operation`, to use when this read's upstream fails."""
    result: Shaping | None = None
    """How the result is cut down for the agent."""


class ConnectorSpec(Model):
    kind: str
    """The driver."""
    description: str = Field("", max_length=20_000)
    """What the system is."""
    team: Name | None = None
    """The team that owns it."""
    shared_with: list[Name] = Field(default_factory=list)
    """Other teams whose agents may be given access."""
    mode: Mode = "live"
    """In a dry run, reads are real and writes are simulated."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """The driver's own settings."""
    resilience: Resilience = Resilience()
    """Overrides the defaults."""
    rate_limit: RateLimit | None = None
    """The most calls that the upstream is sent."""
    route: Route | None = None
    """`queue` makes every call a job; `auto` does so while the upstream is slow."""
    route_threshold: float | None = Field(None, gt=0)
    """The recent latency, in seconds, above which `auto` queues."""
    fallback: Name | None = None
    """A connector whose reads of the same name stand in when this upstream fails."""
    shadow: Name | None = None
    """A connector that is sent a copy of each call, for comparison. A write's copy is only simulated."""
    probe: Read | None = None
    """A read that tests the connection and the credential."""
    untrusted: bool = False
    """Its content may hold instructions from strangers, so reading it marks the agent."""
    untrusted_for: float = Field(3600, gt=0, le=30 * DAY)
    """Seconds for which that mark lasts."""
    builtins: list[str] = Field(default_factory=list)
    """The driver's generic operations to offer."""
    operations: dict[OperationName, OperationSpec] = Field(default_factory=dict)
    """Declared operations. An entry named after a builtin adjusts that builtin."""
