"""What an upstream's reply means: data for the agent, or an error that says whether it was applied."""

import base64
import codecs
import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime

from connectors import jsontext
from connectors.base import Result
from connectors.errors import BadReply, DriverError, Interrupted, Rejected, Throttled
from connectors.http.client import Reply
from connectors.jsontext import Json

Hidden = Callable[[], list[str]]

_MAX_EXPLANATION = 4000
_REDACTED = "[redacted]"
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""")
_JSON_START = re.compile(rb"\s*[\[{]")
# Servers that name the older Chinese character sets send characters from the newest.
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030"}


def result(reply: Reply, *, write: bool, hidden: Hidden) -> Result:
    if not 200 <= reply.status < 300:
        raise failure(reply, hidden)
    if reply.flaw is None:
        return Result(decode(reply, hidden))
    if write:
        # The status has said that the write was applied, and a failure would invite a second one.
        return Result(None, partial=True)
    kind = Interrupted if reply.broke else BadReply
    raise kind(f"The upstream's reply {reply.flaw}.", upstream_status=reply.status)


def failure(reply: Reply, hidden: Hidden) -> DriverError:
    status = reply.status
    kind: type[DriverError]
    if status == 429:
        kind, message = Throttled, "The upstream asked for fewer requests"
    elif status >= 500 or status == 408:
        kind, message = Interrupted, "The upstream failed"
    elif status >= 400:
        kind, message = Rejected, "The upstream refused the request"
    elif status in (304, 307, 308):
        kind, message = Rejected, "The upstream did not act on the request and pointed elsewhere"
    else:
        kind, message = BadReply, "The upstream answered with a redirect, which was not followed"
    return kind(
        f"{message} (HTTP {status}).",
        retry_after=retry_after(reply.header(b"retry-after")) if kind.transient else None,
        upstream_status=status,
        upstream_body=explanation(reply, hidden),
    )


def decode(reply: Reply, hidden: Hidden) -> Json:
    """JSON as its value, other text as a string, and anything else as base64."""
    body = reply.body
    if not body:
        return None
    content_type = reply.header(b"content-type").lower()
    with suppress(ValueError, LookupError):
        if (charset := _CHARSET.search(content_type)) and charset[1] != "utf-8":
            body = body.decode(_SUPERSETS.get(charset[1], charset[1])).encode()
        body = body.removeprefix(codecs.BOM_UTF8)
        if "json" in content_type or _JSON_START.match(body):
            with suppress(ValueError):
                return jsontext.loads(body)
        if b"\0" not in body:
            return body.decode()
    body = reply.body
    # Once these bytes are base64, the gateway can no longer find a credential in them.
    for text in _longest_first(hidden()):
        body = body.replace(text.encode(), _REDACTED.encode())
    return {"content_type": content_type or None, "base64": base64.b64encode(body).decode()}


def explanation(reply: Reply, hidden: Hidden) -> Json:
    """A failure's body. Credentials go before it is cut short, as half of one would not be recognised."""
    if reply.flaw:
        text = reply.body.decode(errors="replace").replace("\0", "")
        value: Json = text or None
    else:
        value = decode(reply, hidden)
    value = scrubbed(value, hidden())
    text = jsontext.as_text(value)
    return value if len(text) <= _MAX_EXPLANATION else text[:_MAX_EXPLANATION] + "…"


def scrubbed(value: Json, hidden: list[str]) -> Json:
    return _scrubbed(value, _longest_first(hidden), depth=32)


def _scrubbed(value: Json, secrets: list[str], depth: int) -> Json:
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, _REDACTED)
    elif depth == 0:
        return "…"
    elif isinstance(value, list):
        return [_scrubbed(item, secrets, depth - 1) for item in value]
    elif isinstance(value, dict):
        return {
            _scrubbed(key, secrets, 0): _scrubbed(item, secrets, depth - 1) for key, item in value.items()
        }
    return value


def _longest_first(texts: list[str]) -> list[str]:
    # Anything shorter is no secret, and removing it would garble ordinary words.
    return sorted((text for text in texts if len(text) >= 4), key=len, reverse=True)


def retry_after(header: str) -> float | None:
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
        except ValueError, OverflowError:
            return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
