"""What a search asks for. The admin API, the console and exports share these names."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self, get_args
from uuid import UUID

from django.utils.datastructures import MultiValueDict
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from reach_admin.errors import Invalid, Problem

Status = Literal[
    "succeeded",
    "simulated",
    "pending_approval",
    "queued",
    "running",
    "invalid",
    "denied",
    "rejected",
    "expired",
    "cancelled",
    "failed",
    "unknown",
    "dead",
]
STATUSES: tuple[str, ...] = get_args(Status)
_AGO = re.compile(r"([0-9]{1,4})([mhd])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_OFFSET_AFTER_A_SPACE = re.compile(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$")


def _spelt_out(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if ago := _AGO.fullmatch(value):
        return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
    # The plus sign of an offset arrives as a space unless the client escaped it.
    return _OFFSET_AFTER_A_SPACE.sub(r"\1+\2", value)


def _aware(value: Any, parse: ValidatorFunctionWrapHandler) -> datetime:
    try:
        moment: datetime = parse(_spelt_out(value))
    except ValidationError:
        raise ValueError("give a time ago such as 24h, or a date such as 2027-03-01") from None
    if not 1 < moment.year < 9999:
        raise ValueError("the year is out of range")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


_Ago = Annotated[str, Field(pattern=f"^{_AGO.pattern}$")]
Moment = Annotated[datetime, WrapValidator(_aware, datetime | _Ago)]
"""ISO 8601 (UTC unless it says otherwise), Unix seconds, or a time ago such as 15m, 24h or 7d."""
Text = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")]
_Listed = BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)


class Query(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """From a query string or a form, where a blank field asks for nothing. Raises Invalid."""
        values = {name: given[name] for name in cls.model_fields if name in given}
        if isinstance(given, MultiValueDict) and "status" in values:
            values["status"] = ",".join(filter(None, given.getlist("status")))
        values = {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}
        try:
            return cls.model_validate({name: value for name, value in values.items() if value != ""})
        except ValidationError as error:
            raise Invalid(
                *(Problem(one["loc"][:1], one["msg"].removeprefix("Value error, ")) for one in error.errors())
            ) from None

    def given(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


class Filters(Query):
    q: Text | None = None
    """Words that all occur in the redacted arguments, resources or reason; or a call or trace id."""
    agent: Text | None = None
    team: Text | None = None
    """The agent's team, or the connector's."""
    connection: Text | None = None
    operation: Text | None = None
    status: Annotated[tuple[Status, ...], _Listed] = ()
    """One, or several with commas between."""
    error: Text | None = None
    """An error's type."""
    resource: Text | None = None
    trace_id: UUID | None = None
    session_id: Text | None = None
    approver: Text | None = None
    """Someone who approved, edited or rejected the call."""
    on_behalf_of: Text | None = None
    since: Moment | None = None
    """ISO 8601, or a time ago such as 15m, 24h or 7d."""
    until: Moment | None = None
    """Not included."""
    purpose: Text | None = None
    """Why the gateway made the call, such as preview, shadow or replay."""
    internal: bool = False
    """Include the reads that the gateway makes by itself, such as previews and pre-checks."""
