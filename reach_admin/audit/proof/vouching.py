"""What only a holder of the secret key can say of an entry: that we wrote it, and where we sealed it."""

import hmac
import re
import struct
from hashlib import blake2b

import orjson

from connectors import JsonObject
from reach_admin import keyring

_PLACE = struct.Struct(">qq")


class Voucher:
    """Keyed once and copied for each entry, which halves the cost."""

    def __init__(self) -> None:
        keys = keyring.keys(fresh=True)
        self.key_ids = " ".join(sorted(keys))
        self._macs = {name: hmac.new(key.mac_key, digestmod="sha256") for name, key in keys.items()}
        self._ties = {name: blake2b(key=key.derive("leaf"), digest_size=14) for name, key in keys.items()}

    def authentic(self, facts: bytes, mac: bytes) -> JsonObject | None:
        """The facts, if one of our keys made this MAC of them."""
        try:
            parsed: JsonObject = orjson.loads(facts)
            expected = self._macs[parsed["key"]].copy()
        except ValueError, KeyError, TypeError:
            return None
        expected.update(facts)
        return parsed if hmac.compare_digest(expected.digest(), mac) else None

    def tie(self, key_id: str, position: int, entry_id: int, leaf: bytes) -> bytes:
        tie = self._ties[key_id].copy()
        tie.update(_PLACE.pack(position, entry_id) + leaf)
        return tie.digest()

    def objection(self, facts: bytes) -> str:
        """Why an entry is not authentic."""
        named = re.search(rb'"key":"([0-9a-f]{8})"', facts)
        if named and (key_id := named[1].decode()) not in self._macs:
            return f"was forged, or written with the secret key {key_id}, which is missing"
        return "was changed or forged: its facts do not match their MAC"
