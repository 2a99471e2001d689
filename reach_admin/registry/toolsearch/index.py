"""BM25 over weighted fields."""

import math
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from heapq import nlargest
from typing import NamedTuple

from connectors import Json, JsonObject, jsontext
from reach_admin.registry.toolsearch.query import Meaning, sentences
from reach_admin.registry.toolsearch.words import terms

Scores = dict[int, float]


class Field(NamedTuple):
    weight: float
    usual_length: int
    """Fixed, so that a tool's weights depend on no other tool and outlive any change to the rest."""


NAME, DESCRIPTION, CONTEXT = Field(3, 4), Field(1.5, 12), Field(0.5, 10)
ARGUMENT_NAMES, ARGUMENT_TEXT, CHOICES = Field(0.7, 6), Field(0.5, 30), Field(1, 10)
SATURATION = 1.5
LENGTH_EFFECT = 0.5
LEADERS = 10
"""How many of the first results are shared out among a request's sentences."""
EVENNESS, WHOLE, ANSWERED = 0.6, 0.4, 0.4
"""How far a weak sentence is lifted, what the whole request adds, and what an answered sentence loses."""
_DEEPEST = 3


class Document(NamedTuple):
    name: str
    description: str
    schema: JsonObject
    context: str = ""
    """What it belongs to: its tags and its connector's description."""


class _Weighed(NamedTuple):
    terms: tuple[str, ...]
    weights: bytes


class Index:
    """Immutable. Documents are known by their position."""

    def __init__(self, documents: Sequence[Document], previous: Index | None = None) -> None:
        known = previous._weighed if previous else {}
        self._weighed: dict[bytes, _Weighed] = {}
        # A posting is a position and a one-byte weight in one number, which keeps the index small.
        postings: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        for position, document in enumerate(documents):
            digest = blake2b(jsontext.dumps(tuple(document)), digest_size=16).digest()
            weighed = self._weighed[digest] = known.get(digest) or _weigh(document)
            for term, weight in zip(*weighed, strict=True):
                postings[term].append(position << 8 | weight)
        self._postings = dict(postings)

    def search(self, request: str, among: set[int]) -> list[int]:
        """Those that match, best first. What is not `among` them has no effect on the order."""
        parts = sentences(request)
        meanings = dict.fromkeys(meaning for part in parts for meaning in part)
        matches = {meaning: self._matches(meaning, among) for meaning in meanings}
        whole = _summed(list(matches.values()))
        ranked = sorted(whole, key=whole.__getitem__, reverse=True)
        if len(parts) == 1 or not ranked:
            return ranked
        apart = [_summed([matches[meaning] for meaning in part]) for part in parts]
        leaders = _taking_turns(whole, [scores for scores in apart if scores])
        return list(dict.fromkeys([*leaders, *ranked]))

    def _matches(self, meaning: Meaning, among: set[int]) -> Scores:
        """A document counts once for a word, by the best of the terms that could stand for it."""
        scores: Scores = {}
        for term, trust in meaning:
            postings = [posting for posting in self._postings.get(term, ()) if posting >> 8 in among]
            rarity = trust * math.log(1 + (len(among) - len(postings) + 0.5) / (len(postings) + 0.5))
            for posting in postings:
                if (score := rarity * (posting & 255)) > scores.get(posting >> 8, 0):
                    scores[posting >> 8] = score
        return scores


def _taking_turns(whole: Scores, apart: list[Scores]) -> Iterator[int]:
    """A request may hold several tasks, so a sentence counts for less once a result has answered it."""
    tops = [max(scores.values()) for scores in apart]
    claims = [(max(tops) / top) ** EVENNESS for top in tops]
    left = {one for scores in (whole, *apart) for one in nlargest(LEADERS, scores, key=scores.__getitem__)}

    def worth(position: int) -> tuple[float, int]:
        own = max(claim * scores.get(position, 0) for claim, scores in zip(claims, apart, strict=True))
        return own + WHOLE * whole[position], -position

    for _ in range(min(LEADERS, len(left))):
        yield (best := max(left, key=worth))
        left.remove(best)
        for number, scores in enumerate(apart):
            claims[number] *= 1 - ANSWERED * (scores.get(best, 0) / tops[number]) ** 2


def _summed(matches: list[Scores]) -> Scores:
    total: Scores = {}
    for scores in matches:
        for position, score in scores.items():
            total[position] = total.get(position, 0) + score
    return total


def _weigh(document: Document) -> _Weighed:
    texts = defaultdict(list, {NAME: [document.name], DESCRIPTION: [document.description]})
    for field, text in [(CONTEXT, document.context), *_schema_texts(document.schema, _DEEPEST)]:
        texts[field].append(text)
    counts: defaultdict[str, float] = defaultdict(float)
    for field, parts in texts.items():
        found = terms(" ".join(parts))
        each = field.weight / (1 - LENGTH_EFFECT + LENGTH_EFFECT * len(found) / field.usual_length)
        for term, count in Counter(found).items():
            counts[term] += each * count
    weights = bytes(math.ceil(255 * count / (count + SATURATION)) for count in counts.values())
    return _Weighed(tuple(map(sys.intern, counts)), weights)


def _schema_texts(schema: Json, room: int) -> Iterator[tuple[Field, str]]:
    if not isinstance(schema, dict):
        return
    yield ARGUMENT_TEXT, str(schema.get("description", ""))
    yield from ((CHOICES, choice) for choice in schema.get("enum", ()) if isinstance(choice, str))
    if room:
        yield from _schema_texts(schema.get("items"), room - 1)
        for name, argument in schema.get("properties", {}).items():
            yield ARGUMENT_NAMES, name
            yield from _schema_texts(argument, room - 1)
