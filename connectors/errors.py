"""What a driver raises. Each class says whether the request may have been applied."""

from typing import Any, ClassVar


class DriverError(Exception):
    """The message and details reach the agent, so word them for a model that must correct its call."""

    type: ClassVar[str] = "upstream_error"
    may_have_applied: ClassVar[bool] = False
    transient: ClassVar[bool] = False
    """Whether the same request could succeed later."""

    def __init__(self, message: str, *, retry_after: float | None = None, **details: Any) -> None:
        super().__init__(message)
        self.message = message
        self.retry_after = retry_after
        self.details = details


class InvalidArguments(DriverError):
    """The arguments cannot be turned into a request. Nothing was sent."""

    type = "invalid_arguments"


class Forbidden(DriverError):
    """The connector's own limits (paths, tables, addresses) refuse the request. Nothing was sent."""

    type = "forbidden_target"


class Misconfigured(DriverError):
    """An admin must fix the connector: a secret is missing, an extra is not installed. Nothing was sent."""

    type = "connector_misconfigured"


class CredentialRefused(Misconfigured):
    """The upstream, or its token service, would not let the connector sign in."""


class Unreachable(DriverError):
    """No connection could be made, or the upstream undid the request. It was certainly not applied."""

    type = "upstream_unreachable"
    transient = True


class Throttled(DriverError):
    """The upstream asked us to slow down, and did not apply the request."""

    type = "upstream_throttled"
    transient = True


class Rejected(DriverError):
    """The upstream understood the request and refused it, as with an HTTP 4xx."""

    type = "upstream_rejected"


class Interrupted(DriverError):
    """The request went out and no clear answer came back: a timeout, a reset, an HTTP 5xx."""

    type = "upstream_error"
    may_have_applied = True
    transient = True


class BadReply(DriverError):
    """The reply cannot be used, and asking again would not help: it is too large, or undecodable."""

    type = "upstream_bad_reply"
    may_have_applied = True


class TargetChanged(DriverError):
    """An approved write would touch something other than its preview showed, and was rolled back."""

    type = "target_changed"
