"""Drivers: code for one kind of system each. This package knows nothing of Django."""

from connectors.base import Builtin, Context, Driver, Model, Operation, Probe, Request, Result, Settings
from connectors.errors import (
    BadReply,
    CredentialRefused,
    DriverError,
    Forbidden,
    Interrupted,
    InvalidArguments,
    Misconfigured,
    Rejected,
    TargetChanged,
    Throttled,
    Unreachable,
)
from connectors.host import Host, HostAccess
from connectors.jsontext import Json, JsonObject
from connectors.secrets import Secret, SecretMap, SecretUrl

__all__ = [
    "BadReply",
    "Builtin",
    "Context",
    "CredentialRefused",
    "Driver",
    "DriverError",
    "Forbidden",
    "Host",
    "HostAccess",
    "Interrupted",
    "InvalidArguments",
    "Json",
    "JsonObject",
    "Misconfigured",
    "Model",
    "Operation",
    "Probe",
    "Rejected",
    "Request",
    "Result",
    "Secret",
    "SecretMap",
    "SecretUrl",
    "Settings",
    "TargetChanged",
    "Throttled",
    "Unreachable",
]
