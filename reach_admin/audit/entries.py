"""The ledger's entry format: facts, serialised once, and a body that they cover by a salted digest."""

import hashlib
import hmac
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import orjson

from connectors import jsontext
from connectors.jsontext import JsonObject
from reach_admin import keyring

FORMAT = 1
RECORD = "SELECT reach_record(%s::json)"


@dataclass(slots=True)
class Entry:
    event: str
    actor: str
    facts: JsonObject = field(default_factory=dict)
    """Kept for ever, so never arguments or other free text. docs/ledger.md lists the names."""
    body: JsonObject = field(default_factory=dict)
    """Already redacted. It can be erased."""
    exact: JsonObject | None = None
    """The parts of the body that redaction changed, as they were. Stored encrypted."""
    terms: Sequence[str] = ()
    """Added to the words by which the entry's call is found."""


def encode(entry: Entry, writer: str, number: int) -> JsonObject:
    """One element of the array that `RECORD` takes."""
    key = keyring.current()
    body = jsontext.dumps({"salt": os.urandom(16).hex(), **entry.body})
    facts = orjson.dumps(
        {
            "v": FORMAT,
            "key": key.id,
            "writer": writer,
            "n": number,
            "at": datetime.now(UTC),
            "event": entry.event,
            "actor": entry.actor,
            **{name: value for name, value in entry.facts.items() if value is not None},
            "body": hashlib.sha256(body).hexdigest(),
        }
    )
    return {
        "facts": facts.decode(),
        "mac": hmac.digest(key.mac_key, facts, "sha256").hex(),
        "body": body.decode(),
        "exact": keyring.encrypt(entry.exact).hex() if entry.exact else None,
        "terms": entry.terms,
    }
