"""What a caller asks for, whichever way it came in."""

import math
import re
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from connectors import Json, JsonObject, jsonwalk
from reach_admin.jobs.outcomes import Failure

LARGEST_BODY = 2**20
DEEPEST = 64
LONGEST_WAIT = 60
_UNUSABLE = re.compile("[\0\ud800-\udfff]")
_TRACEPARENT = re.compile(r"00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}")

Label = Annotated[str, StringConstraints(min_length=1, max_length=255, pattern=r"^[^\x00-\x1f\x7f]*$")]


class Ask(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True, title="Call")

    connection: Label | None = None
    """The connector's name."""
    operation: Label | None = None
    """The operation's name."""
    tool: Label | None = None
    """A name from the tool list, in place of `connection` and `operation`."""
    payload: JsonObject = Field(default_factory=dict)
    """The arguments."""
    session_id: Label | None = None
    """Groups the calls of one task."""
    dry_run: bool = False
    """Simulate a write instead of sending it."""
    reason: str | None = Field(None, max_length=4000)
    """Why the agent makes this call. Approvers read it."""
    on_behalf_of: Label | None = None
    """The person for whom the call is made."""
    wait: float = Field(0, ge=0, le=LONGEST_WAIT)
    """Seconds to wait for a held or queued call."""


def parse(body: Json) -> Ask:
    if not isinstance(body, dict):
        raise Failure(
            "malformed", "The body must be a JSON object with `connection`, `operation` and `payload`."
        )
    # Models and clients often write null for what they mean to leave out.
    body = {name: value for name, value in body.items() if value is not None}
    try:
        ask = Ask.model_validate(body)
    except ValidationError as error:
        problems = [f"`{'.'.join(map(str, one['loc']))[:80]}`: {one['msg']}" for one in error.errors()[:5]]
        message = f"{'; '.join(problems)}. The fields are {', '.join(Ask.model_fields)}."
        raise Failure("malformed", _UNUSABLE.sub("?", message)) from None
    if bool(ask.tool) == bool(ask.connection or ask.operation) or bool(ask.connection) != bool(ask.operation):
        raise Failure("malformed", "Give either `connection` and `operation`, or `tool`.")
    check_values(body)
    return ask


def check_values(value: Json, room: int = DEEPEST) -> None:
    """Refuse what the rules, Postgres or the upstream would read otherwise than it is written."""
    names, leaves, depth = jsonwalk.parts(value)
    if depth > room:
        raise Failure("malformed", f"The body is nested past {DEEPEST} levels.")
    if _UNUSABLE.search("".join([*names, *[one for one in leaves if type(one) is str]])):
        raise Failure("invalid_arguments", "Text may not hold a NUL character or a lone surrogate.")
    if not all(map(math.isfinite, [one for one in leaves if type(one) is float])):
        raise Failure("invalid_arguments", "A number must be finite.")


def check_idempotency_key(key: str | None) -> str | None:
    if key is not None and not (0 < len(key) <= 255 and key.isprintable()):
        raise Failure("malformed", "An idempotency key is 1 to 255 printable characters.")
    return key


def trace_of(traceparent: str | None) -> tuple[str, str] | None:
    """The trace id and the caller's span id. The standard says to ignore a header that is not valid."""
    match = _TRACEPARENT.fullmatch(traceparent) if traceparent else None
    return (match[1], match[2]) if match else None
