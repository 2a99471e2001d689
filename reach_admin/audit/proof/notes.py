"""Signed notes and checkpoints, as c2sp.org/signed-note and c2sp.org/tlog-checkpoint define them."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from reach_admin.errors import Invalid

MOST_SIGNATURES = 100
_ED25519 = b"\1"
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_SIGNATURE = re.compile(rf"— ([^\s+]+) ({_BASE64})")
_PUBLIC_KEY = re.compile(r"([^\s+]+)\+([0-9a-f]{8})\+([A-Za-z0-9+/]{44})")
_CHECKPOINT = re.compile(r"([^\n]+)\n(0|[1-9][0-9]{0,18})\n([A-Za-z0-9+/]{43}=)\n(?:[^\n]+\n)*")


@dataclass(frozen=True)
class PublicKey:
    name: str
    raw: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        if (found := _PUBLIC_KEY.fullmatch(text)) and (typed := b64decode(found[3]))[:1] == _ED25519:
            key = cls(found[1], typed[1:])
            if key.id.hex() == found[2]:
                return key
        raise Invalid("That is not a public key as `agent-reach audit public-key` prints it.")

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.raw).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64encode(_ED25519 + self.raw).decode()}"


class Signer:
    def __init__(self, name: str, seed: bytes) -> None:
        self._private = Ed25519PrivateKey.from_private_bytes(seed)
        self.public = PublicKey(name, self._private.public_key().public_bytes_raw())

    def signature_line(self, text: str) -> str:
        signature = self.public.id + self._private.sign(text.encode())
        return f"— {self.public.name} {b64encode(signature).decode()}\n"


def sign(text: str, signers: Sequence[Signer]) -> str:
    return text + "\n" + "".join(signer.signature_line(text) for signer in signers[:MOST_SIGNATURES])


def signed_text(note: str, keys: Iterable[PublicKey]) -> str:
    """The note's text, if one of the keys signed it and no signature that names one of them is wrong."""
    text, signatures = _parts(note)
    known = {(key.name, key.id): key for key in keys}
    checked = [(known[name, one[:4]], one[4:]) for name, one in signatures if (name, one[:4]) in known]
    if not checked:
        raise Invalid("it is not signed by this log's key")
    for key, signature in checked:
        try:
            Ed25519PublicKey.from_public_bytes(key.raw).verify(signature, text.encode())
        except InvalidSignature:
            raise Invalid("its signature does not match its text") from None
    return text


def _parts(note: str) -> tuple[str, list[tuple[str, bytes]]]:
    text, _, block = note.rpartition("\n\n")
    *lines, rest = block.split("\n")
    found = [match for line in lines[:MOST_SIGNATURES] if (match := _SIGNATURE.fullmatch(line))]
    if not text or rest or not lines or len(found) < len(lines) or re.search(r"[\0-\t\v-\x1f]", note):
        raise Invalid("it is not a signed note")
    return text + "\n", [(match[1], b64decode(match[2])) for match in found]


@dataclass(frozen=True)
class Checkpoint:
    origin: str
    size: int
    root: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _CHECKPOINT.fullmatch(text)
        if not found:
            raise Invalid("it is not a checkpoint")
        return cls(found[1], int(found[2]), b64decode(found[3]))

    @classmethod
    def verified(cls, note: str, keys: Iterable[PublicKey]) -> Self:
        return cls.parse(signed_text(note, keys))

    def text(self) -> str:
        return f"{self.origin}\n{self.size}\n{b64encode(self.root).decode()}\n"
