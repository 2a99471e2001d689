"""Paths under the root, each with one spelling, since rules judge them as text."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import accumulate

from connectors import DriverError, Forbidden, InvalidArguments, wildcards

TEMPORARY = ".agent-reach-"
"""How the name of a file that is still being written starts."""

_LONGEST = 1024
_UNUSABLE = re.compile(r"[\\\x00-\x1f\x7f\ud800-\udfff]")


def canonical(path: str) -> str:
    """Relative to the root, which is the empty path, with no empty or `.` segment."""
    if _UNUSABLE.search(path):
        raise InvalidArguments("A path has no backslash or control character; separate folders with /.")
    if len(path.encode()) > _LONGEST:
        raise InvalidArguments(f"A path has at most {_LONGEST} bytes.")
    segments = [segment for segment in path.split("/") if segment not in ("", ".")]
    if ".." in segments:
        raise Forbidden("A path cannot hold `..`. Write it from the root folder down.")
    return "/".join(segments)


def is_canonical(path: str) -> bool:
    try:
        return canonical(path) == path
    except DriverError:
        return False


def as_folder(path: str) -> str:
    """What the paths in a folder start with."""
    return f"{path}/" if path else ""


def folded(text: str) -> str:
    """Some file systems take another case, or another way to compose an accent, for the same name."""
    return unicodedata.normalize("NFC", text).casefold()


class Hidden:
    """The paths that no agent sees. A pattern that matches a folder covers all that is in it."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [folded(pattern.removeprefix("./").strip("/")) for pattern in patterns]

    def __contains__(self, path: str) -> bool:
        path = folded(path)
        if f"/{TEMPORARY}" in f"/{path}":
            return True
        ancestors = accumulate(path.split("/"), "{}/{}".format) if self._patterns and path else ()
        return any(wildcards.matches_any(self._patterns, ancestor) for ancestor in ancestors)
