"""Signed Standard Webhooks, sent through the egress guard."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import httpx
from standardwebhooks import Webhook

from connectors import DriverError, Host, Interrupted, JsonObject, Misconfigured, Rejected, jsontext
from connectors.http.replies import retry_after
from connectors.transport import guarded_transport, translate
from connectors.webhooks import signing_key

TIMEOUT = 10
AT_ONCE = 8
LONGEST_TURN = 20
"""Seconds after which no further request is started."""


@dataclass
class Sent:
    """Message ids. One that is in neither was not tried."""

    arrived: list[str] = field(default_factory=list)
    failed: dict[str, DriverError] = field(default_factory=dict)


def event(type: str, at: datetime, data: JsonObject) -> JsonObject:
    return {"type": type, "timestamp": at.isoformat(timespec="milliseconds"), "data": data}


def post_signed(url: str, secret: str, host: Host, message_id: str, document: JsonObject) -> None:
    for error in post_each(url, secret, host, [(message_id, document)]).failed.values():
        raise error


def post_each(url: str, secret: str, host: Host, messages: Sequence[tuple[str, JsonObject]]) -> Sent:
    """A few at a time, until one fails."""
    try:
        signer = Webhook(signing_key(secret))
    except ValueError as error:
        raise Misconfigured(f"The signing secret cannot be used: {error}.") from None
    return asyncio.run(_post_each(url, signer, host, messages))


async def _post_each(
    url: str, signer: Webhook, host: Host, messages: Sequence[tuple[str, JsonObject]]
) -> Sent:
    sent, waiting, clock = Sent(), iter(messages), asyncio.get_running_loop().time
    deadline = clock() + LONGEST_TURN

    async def keep_posting() -> None:
        for message_id, document in waiting:
            if sent.failed or clock() > deadline:
                return
            try:
                await _post(transport, url, signer, message_id, document)
                sent.arrived.append(message_id)
            except DriverError as error:
                sent.failed[message_id] = error

    async with guarded_transport(host) as transport:
        await asyncio.gather(*(keep_posting() for _ in range(AT_ONCE)))
    return sent


async def _post(
    transport: httpx.AsyncBaseTransport, url: str, signer: Webhook, message_id: str, document: JsonObject
) -> None:
    body, now = jsontext.dumps(document), datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "user-agent": "Agent-Reach",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signer.sign(message_id, now, body.decode()),
    }
    try:
        async with asyncio.timeout(TIMEOUT):
            response = await transport.handle_async_request(
                httpx.Request("POST", url, headers=headers, content=body)
            )
            await response.aclose()
    except DriverError:
        raise
    except TimeoutError:
        raise Interrupted(f"The receiver did not answer within {TIMEOUT} s.") from None
    except Exception as error:
        raise translate(error) from None
    # A redirect is not followed: only the address that an admin gave may have the message.
    if not response.is_success:
        seconds = retry_after(response.headers.get("retry-after", ""))
        raise Rejected(f"The receiver answered HTTP {response.status_code}.", retry_after=seconds)
