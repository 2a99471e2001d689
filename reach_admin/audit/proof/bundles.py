"""The evidence file, and checking one with nothing but a public key. No Django, no database.

JSON Lines: a header with a checkpoint; each entry with its inclusion proof; and a signed note of the digest
of those lines, so that none can be left out unseen.
"""

import codecs
import gzip
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import orjson

from connectors import JsonObject, jsontext
from reach_admin.audit.proof import merkle, notes
from reach_admin.errors import Invalid

FORMAT = "agent-reach evidence 1"
LONGEST_LINE = 64 * 2**20


@dataclass(frozen=True)
class Proven:
    position: int
    facts: str
    body: str | None
    proof: Sequence[bytes]

    def flaw(self, head: notes.Checkpoint) -> str | None:
        leaf = merkle.leaf_hash(self.facts.encode())
        if not merkle.is_included(leaf, self.position, head.size, self.proof, head.root):
            return "is not in the signed tree"
        if (
            self.body is not None
            and sha256(self.body.encode()).hexdigest() != orjson.loads(self.facts)["body"]
        ):
            return "has a body that is not the one recorded"
        return None

    def shown(self) -> JsonObject:
        body = self.body and {k: v for k, v in jsontext.loads(self.body.encode()).items() if k != "salt"}
        return {"position": self.position, **jsontext.loads(self.facts.encode()), "body": body}


def write(
    about: JsonObject, checkpoint: str, entries: Iterable[Proven], signers: Sequence[notes.Signer]
) -> Iterator[bytes]:
    header = orjson.dumps({"format": FORMAT, "about": about, "checkpoint": checkpoint}) + b"\n"
    digest = sha256(header)
    yield header
    for entry in entries:
        line = (
            orjson.dumps({**vars(entry), "proof": [b64encode(one).decode() for one in entry.proof]}) + b"\n"
        )
        digest.update(line)
        yield line
    yield orjson.dumps({"signed": notes.sign(_closing(digest.hexdigest()), signers)}) + b"\n"


class Reader:
    """Nothing that it gives is to be believed until `entries` has run to its end without raising Invalid."""

    def __init__(self, path: Path, keys: Sequence[notes.PublicKey]) -> None:
        self._path, self._keys, self._line = path, keys, 1
        self.about: JsonObject = {}
        self.head = notes.Checkpoint("", 0, b"")

    def entries(self) -> Iterator[Proven]:
        digest, closed = sha256(), False
        try:
            for line in self._lines():
                document = orjson.loads(line)
                if closed:
                    raise Invalid("it comes after the closing signature")
                if not self.head.origin:
                    self._open(document)
                elif closed := "signed" in document:
                    if notes.signed_text(document["signed"], self._keys) != _closing(digest.hexdigest()):
                        raise Invalid("lines were changed, added or removed after it was signed")
                else:
                    yield self._entry(document)
                digest.update(line + b"\n")
        except Invalid as error:
            raise Invalid(f"Line {self._line} of {self._path.name}: {error}.") from None
        except ValueError, LookupError, TypeError, AttributeError, EOFError, zlib.error, gzip.BadGzipFile:
            raise Invalid(
                f"{self._path.name} is damaged near line {self._line}, or is not evidence."
            ) from None
        if not closed:
            raise Invalid(f"{self._path.name} was cut short: it has no closing signature.")

    def _open(self, header: JsonObject) -> None:
        if header.get("format") != FORMAT:
            raise Invalid("this is not an evidence file that this version can read")
        self.about, self.head = header["about"], notes.Checkpoint.verified(header["checkpoint"], self._keys)

    def _entry(self, document: JsonObject) -> Proven:
        entry = Proven(**{**document, "proof": [b64decode(one, validate=True) for one in document["proof"]]})
        if flaw := entry.flaw(self.head):
            raise Invalid(f"the entry {flaw}")
        return entry

    def _lines(self) -> Iterator[bytes]:
        with gzip.open(self._path) if self._path.suffix == ".gz" else self._path.open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), b""), 1):
                self._line = number
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield line


def _closing(digest: str) -> str:
    # Two lines, so that it can never pass for a checkpoint, which has three.
    return f"{FORMAT}\nsha256 {digest}\n"
