"""Text to vectors, through an OpenAI-compatible endpoint."""

import asyncio

from multidict import CIMultiDict
from yarl import URL

from connectors.errors import (
    CredentialRefused,
    DriverError,
    Interrupted,
    Misconfigured,
    Rejected,
    Throttled,
    Unreachable,
)
from connectors.host import Host
from connectors.http.auth.base import header_text
from connectors.http.client import Client, Message, Reply
from connectors.http.replies import retry_after
from connectors.jsontext import dumps, loads
from connectors.secrets import Secret

_MAX_REPLY_BYTES = 32 * 1024 * 1024


class Embeddings:
    """Embedding changes nothing, so no failure here leaves a write in doubt."""

    def __init__(self, url: str, model: str, key: Secret | None, host: Host) -> None:
        self._url, self._model, self._key, self._host = URL(url), model, key, host
        self._client: Client | None = None

    async def embed(self, texts: list[str], timeout: float) -> list[list[float]]:
        headers = CIMultiDict({"Content-Type": "application/json"})
        if self._key:
            headers["Authorization"] = f"Bearer {header_text(self._key, self._host, 'Authorization')}"
        path = self._url.raw_path.rstrip("/").removesuffix("/embeddings") + "/embeddings"
        body = dumps({"model": self._model, "input": texts, "encoding_format": "float"})
        self._client = self._client or Client(self._host)
        try:
            async with asyncio.timeout(timeout):
                message = Message("POST", str(self._url.origin()), path, "", headers, body)
                reply = await self._client.send(message, timeout, _MAX_REPLY_BYTES)
        except Interrupted, Unreachable, TimeoutError:
            raise Unreachable("The embeddings endpoint did not answer. Nothing was changed.") from None
        if reply.status != 200 or reply.broke:
            raise _failure(reply)
        return _vectors(reply.body, len(texts))

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()


def _failure(reply: Reply) -> DriverError:
    if reply.status in (401, 403):
        return CredentialRefused("The embeddings endpoint refused the connector's key.")
    if reply.status == 429:
        wait = retry_after(reply.header(b"retry-after"))
        return Throttled("The embeddings endpoint is busy.", retry_after=wait)
    if reply.status >= 500 or reply.broke:
        return Unreachable(
            "The embeddings endpoint failed. Nothing was changed.", upstream_status=reply.status
        )
    explanation = reply.body.decode(errors="replace")[:1000]
    return Rejected(f"The embeddings endpoint refused the text: {explanation}", upstream_status=reply.status)


def _vectors(body: bytes, count: int) -> list[list[float]]:
    try:
        entries = loads(body)["data"]
        # The order of the entries is not promised; their indexes are.
        by_index = {entry.get("index", place): entry["embedding"] for place, entry in enumerate(entries)}
        if len(entries) == count and all(isinstance(vector, list) for vector in by_index.values()):
            return [[float(number) for number in by_index[index]] for index in range(count)]
    except ValueError, LookupError, TypeError, AttributeError:
        pass
    raise Misconfigured("The embeddings endpoint did not answer with one vector for each text.")
