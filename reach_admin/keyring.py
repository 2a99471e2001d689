"""The installation's keys, all derived from secrets that are kept outside the database."""

import hmac
import os
import secrets
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

from connectors import jsontext
from connectors.jsontext import Json
from reach_admin import home
from reach_admin.errors import Unavailable

SHORTEST_SECRET = 32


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


@cache
def keys() -> dict[str, Key]:
    """Every key by its id. The first is current; the others open and verify what they once wrote."""
    texts = (os.environ.get("REACH_SECRET_KEY") or _stored_secrets()).split()
    if not texts or min(map(len, texts)) < SHORTEST_SECRET:
        raise Unavailable(f"A secret key needs at least {SHORTEST_SECRET} characters, without spaces.")
    return {key.id: key for key in map(Key, texts)}


def current() -> Key:
    return next(iter(keys().values()))


def encrypt(value: Json) -> bytes:
    key, nonce = current(), os.urandom(12)
    return bytes.fromhex(key.id) + nonce + key.cipher.encrypt(nonce, jsontext.dumps(value), None)


def decrypt(sealed: bytes | memoryview) -> Json:
    sealed = bytes(sealed)
    key = keys().get(sealed[:4].hex())
    if key is None:
        raise Unavailable(f"This was encrypted with the secret key {sealed[:4].hex()}, which is missing.")
    return jsontext.loads(key.cipher.decrypt(sealed[4:16], sealed[16:], None))


def _stored_secrets() -> str:
    path = secret_file()
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_urlsafe(48) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            # Linking fails if another process got there first, where renaming would replace its key.
            try:
                os.link(draft.name, path)
            except FileExistsError:
                return path.read_text()
    return path.read_text()
