"""One call on its way through the pipeline. Each stage fills in more of it."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from ipaddress import IPv4Address, IPv6Address
from typing import TYPE_CHECKING, Any

from connectors import Json, JsonObject, Request, Result
from reach_admin.access.callers import Caller
from reach_admin.access.decision import Verdict
from reach_admin.access.models import Key
from reach_admin.access.rules import Question
from reach_admin.audit.ids import new_call_id
from reach_admin.gateway.ask import Ask
from reach_admin.gateway.snapshot import Snapshot
from reach_admin.gateway.upstreams import Upstream
from reach_admin.jobs.models import Job
from reach_admin.jobs.outcomes import Failure
from reach_admin.registry.catalog import Tool

if TYPE_CHECKING:
    from reach_admin.gateway.runtime import Runtime
    from reach_admin.gateway.stages.permits import Permit


@dataclass(slots=True, frozen=True)
class Origin:
    """Who is asking: the holder of a key, an agent named by a job or a person, or a connector's admin."""

    via: str
    key_digest: str | None = None
    agent: str | None = None
    key_prefix: str | None = None
    started_by: str | None = None
    """The person who started it from the console or the admin API."""
    address: IPv4Address | IPv6Address | None = None
    on_authority: bool = False
    """Made for an operation or a connector's admin, not judged by an agent's rules. It never writes."""


@dataclass(slots=True, eq=False)
class Call:
    runtime: Runtime
    origin: Origin
    ask: Ask
    idempotency_key: str | None = None
    id: str = field(default_factory=new_call_id)
    trace_id: str = ""
    caller_span: str | None = None
    parent_id: str | None = None
    purpose: str | None = None
    """Why the gateway made it: preview, precheck, choices, reconcile, fallback, shadow, probe, replay."""
    refusal: Failure | None = None
    """Why the request could not be read. It is raised once the caller is known."""
    inherited_secrets: list[Json] = field(default_factory=list)
    """Its parent's sensitive values, which it may carry under other names."""
    inherited_paths: list[str] = field(default_factory=list)
    """The sensitive fields of its parent's operation, or of the fallback that answered it."""

    job: Job | None = None
    """The row as it was when a worker took it."""
    lease: str | None = None
    """Set while this call holds its job's lease."""
    in_doubt: bool = False
    """Whether its write may have been applied."""

    snapshot: Snapshot = field(init=False)
    caller: Caller | None = None
    key: Key | None = None
    tool: Tool = field(init=False)
    upstream: Upstream = field(init=False)
    resolved: bool = False
    request: Request | None = None
    resources: tuple[str, ...] = ()
    read_untrusted: bool = False
    verdict: Verdict | None = None
    permit: Permit | None = None
    result: Result | None = None
    """The upstream's, before shaping."""

    began: float = field(default_factory=time.perf_counter)
    stage: str = ""
    timings: dict[str, float] = field(default_factory=dict)
    actions: list[JsonObject] = field(default_factory=list)
    extra_facts: JsonObject = field(default_factory=dict)
    request_recorded: bool = False

    def __post_init__(self) -> None:
        self.trace_id = self.trace_id or self.id.replace("-", "")
        self.snapshot = self.runtime.watcher.snapshot

    @property
    def payload(self) -> JsonObject:
        return self.request.payload if self.request else self.ask.payload

    @property
    def elapsed_ms(self) -> float:
        return round((time.perf_counter() - self.began) * 1000, 2)

    @property
    def is_agents_own(self) -> bool:
        """Asked for by the caller, directly or as a flow's step, and not made by the gateway."""
        return self.purpose in (None, "step")

    @property
    def is_write(self) -> bool:
        return self.tool.effect == "write"

    @property
    def is_dry_run(self) -> bool:
        modes = (self.tool.listing.spec.mode, self.caller.spec.mode if self.caller else "live")
        return self.ask.dry_run or self.origin.on_authority or "dry_run" in modes

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace_id}-{self.id.replace('-', '')[16:]}-01"

    def note(self, action: str, **details: Any) -> None:
        """Something that the gateway did, for the call's trace."""
        self.actions.append({"action": action, "at": self.elapsed_ms, **details})

    def release_permit(self) -> None:
        if self.permit:
            self.permit.release()
            self.permit = None

    def question(self, caller: Caller) -> Question:
        return Question(
            caller.name,
            caller.team,
            self.tool,
            self.payload,
            self.resources,
            datetime.now(UTC),
            self.origin.address,
            self.ask.on_behalf_of,
            self.ask.session_id,
            self.read_untrusted,
            self.key.scope if self.key else None,
        )
