"""Keeps credentials and sensitive fields out of what is recorded or shown."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote, quote_plus

from connectors import jsontext, jsonwalk
from connectors.jsontext import Json
from reach_admin import tokens

REDACTED = "[redacted]"
# No JSON text holds a lone surrogate. A secret may be a part of REDACTED, which would then multiply.
_GAP = "\ud800"
SENSITIVE_ENDINGS = (
    *("passwd", "passphrase", "secret", "apikey", "privatekey", "secretkey", "accesskey"),
    *("token", "authorization", "cookie", "credential", "credentials"),
    *("cardnumber", "cvv", "cvc", "ssn", "密码"),
)
_PAGING_ENDINGS = ("pagetoken", "nexttoken", "continuationtoken")
SHORTEST_TRACED = 4
"""Shorter texts occur by chance too often to be removed wherever they stand."""

type Paths = dict[str, "Paths | None"]
"""Dotted paths as a tree; None marks a sensitive field."""


def compile_paths(paths: Iterable[str]) -> Paths:
    tree: Paths = {}
    for path in paths:
        *parents, last = path.split(".")
        node: Paths | None = tree
        for name in parents:
            node = None if node is None else node.setdefault(name, {})
        if node is not None:
            node[last] = None
    return tree


@lru_cache(maxsize=4096)
def is_sensitive_name(name: str) -> bool:
    plain = re.sub(r"[\W_]", "", name.lower())
    return ("password" in plain or plain.endswith(SENSITIVE_ENDINGS)) and not plain.endswith(_PAGING_ENDINGS)


def redact(value: Json, paths: Paths, removed: list[Json]) -> Json:
    """The value without its sensitive fields, which are added to `removed`. The original is unchanged.

    A path matches at any depth and through arrays, so wrapping a record in a list does not expose it. Nor
    does carrying it as JSON text, as most MCP servers do.
    """
    if not paths and not _has_sensitive_name(value):
        return value
    return _redact(value, [paths] if paths else [], paths, removed)


def _has_sensitive_name(value: Json) -> bool:
    """Most values have none, and looking costs a fraction of copying."""
    if type(value) is dict:
        if any(map(is_sensitive_name, value)):
            return True
        value = value.values()
    elif type(value) is not list:
        return _may_be_json(value)
    nested = [item for item in value if type(item) in _NESTED or (type(item) is str and "{" in item)]
    return any(map(_has_sensitive_name, nested))


def _may_be_json(value: Json) -> bool:
    return type(value) is str and value.lstrip().startswith(("{", "["))


def _redact(value: Json, active: list[Paths], root: Paths, removed: list[Json]) -> Json:
    if type(value) is list:
        return [
            _redact_item(str(i), item, active, root, removed, in_list=True) for i, item in enumerate(value)
        ]
    if type(value) is dict:
        return {name: _redact_item(name, item, active, root, removed) for name, item in value.items()}
    if _may_be_json(value):
        found: list[Json] = []
        with suppress(ValueError, RecursionError):
            inner = _redact(jsontext.loads(value.encode()), active, root, found)
            removed += found
            return jsontext.as_text(inner) if found else value
    return value


def _redact_item(
    name: str, item: Json, active: list[Paths], root: Paths, removed: list[Json], *, in_list: bool = False
) -> Json:
    below = [tree[step] for tree in active for step in (name, "*") if step in tree] if active else ()
    if item is not None and (None in below or (not in_list and is_sensitive_name(name))):
        removed.append(item)
        return REDACTED
    if type(item) not in _NESTED and not _may_be_json(item):
        return item
    # A path may name a list's items or pass over them, and may begin again at any object.
    onward = [*filter(None, below), *(active if in_list else [root])] if root else []
    if len(onward) > 2:  # Each tree once, or nested lists would multiply them.
        onward = list({id(tree): tree for tree in onward}.values())
    return _redact(item, onward, root, removed)


_NESTED = (dict, list)


def texts_in(value: Json) -> list[str]:
    """Every string and number in a JSON value, as text."""
    leaves = jsonwalk.parts(value).leaves
    return [jsontext.as_text(one) for one in leaves if one is not None and not isinstance(one, bool)]


class Scrubber:
    """Removes known texts, in the spellings in which they are usually echoed, and our own tokens."""

    MOST_SEARCHED = 200
    """Past this many texts, the rest are removed only where they are a whole value, to keep it linear."""

    FEW = 20
    """Up to this many spellings, searching a value's JSON for each costs less than taking it apart."""

    def __init__(self, texts: Iterable[str], shortest: int = SHORTEST_TRACED) -> None:
        known = [text for text in dict.fromkeys(texts) if len(text) >= shortest]
        spellings = {
            spelling
            for text in known[: self.MOST_SEARCHED]
            for spelling in (text, quote(text, safe=""), quote_plus(text), _as_in_json(text))
        }
        self._whole = spellings.union(known)
        self._spellings = sorted(spellings, key=len, reverse=True)
        self._needles = [b"ark_", b"arp_", *(_as_in_json(text).encode() for text in spellings)]

    def scrub(self, value: Json) -> Json:
        """The value itself if its JSON is plainly clean, which is the usual case."""
        if len(self._spellings) <= self.FEW and not any(
            map(jsontext.dumps(value).__contains__, self._needles)
        ):
            return value
        names, leaves, _ = jsonwalk.parts(value)
        texts = names.union([one for one in leaves if isinstance(one, str)])
        present = list(filter(" ".join(texts).__contains__, self._spellings))
        return self._copied(value, {text: self._cleaned(text, present) for text in texts})

    def _cleaned(self, text: str, spellings: list[str]) -> str:
        if text in self._whole:
            return REDACTED
        for spelling in spellings:
            text = text.replace(spelling, _GAP)
        return tokens.PATTERN.sub(_GAP, text).replace(_GAP, REDACTED)

    def _copied(self, value: Json, cleaned: dict[str, str]) -> Json:
        if isinstance(value, str):
            return cleaned[value]
        if isinstance(value, dict):
            return {cleaned[name]: self._copied(item, cleaned) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._copied(item, cleaned) for item in value]
        return REDACTED if str(value) in self._whole else value


def _as_in_json(text: str) -> str:
    return jsontext.dumps(text).decode()[1:-1]
