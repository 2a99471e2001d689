"""The `audit` section of the configuration file."""

from pathlib import PurePath
from typing import Self

from pydantic import Field, field_validator, model_validator

from connectors import Model
from connectors.webhooks import SigningSecret, WebAddress

_DAY = 86400


class Checkpoints(Model):
    every: float = Field(300, ge=60, le=30 * _DAY)
    """Seconds between deliveries, while the ledger grows."""
    file: str | None = None
    """The absolute path of a file that holds the latest one, out of reach of the database's admins."""
    webhook: WebAddress | None = None
    """An address that receives each one as a signed Standard Webhook."""
    secret: SigningSecret | None = None
    """The webhook's signing secret: 16 or more random bytes in base64."""

    @field_validator("file")
    @classmethod
    def _absolute(cls, file: str | None) -> str | None:
        if file is not None and not PurePath(file).is_absolute():
            raise ValueError("give the file's absolute path")
        return file

    @model_validator(mode="after")
    def _signed(self) -> Self:
        if (self.webhook is None) != (self.secret is None):
            raise ValueError("`webhook` and `secret` go together")
        return self


class AuditPolicy(Model):
    """How long the ledger keeps bodies, and where its checkpoints go."""

    keep_bodies: float | None = Field(None, le=100 * 365 * _DAY)
    """Seconds after which a call's arguments and results are erased: a day or more. For ever unless set."""
    verify_every: float = Field(_DAY, ge=60, le=365 * _DAY)
    """Seconds between verifications of the whole ledger."""
    checkpoints: Checkpoints = Checkpoints()
    """Where signed checkpoints are delivered. Only one kept outside shows that the ledger was cut short."""

    @field_validator("keep_bodies")
    @classmethod
    def _not_mistaken_for_days(cls, seconds: float | None) -> float | None:
        if seconds is not None and not seconds >= _DAY:
            raise ValueError(f"this is in seconds, and at least {_DAY} (a day); 90 days are {90 * _DAY}")
        return seconds
