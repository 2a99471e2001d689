"""The words by which a call can be found."""

import re
from collections.abc import Iterable

from connectors.unicode import normalised

LONGEST_TERM = 64
_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_RUN = re.compile(f"([{_CJK}]+)|([^\\W_{_CJK}]+)")


def words(texts: Iterable[str]) -> list[str]:
    """Lower-case words. Chinese has no spaces, so it gives each character and each adjacent pair."""
    found: dict[str, None] = {}
    text = normalised("NFKC", " ".join(dict.fromkeys(texts))).casefold()
    for unspaced, word in dict.fromkeys(_RUN.findall(text)):
        if word:
            found[word[:LONGEST_TERM]] = None
        else:
            found.update(dict.fromkeys(unspaced))
            found.update(dict.fromkeys(map(str.__add__, unspaced, unspaced[1:], strict=False)))
    return list(found)


def sought(query: str) -> list[str]:
    """The words that a call must have to match a query. A pair already says that its characters occur."""
    found = words([query])
    paired = {
        character for word in found if len(word) == 2 and _RUN.findall(word)[0][0] for character in word
    }
    return [word for word in found if word not in paired]


def exact(field: str, value: str) -> str:
    """A term that matches a filter's whole value: a resource, an approver, a person acted for."""
    return f"{field}={value[:400]}".replace("\0", "")
