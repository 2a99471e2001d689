"""Text as search terms: English stems, and Chinese characters and their pairs."""

import re
from functools import lru_cache

import Stemmer  # type: ignore[import-not-found]

from connectors.unicode import normalised

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_RUN = re.compile(f"([{_CJK}]+)|([^\\W\\d_{_CJK}]{{1,40}}|\\d{{1,20}})")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_EMPTY_CHINESE = re.compile(
    "请问|帮我|帮忙|一下|一个|这个|那个|我们|我想|我要|可以|能否|是否|(?<!目)的|[了吗呢吧啊我你把]"
)
_EMPTY_ENGLISH = """
    a about after again also am an and any are as at be because been before being both but by can could
    d did do does doing don during each either for from further had has have having he hello her here hers
    hey hi him his how i if in into is it its just kindly let ll m may me might mine must my myself no nor not
    of on or other our ours please re s shall she should so some such t than thank thanks that the their
    them then there these they this those through to too until us ve very was we were what when where
    whether which while who whom whose why will with would you your yours
    able assist help like need want wish tell know using use given specific specified provide provided"""
STOP_WORDS = frozenset(_EMPTY_ENGLISH.split())


def terms(text: str) -> list[str]:
    """In order, with repeats. Chinese has no spaces, and pairs find its words without a dictionary."""
    found: list[str] = []
    spaced = _EMPTY_CHINESE.sub(" ", _CAMEL.sub(" ", normalised("NFKC", text)))
    for unspaced, word in _RUN.findall(spaced.casefold()):
        if unspaced:
            found += [*unspaced, *map(str.__add__, unspaced, unspaced[1:], strict=False)]
        elif word not in STOP_WORDS:
            found.append(stem(word))
    return found


def name_words(name: str) -> list[str]:
    """The words of an identifier, as they are spelt."""
    return [word for _, word in _RUN.findall(_CAMEL.sub(" ", name).casefold()) if word]


@lru_cache(maxsize=4096)
def stem(word: str) -> str:
    # A stemmer must not be shared between threads, and making one costs about as much as using it.
    stemmed: str = Stemmer.Stemmer("english", 0).stemWord(word)
    return stemmed


def is_unspaced(term: str) -> bool:
    return "\u3040" <= term[0] <= "\ufaff"
