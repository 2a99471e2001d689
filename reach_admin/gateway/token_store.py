"""A connector's upstream token in Postgres, renewed by one process at a time."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable

from django.db.models import Value
from django.db.models.functions import Left, StrIndex

from connectors import JsonObject, jsontext
from reach_admin import keyring, tokens
from reach_admin.database import Link
from reach_admin.gateway.models import UpstreamToken
from reach_admin.registry.catalog import Listing
from reach_admin.registry.models import Connector

LONGEST_RENEWAL = 30
_READ = "SELECT sealed FROM reach_upstream_token WHERE name = %s"
_CLAIM = """
    INSERT INTO reach_upstream_token AS token (name, renewing_until) VALUES (%s, now() + %s * interval '1 s')
    ON CONFLICT (name) DO UPDATE SET renewing_until = excluded.renewing_until
    WHERE token.renewing_until IS NULL OR token.renewing_until < now() RETURNING sealed"""
_RELEASE = (
    "UPDATE reach_upstream_token SET sealed = coalesce(%s, sealed), renewing_until = NULL WHERE name = %s"
)


class SharedTokens:
    def __init__(self, link: Link, listing: Listing) -> None:
        self._link = link
        # Of the credentials alone: a rotated refresh token must survive an edit to any other setting.
        credentials = jsontext.dumps(listing.row.unsealed()["settings"].get("auth"), sort_keys=True)
        salted = hmac.digest(listing.row.created_at.isoformat().encode(), credentials, "sha256").hex()
        self._name = f"{listing.name} {tokens.digest(salted + listing.row.address)}"
        self._turn = asyncio.Lock()
        self._renewal: asyncio.Task[JsonObject] | None = None

    async def get(
        self,
        usable: Callable[[JsonObject], bool],
        renew: Callable[[JsonObject | None], Awaitable[JsonObject]],
    ) -> JsonObject:
        async with self._turn:
            while True:
                stored = _opened(await self._link.fetch(_READ, [self._name]))
                if stored and usable(stored):
                    return stored
                if claimed := await self._link.fetch(_CLAIM, [self._name, LONGEST_RENEWAL]):
                    # A call that times out must not abandon a renewal: the old refresh token may be spent.
                    self._renewal = asyncio.create_task(self._renew(_opened(claimed), usable, renew))
                    return await asyncio.shield(self._renewal)
                await asyncio.sleep(0.02)

    async def _renew(
        self,
        stored: JsonObject | None,
        usable: Callable[[JsonObject], bool],
        renew: Callable[[JsonObject | None], Awaitable[JsonObject]],
    ) -> JsonObject:
        token = None
        try:
            async with asyncio.timeout(LONGEST_RENEWAL - 5):
                token = stored if stored and usable(stored) else await renew(stored)
            return token
        finally:
            await self._link.fetch(_RELEASE, [keyring.encrypt(token) if token else None, self._name])


def forget_removed() -> None:
    """A removed connector's refresh token would otherwise stay good, in the database and in every backup."""
    named = UpstreamToken.objects.alias(connector=Left("name", StrIndex("name", Value(" ")) - 1))
    named.exclude(connector__in=Connector.objects.values("name")).delete()


def _opened(rows: list[tuple[bytes | None, ...]]) -> JsonObject | None:
    return keyring.decrypt(rows[0][0]) if rows and rows[0][0] else None
