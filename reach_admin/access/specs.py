"""Agents, roles and rules as an admin writes them."""

from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, IPvAnyNetwork, StringConstraints, model_validator

from connectors import Model
from connectors.base import Effect
from connectors.webhooks import SigningSecret, WebAddress
from reach_admin.registry.specs import Approval, Mode, Name, RateLimit

Action = Literal["allow", "deny", "hold"]
Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS: tuple[Day, ...] = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
Pattern = Annotated[str, StringConstraints(min_length=1, max_length=400)]
Clock = Annotated[str, StringConstraints(pattern=r"^(([01]\d|2[0-3]):[0-5]\d|24:00)$")]


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError("not a time zone, such as Asia/Shanghai") from None
    return name


Zone = Annotated[str, AfterValidator(_known_zone)]


class Window(Model):
    days: list[Day] = Field(default_factory=lambda: list(DAYS), min_length=1)
    """The days on which it opens."""
    start: Clock = "00:00"
    """When it opens."""
    end: Clock = "24:00"
    """When it closes. An end before the start is on the next day."""
    timezone: Zone = "UTC"
    """The time zone of these times."""

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if self.start == self.end:
            raise ValueError("`start` and `end` must differ")
        return self


class Budget(Model):
    limit: float = Field(ge=0, allow_inf_nan=False)
    """The most for one agent in one day."""
    sum: str | None = None
    """The argument to add up. Calls are counted unless it is set."""
    over: Literal["hold", "deny"] = "hold"
    """What happens to a call that would pass the limit."""
    timezone: Zone = "UTC"
    """The time zone in which a day begins."""


class RuleSpec(Model):
    allow: Pattern | None = None
    """`connector.operation`, where `*` matches anything."""
    deny: Pattern | None = None
    """Likewise. A matching deny always wins."""
    hold: Pattern | None = None
    """Likewise. An allowed call that matches waits for approval."""
    effect: Effect | None = None
    """Only reads, or only writes."""
    tags: list[str] | None = Field(None, min_length=1)
    """Only operations with one of these tags."""
    resources: list[Pattern] | None = Field(None, min_length=1)
    """An allow must cover all that the call touches; for a deny or hold, one is enough."""
    when: str | None = Field(None, min_length=1)
    """A CEL condition."""
    window: Window | None = None
    """Only at these times."""
    networks: list[IPvAnyNetwork] | None = Field(None, min_length=1)
    """Only from these addresses."""
    approval: Approval | None = None
    """Who decides, for a hold or for an allow whose budget holds calls."""
    budget: Budget | None = None
    """A daily limit on what an allow lets through."""

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        if [self.allow, self.deny, self.hold].count(None) != 2:
            raise ValueError("a rule has exactly one of `allow`, `deny` and `hold`")
        if self.budget and not self.allow:
            raise ValueError("`budget` belongs on an allow")
        if self.approval and not (self.hold or self.budget):
            raise ValueError("`approval` belongs on a hold, or on an allow with a budget")
        return self

    @property
    def action(self) -> Action:
        return "allow" if self.allow else "deny" if self.deny else "hold"

    @property
    def pattern(self) -> str:
        return self.allow or self.deny or self.hold or ""


class RoleSpec(Model):
    description: str = Field("", max_length=2000)
    """What it is for."""
    team: Name | None = None
    """The team that owns it. Without one, every team can use it and installation admins edit it."""
    rules: list[RuleSpec] = Field(default_factory=list)
    """Added to the rules of each agent that has the role."""


class Callback(Model):
    url: WebAddress
    """Receives a signed Standard Webhook when a call that waited has its outcome."""
    secret: SigningSecret
    """The signing secret."""


class AgentSpec(Model):
    description: str = Field("", max_length=2000)
    """What it is for."""
    owner: str = Field("", max_length=200)
    """Whom to ask about it."""
    team: Name | None = None
    """The team that owns it."""
    mode: Mode = "live"
    """In a dry run, reads are real and writes are simulated."""
    roles: list[Name] = Field(default_factory=list)
    """Roles whose rules it has too."""
    rules: list[RuleSpec] = Field(default_factory=list)
    """What it may do. Their order does not matter."""
    rate_limit: RateLimit | None = None
    """For all its keys together."""
    on_behalf_of: list[Pattern] = Field(default_factory=list)
    """The people that it may say it acts for, where `*` matches anything."""
    max_held: int = Field(1000, ge=1, le=10**9)
    """The most calls that it may have waiting for approval."""
    max_queued: int = Field(10_000, ge=1, le=10**9)
    """The most calls that it may have in the queue."""
    callback: Callback | None = None
    """Where it is told of outcomes."""
    mcp_tools: Literal["all", "search"] = "all"
    """With `search`, MCP lists only tools to search, describe and call, which suits large catalogues."""


class KeySpec(Model):
    label: str = Field("", max_length=200)
    """Where it is used."""
    expires_in: float | None = Field(None, gt=0, le=100 * 365 * 86400)
    """Seconds until it expires. It does not unless set."""
    scope: list[Pattern] | None = Field(None, min_length=1)
    """Narrows it to these operations, where `*` matches anything."""
    rate_limit: RateLimit | None = None
    """For this key alone."""
