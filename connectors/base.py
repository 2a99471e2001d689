"""The driver interface. A driver describes its system; the gateway owns rules, retries and records."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict

from connectors.errors import Misconfigured
from connectors.host import Host, HostAccess
from connectors.jsontext import Json, JsonObject
from connectors.secrets import secrets_in

Effect = Literal["read", "write"]


class Model(BaseModel):
    """Base of everything that an admin configures. Field docstrings become help text and the reference."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, hide_input_in_errors=True
    )


class Settings(Model):
    def address(self) -> str:
        """Everywhere that requests and credentials go, without secrets.

        Changing it voids approvals, and the secrets must be entered again.
        """
        return ""

    def host_access(self) -> list[HostAccess]:
        """The hosts, local paths and commands that these settings name. Secrets need not be listed."""
        return []


@dataclass(frozen=True)
class Builtin:
    """A generic operation that a driver offers, such as `http.get`."""

    description: str
    effect: Effect
    input: JsonObject
    risk: Literal["low", "high"] = "high"
    """Applies to writes only."""
    tags: tuple[str, ...] = ()
    summary: str | None = None
    tagged_when: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """Tags that only some calls carry: for each, an argument and its value in the canonical payload."""


@dataclass(frozen=True)
class Operation:
    name: str
    effect: Effect
    input: JsonObject
    binding: Any = None
    """An instance of the driver's `binding_model`; None for a builtin."""


@dataclass(slots=True)
class Request:
    """One call in the canonical form that rules judge and approvers see."""

    operation: Operation
    payload: JsonObject
    resources: tuple[str, ...] = ()
    """Every table, path or key that a generic operation touches, such as `table:orders`."""
    plan: Any = None
    """Whatever `prepare` worked out for `execute`."""


@dataclass(slots=True)
class Context:
    call_id: str
    agent: str
    timeout: float
    """The gateway cancels the call after this many seconds, and then a write counts as `unknown`. Give up
    on connecting sooner, with Unreachable."""
    traceparent: str = ""
    on_behalf_of: str | None = None
    idempotency_header: str | None = None
    """A header in which the upstream takes a deduplication key. Send the call id in it."""
    approved_preview: Json = None
    """What `preview` returned for the approver, for a driver that can check it atomically."""

    def headers(self) -> dict[str, str]:
        """What tells an upstream whose call this is, in lower case and in ASCII."""
        headers = {"x-reach-call-id": self.call_id, "x-reach-agent": quote(self.agent)}
        if self.on_behalf_of:
            headers["x-reach-on-behalf-of"] = quote(self.on_behalf_of, "@")
        if self.traceparent:
            headers["traceparent"] = self.traceparent
        if self.idempotency_header:
            headers[self.idempotency_header.lower()] = self.call_id
        return headers


@dataclass(slots=True)
class Result:
    data: Json
    partial: bool = False
    """Whether a limit cut the data short."""


@dataclass(frozen=True)
class Probe:
    detail: str
    credential: Literal["accepted", "refused", "untested"] = "untested"
    warnings: tuple[str, ...] = field(default=())


class Driver[SettingsT: Settings](ABC):
    """One instance serves one connector in one process, on one event loop, for many calls at once.

    Building it does no I/O. Failures are DriverErrors; any other exception counts as Interrupted.
    """

    title: ClassVar[str]
    settings_model: ClassVar[type[Settings]]
    binding_model: ClassVar[type[Model] | None] = None
    """How a declared operation maps onto the system; None if the driver has only builtins."""
    builtins: ClassVar[Mapping[str, Builtin]] = {}

    def __init__(self, settings: SettingsT, operations: Mapping[str, Operation], host: Host) -> None:
        self.settings = settings
        self.operations = operations
        self.host = host

    def check(self, operation: Operation) -> None:
        """Raise ValueError if a declared operation cannot work. Runs when an admin saves it."""

    def prepare(self, operation: Operation, payload: JsonObject) -> Request:
        """Turn schema-valid arguments into a request without I/O, or raise InvalidArguments or Forbidden.

        Preparing a request's own payload again gives the same request.
        """
        return Request(operation, payload)

    def describe(self, request: Request) -> Json:
        """What `execute` would send, without credentials. A dry run returns this."""
        return {"operation": request.operation.name, "arguments": request.payload}

    async def connect(self) -> None:
        """Set up pools. Runs before the first use, and again after it has failed."""

    @abstractmethod
    async def execute(self, request: Request, context: Context) -> Result:
        """Send the request. A write is sent at most once: never retry it, nor let a library do so."""

    async def preview(self, request: Request, context: Context) -> Json:
        """What a write would change, found without changing anything; None if the driver cannot tell.

        It stays equal while the target does. The console draws `{"columns", "before", "after", "count"}`
        as tables and `{"diff"}` as a unified diff.
        """
        return None

    @abstractmethod
    async def probe(self) -> Probe:
        """A real handshake that changes nothing."""

    async def discover(self) -> dict[str, JsonObject]:
        """The operations that the upstream lists, written as in the configuration file."""
        raise Misconfigured("This kind of connector cannot list its upstream's operations.")

    def hidden_texts(self) -> list[str]:
        """Credentials as they travel, so that the gateway can remove any that an upstream echoes."""
        return [text for secret in secrets_in(self.settings) for text in secret.hidden_texts(self.host)]

    def pool(self) -> tuple[int, int] | None:
        """Connections in use and the most allowed, if the driver keeps a pool."""
        return None

    async def close(self) -> None:
        """Release what `connect` made. Safe to call at any time."""
