"""A short-lived bearer token: kept in the process, and renewed by one process for all."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable

from connectors.errors import DriverError, Unreachable
from connectors.host import TokenStore
from connectors.http.auth.base import Authenticator, as_it_travels
from connectors.http.client import Client, Message
from connectors.jsontext import Json, JsonObject, dumps

Issue = Callable[[JsonObject | None, Client], Awaitable[JsonObject]]
"""From the stored token, makes the next: `access_token`, `expires_in`, and anything else to keep."""

_RENEW_EARLY = 300
_PAUSE = 10
_GIVE_UP = 60
_REMEMBERED_TEXTS = 24


def fingerprint(*parts: Json) -> str:
    return hashlib.sha256(dumps(parts)).hexdigest()


class Renewing(Authenticator):
    def __init__(self, store: TokenStore, issue: Issue, source: str, hidden: list[str]) -> None:
        """`source` identifies the settings, so that a token issued under others is not used."""
        super().__init__(hidden)
        self._store, self._issue, self._source = store, issue, source
        self._secrets = hidden
        self._recent: list[str] = []
        self._header = self._refused = ""
        self._renew_at = self._expires_at = self._ignore_refusals_until = 0.0
        self._renewal: asyncio.Task[None] | None = None

    async def authorise(self, message: Message, client: Client, timeout: float) -> None:
        if time.time() >= self._renew_at:
            try:
                await self._join_renewal(client, timeout)
            except DriverError:
                if time.time() >= self._expires_at:
                    raise
                self._renew_at = min(time.time() + _PAUSE, self._expires_at)
        message.headers["Authorization"] = self._header

    def refused(self, message: Message, *, again: bool = False) -> bool:
        if again:
            # A new token did not help, so a caller in a loop must not use up the issuer's quota.
            self._ignore_refusals_until = time.time() + _PAUSE
        if message.headers["Authorization"] != self._header:
            return True
        if time.time() < self._ignore_refusals_until:
            return False
        self._refused, self._renew_at, self._expires_at = self._header, 0.0, 0.0
        return True

    async def close(self) -> None:
        if self._renewal:
            await asyncio.wait([self._renewal])

    async def _join_renewal(self, client: Client, timeout: float) -> None:
        # A task of its own: cancelled with its caller, it could lose a refresh token that works only once.
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew(client))
            self._renewal.add_done_callback(lambda task: task.cancelled() or task.exception())
        renewal = self._renewal
        # With the half that connecting may take, this still ends before the caller's own timeout.
        await asyncio.wait([renewal], timeout=timeout * 0.45)
        if not renewal.done():
            raise Unreachable("The upstream's token service is slow to answer, so nothing was sent.")
        renewal.result()

    async def _renew(self, client: Client) -> None:
        async def issue(old: JsonObject | None) -> JsonObject:
            started = time.time()
            self._remember(old or {})
            token = await self._issue(old, client)
            lifetime = token["expires_in"]
            renew_at = started + max(lifetime - _RENEW_EARLY, lifetime / 2)
            return token | {"source": self._source, "renew_at": renew_at, "expires_at": started + lifetime}

        try:
            async with asyncio.timeout(_GIVE_UP):
                token = await self._store.get(self._usable, issue)
        except DriverError:
            raise
        except Exception as error:
            raise Unreachable("The upstream's token could not be renewed, so nothing was sent.") from error
        self._remember(token)
        self._header, self._refused = f"Bearer {token['access_token']}", ""
        self._renew_at, self._expires_at = token["renew_at"], token["expires_at"]

    def _usable(self, token: JsonObject) -> bool:
        return (
            token.get("source") == self._source
            and time.time() < token["renew_at"]
            and f"Bearer {token['access_token']}" != self._refused
        )

    def _remember(self, token: JsonObject) -> None:
        """Earlier tokens stay hidden for a while, as calls that carry them may still be under way."""
        texts = [
            text
            for name in ("access_token", "refresh_token")
            for text in as_it_travels(token.get(name) or "")
        ]
        self._recent = list(dict.fromkeys(texts + self._recent))[:_REMEMBERED_TEXTS]
        self.hidden = self._secrets + self._recent
