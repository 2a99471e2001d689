"""Names that every model's tool format accepts, and that stay the same from one import to the next."""

import hashlib
import re
import unicodedata
from collections import Counter

from connectors.unicode import normalised

_MAX = 64
_SAFE = re.compile(r"[A-Za-z0-9_-]{1,64}")


def is_safe(name: str) -> bool:
    return bool(_SAFE.fullmatch(name))


def slug(name: str) -> str:
    """May be empty, as for a name in Chinese."""
    if is_safe(name):
        return name
    unaccented = "".join(char for char in normalised("NFKD", name) if not unicodedata.combining(char))
    plain = re.sub(r"[^A-Za-z0-9-]+", "_", unaccented).strip("_")
    return plain if len(plain) <= _MAX else f"{plain[: _MAX - 7]}_{digest(name)}"


def digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:6]


class Names:
    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._repeats: Counter[str] = Counter()

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def claim(self, *choices: str) -> str:
        """The first that is free, or the last with a number."""
        name = next((choice for choice in choices if choice not in self._taken), choices[-1])
        while name in self._taken:
            self._repeats[choices[-1]] += 1
            suffix = f"_{self._repeats[choices[-1]] + 1}"
            name = choices[-1][: _MAX - len(suffix)] + suffix
        self._taken.add(name)
        return name
