"""Sessions: private to their agent, shared by every process, and forgotten when idle."""

import re
from typing import NamedTuple

from connectors import Json, JsonObject, jsontext
from reach_admin import keyring, tokens
from reach_admin.access.callers import Caller
from reach_admin.database import BatchedFunction, Link
from reach_admin.gateway import untrusted
from reach_admin.jobs.outcomes import Failure
from reach_admin.registry.installation import Sessions as SessionPolicy

REFERENCE = "$session"
LARGEST_VALUE = 2**20
MOST_REFERENCES = 50
_INDEX = re.compile("[0-9]{1,9}")
_LIVE = "SELECT name FROM reach_session WHERE name = %s AND expires_at > now()"
_VALUES = f"SELECT name, sealed FROM reach_session_value WHERE session = ({_LIVE})"
_SAVE = f"""
    INSERT INTO reach_session_value (session, name, call_id, sealed)
    SELECT name, %s, %s, %s FROM ({_LIVE}) AS live
    ON CONFLICT (session, name) DO UPDATE SET call_id = excluded.call_id, sealed = excluded.sealed
    RETURNING name"""
_FORGET = "DELETE FROM reach_session_value WHERE session = %s AND name = %s"


def private_name(caller: Caller, chosen: str) -> str:
    """Distinct for each agent, even from an earlier agent that had the same name."""
    return tokens.digest(f"{caller.name} {caller.row.created_at.timestamp()} {chosen}")[:40]


class Saved(NamedTuple):
    value: Json
    secrets: list[Json]
    """Its sensitive values, which stay out of the ledger under whatever name they are used."""
    untrusted_for: float
    """Seconds for which using it marks the agent again, since a session can outlast the first mark."""


class Sessions:
    def __init__(self, volatile: Link, durable: Link) -> None:
        self._link = durable
        self._touch = BatchedFunction(volatile, "reach_touch_session")

    async def enter(
        self, caller: Caller, session_id: str, person: str | None, policy: SessionPolicy
    ) -> str | None:
        """Count a call. Returns the person for whom the session's calls are made."""
        wait, sealed = await self._touch(
            name=private_name(caller, session_id),
            agent=caller.name,
            person=person and keyring.encrypt(person).hex(),
            ttl=policy.ttl,
            per_minute=policy.per_minute,
        )
        if wait is not None:
            message = f"This session has made its {policy.per_minute} calls for the minute. Is it in a loop?"
            raise Failure("rate_limited", message, retry_after=wait, limit="session")
        kept: str | None = sealed and keyring.decrypt(bytes.fromhex(sealed))
        if person and person != kept:
            raise Failure("forbidden", "This session acts for someone else. Use a session for each person.")
        return kept

    async def values(self, caller: Caller, session_id: str, secrets: list[Json] | None = None) -> JsonObject:
        """What the session has saved. Its sensitive values are added to `secrets`."""
        rows = await self._link.fetch(_VALUES, [private_name(caller, session_id)])
        saved = {name: Saved(*keyring.decrypt(sealed)) for name, sealed in rows}
        await untrusted.mark(
            self._link, caller, max((one.untrusted_for for one in saved.values()), default=0)
        )
        if secrets is not None:
            secrets += [secret for one in saved.values() for secret in one.secrets]
        return {name: one.value for name, one in saved.items()}

    async def save(self, caller: Caller, session_id: str, name: str, saved: Saved, call_id: str) -> bool:
        """False if the session has ended, or the value is too large, in which case an older one goes too."""
        sealed, session = keyring.encrypt(list(saved)), private_name(caller, session_id)
        if len(sealed) > LARGEST_VALUE:
            await self._link.fetch(_FORGET, [session, name])
            return False
        return bool(await self._link.fetch(_SAVE, [name, call_id, sealed, session]))

    async def describe(self, caller: Caller, session_id: str) -> JsonObject | None:
        query = "SELECT sealed_person, expires_at FROM reach_session WHERE name = %s AND expires_at > now()"
        for person, expires_at in await self._link.fetch(query, [private_name(caller, session_id)]):
            return {
                "session_id": session_id,
                "on_behalf_of": person and keyring.decrypt(person),
                "expires_at": expires_at,
                "values": await self.values(caller, session_id),
            }
        return None

    async def release(self, caller: Caller, session_id: str) -> None:
        await self._link.fetch(
            "DELETE FROM reach_session WHERE name = %s", [private_name(caller, session_id)]
        )


def has_references(payload: JsonObject) -> bool:
    return b'{"$session":' in jsontext.dumps(payload)


def resolved(value: Json, saved: JsonObject) -> Json:
    """With each `{"$session": "order.items.0.sku"}` replaced. What is put in is not searched again."""
    if isinstance(value, list):
        return [resolved(item, saved) for item in value]
    if not isinstance(value, dict):
        return value
    if list(value) != [REFERENCE]:
        return {name: resolved(item, saved) for name, item in value.items()}
    try:
        return value_at(str(value[REFERENCE]), saved)
    except LookupError as missing:
        raise Failure("invalid_arguments", f"The session has {missing}") from None


def value_at(path: str, found: Json) -> Json:
    """By a dotted path of names and indexes. Raises LookupError, which says what is there instead."""
    for step in path.split("."):
        if isinstance(found, list) and _INDEX.fullmatch(step) and int(step) < len(found):
            found = found[int(step)]
        elif isinstance(found, dict) and step in found:
            found = found[step]
        else:
            names = ", ".join(list(found)[:30]) or "nothing" if isinstance(found, dict) else ""
            raise LookupError(f"no value at '{path[:200]}'.{names and f' What is there: {names}.'}")
    return found
