"""The installation's keys, all derived from secrets that are kept outside the database."""

import fcntl
import hmac
import os
import secrets
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

from connectors import jsontext
from connectors.jsontext import Json
from reach_admin import home
from reach_admin.durable import write_durably
from reach_admin.errors import Unavailable

SHORTEST_SECRET = 32
NOTICED_WITHIN = 1
"""Seconds after which every process uses a key that was added to the file."""
_last_read: list[dict[str, Key]] = []


class Key:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        self.id = self.derive("id")[:4].hex()
        self.mac_key = self.derive("ledger mac")
        # GCM-SIV, because a busy gateway can pass the number of random nonces that plain GCM allows.
        self.cipher = AESGCMSIV(self.derive("encryption"))

    def derive(self, purpose: str) -> bytes:
        return hmac.digest(self._secret, purpose.encode(), "sha256")


def secret_file() -> Path:
    return home.folder() / "secret_key"


def keys(*, fresh: bool = False) -> dict[str, Key]:
    """Every key by its id. The first is current; the others open and verify what they once wrote."""
    if fresh:
        _keys_during.cache_clear()
    return _keys_during(time.monotonic() // NOTICED_WITHIN)


def is_from_environment() -> bool:
    return bool(os.environ.get("REACH_SECRET_KEY"))


def add_key() -> Key:
    """Puts a new secret first in the data folder's file. Running processes take it up by themselves."""
    path = secret_file().resolve()
    with secret_file().with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        write_durably(path, [_new_secret(), _stored_secrets().encode()], replace=True)
    return next(iter(keys(fresh=True).values()))


def current() -> Key:
    return next(iter(keys().values()))


def encrypt(value: Json) -> bytes:
    key, nonce = current(), os.urandom(12)
    return bytes.fromhex(key.id) + nonce + key.cipher.encrypt(nonce, jsontext.dumps(value), None)


def decrypt(sealed: bytes | memoryview) -> Json:
    sealed = bytes(sealed)
    key = keys().get(sealed[:4].hex()) or keys(fresh=True).get(sealed[:4].hex())
    if key is None:
        raise Unavailable(f"This was encrypted with the secret key {sealed[:4].hex()}, which is missing.")
    return jsontext.loads(key.cipher.decrypt(sealed[4:16], sealed[16:], None))


@lru_cache(maxsize=1)
def _keys_during(_period: float) -> dict[str, Key]:
    if not is_from_environment() and _last_read:
        # A running process only gains keys: a file that is gone, half edited or another's changes nothing.
        with suppress(OSError, ValueError, Unavailable):
            found = _parsed(secret_file().read_text("utf-8-sig"))
            if found.keys() >= _last_read[0].keys():
                _last_read[0] = found
    else:
        _last_read[:] = [_parsed(os.environ.get("REACH_SECRET_KEY") or _stored_secrets())]
    return _last_read[0]


@lru_cache(maxsize=1)
def _parsed(text: str) -> dict[str, Key]:
    texts = text.split()
    if not texts or min(map(len, texts)) < SHORTEST_SECRET:
        raise Unavailable(f"A secret key needs at least {SHORTEST_SECRET} characters, without spaces.")
    return {key.id: key for key in map(Key, texts)}


def _stored_secrets() -> str:
    path = secret_file()
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):  # Another process got there first.
            write_durably(path, [_new_secret()])
    return path.read_text("utf-8-sig")


def _new_secret() -> bytes:
    return f"{secrets.token_urlsafe(48)}\n".encode()
