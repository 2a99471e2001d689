"""What a request asks for: its sentences, and for each word the terms that could answer it."""

import re
from functools import cache
from importlib.resources import files
from itertools import pairwise

from reach_admin.registry.toolsearch.words import is_unspaced, name_words, stem, terms

Meaning = tuple[tuple[str, float], ...]
"""Terms that could stand for one word, each with how far it is trusted."""

RELATED = 0.5
MOST_SENTENCES = 16
_BREAK = re.compile(
    r"(?<=[.?!;])\s+|[\n。？！；]|\b(?:and )?(?:then|also|after that|finally)\b|, and\b|然后|并且|另外", re.I
)
# A request gives a value where a tool names its kind.
_KINDS = {
    "url": re.compile(r"\bhttps?://|\bwww\."),
    "email": re.compile(r"\w@[\w-]+\.\w"),
    "ip": re.compile(r"\b\d{1,3}(\.\d{1,3}){3}\b"),
    "date": re.compile(r"\b\d{4}[-/.]\d\d?[-/.]\d\d?\b|\b\d\d?/\d\d?/\d{2,4}\b"),
    "time": re.compile(r"\b\d\d?:\d\d\b|\b\d\d? ?[ap]m\b", re.I),
    "amount": re.compile(r"[$€£¥]\d"),
}


def sentences(request: str) -> list[list[Meaning]]:
    parts = _BREAK.split(request, MOST_SENTENCES - 1)
    return [found for part in parts if (found := _meanings(part))]


def _meanings(sentence: str) -> list[Meaning]:
    words = terms(sentence)
    found: list[Meaning] = [
        ((word, _trust(word)), *((other, RELATED) for other in _related().get(word, ()))) for word in words
    ]
    # "log in" may be written "login".
    found += [((stem(one + other), 1.0),) for one, other in pairwise(name_words(sentence)) if len(other) > 1]
    found += [((stem(kind), RELATED),) for kind, pattern in _KINDS.items() if pattern.search(sentence)]
    return list(dict.fromkeys(found))


def _trust(word: str) -> float:
    """A number is mostly an argument, and a lone character is mostly part of some other word."""
    return 0.3 if word.isdigit() or (len(word) == 1 and is_unspaced(word)) else 1.0


@cache
def _related() -> dict[str, list[str]]:
    related: dict[str, list[str]] = {}
    for line in files(__package__).joinpath("related.txt").read_text("utf-8").splitlines():
        words, _, suggested = line.partition("#")[0].partition(">")
        for word in _keys(words):
            known = related.setdefault(word, [])
            known += [other for other in _keys(suggested or words) if other != word and other not in known]
    return related


def _keys(words: str) -> list[str]:
    """A Chinese word is known by its first pair of characters."""
    return [word[:2] if is_unspaced(word) else stem(word) for word in words.split()]
