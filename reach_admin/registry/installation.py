"""The settings that cover the whole installation, as an admin writes them."""

from typing import Literal, Self

from pydantic import Field, IPvAnyNetwork, model_validator

from connectors import Model, Secret
from connectors.webhooks import SigningSecret, WebAddress
from reach_admin.audit.policy import AuditPolicy
from reach_admin.registry.specs import DAY, Name, Resilience, Route

Topic = Literal["approvals", "attention", "health", "audit"]


class Defaults(Model):
    resilience: Resilience = Resilience()
    """For every connector."""
    route: Route = "direct"
    """`queue` makes every call a job; `auto` does so while the upstream is slow."""
    route_threshold: float = Field(0.05, gt=0)
    """The recent latency, in seconds, above which `auto` queues."""


class Sessions(Model):
    ttl: float = Field(3600, gt=0, le=90 * DAY)
    """Seconds without a call after which a session is forgotten."""
    per_minute: int = Field(200, ge=1, le=10**9)
    """The most calls that one session may make in a minute."""


class HealthChecks(Model):
    probes: bool = True
    """Probe connectors that have no traffic. Live calls are judged either way."""
    probe_every: float = Field(60, ge=10, le=DAY)
    """Seconds without a call after which a connector is probed, and between probes."""


class SignIn(Model):
    require_second_factor: bool = False
    """Whoever signs in with a password must add an authenticator app or a passkey before anything else."""


class Channel(Model):
    url: Secret | None = None
    """An Apprise URL: email, Slack, Feishu, DingTalk and many others."""
    webhook: WebAddress | None = None
    """An address that receives signed Standard Webhooks."""
    secret: SigningSecret | None = None
    """The webhook's signing secret: 16 or more random bytes in base64, with or without `whsec_`."""
    team: Name | None = None
    """Only what concerns this team. Everything unless set."""
    topics: list[Topic] = ["approvals", "attention", "health", "audit"]
    """Held calls; unknown writes and dead letters; connectors' health; failed verifications."""

    @model_validator(mode="after")
    def _one_destination(self) -> Self:
        if (self.url is None) == (self.webhook is None):
            raise ValueError("give either `url` or `webhook`")
        if (self.webhook is None) != (self.secret is None):
            raise ValueError("`webhook` and `secret` go together")
        return self


class InstallationSpec(Model):
    defaults: Defaults = Defaults()
    """For every connector."""
    sessions: Sessions = Sessions()
    """For every agent's sessions."""
    trusted_proxies: list[IPvAnyNetwork] = Field(default_factory=list)
    """Proxies whose `X-Forwarded-For` is believed."""
    notifications: dict[Name, Channel] = Field(default_factory=dict)
    """Where people are told of held calls and alerts."""
    health: HealthChecks = HealthChecks()
    """How connectors are watched."""
    audit: AuditPolicy = AuditPolicy()
    """Retention and checkpoints."""
    sign_in: SignIn = SignIn()
    """How people sign in to the console."""
