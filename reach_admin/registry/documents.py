"""JSON or YAML, as people save it, to plain JSON values.

An error gives a place and a cause but never the text there, which may be a secret.
"""

import codecs
import json
import math
import re
from dataclasses import dataclass
from typing import Any

import orjson
import yaml

from connectors.jsontext import Json

MAX_DEPTH = 128
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_REPEATED = "this key appears twice in the same mapping"
_NOT_A_SPACE = "this is a no-break or full-width space, as web pages have; type an ordinary one"
_ALIAS_GROWTH = 10
_ALIAS_ALLOWANCE = 4_000_000
_NODE_WEIGHT = 8

_JSON_START = re.compile(r'\s*(?:\[\s*)*\{\s*(?:"|/[/*])')
_ODD_SPACE = re.compile(r"^ *(?:-|[\w$-]+:)?[\xa0\u3000]", re.MULTILINE)
_NUMBER = re.compile(
    r"(?P<int>[-+]?(?:0|[1-9][0-9]{0,999})|0x[0-9a-fA-F]{1,800}|0o[0-7]{1,999})"
    r"|[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
)
_WORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_CORE_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = {"!", *(_CORE_TAG + name for name in ("str", "timestamp", "binary"))}
_KNOWN_TAGS = {*_TEXT_TAGS, *(_CORE_TAG + name for name in ("int", "float", "bool", "null", "map", "seq"))}
_MERGE, _NO_KEY = object(), object()


def parse(data: bytes, *, limit: int, unique_keys: bool = False) -> Json:
    """The document's value, or None if it is empty. `limit` is in bytes. Raises ValueError."""
    if len(data) > limit:
        raise ValueError(f"the document is larger than the limit of {limit:,} bytes")
    text = _decoded(data)
    if _JSON_START.match(text):
        return _json(text, unique_keys)
    return _yaml(text, unique_keys)


def _decoded(data: bytes) -> str:
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, errors="replace")
        raise _after(before, "this is not UTF-8 text; save the file as UTF-8") from None


def _at(line: int, column: int, cause: str) -> ValueError:
    return ValueError(f"line {line}, column {column}: {cause}")


def _after(before: str, cause: str) -> ValueError:
    return _at(before.count("\n") + 1, len(before) - before.rfind("\n"), cause)


def _json(text: str, unique_keys: bool) -> Json:
    try:
        # orjson is strict about NaN, surrogates and depth, but it rounds big integers.
        orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise _at(error.lineno, error.colno, f"not valid JSON: {error.msg}") from None
    try:
        value = json.loads(text, object_pairs_hook=_unique if unique_keys else None)
        level = [value]
        for _ in range(MAX_DEPTH):
            items = (item for node in level for item in (node.values() if type(node) is dict else node))
            level = [item for item in items if type(item) is dict or type(item) is list]
        if not level:
            return value
    except RecursionError, KeyError:
        pass
    raise _json_fault(text, unique_keys)


def _unique(pairs: list[tuple[str, Json]]) -> Json:
    if len(mapping := dict(pairs)) < len(pairs):
        raise KeyError
    return mapping


def _json_fault(text: str, unique_keys: bool) -> ValueError:
    """Where valid JSON first nests too deeply or repeats a key, which its parsers do not say."""
    keys: list[set[str]] = []
    for token in re.finditer(r'("(?:[^"\\]++|\\.)*+")(\s*:)?|[\[\]{}]', text):
        if token[0] in "[{":
            keys.append(set())
        elif token[0] in "]}":
            keys.pop()
        elif token[2] and unique_keys:
            if (key := json.loads(token[1])) in keys[-1]:
                return _after(text[: token.start()], _REPEATED)
            keys[-1].add(key)
        if len(keys) > MAX_DEPTH:
            return _after(text[: token.start()], _TOO_DEEP)
    return ValueError(_TOO_DEEP)


def _yaml(text: str, unique_keys: bool, parser: Any = yaml.CBaseLoader) -> Json:
    try:
        return _Builder(len(text), unique_keys).build(parser(text))
    except yaml.MarkedYAMLError as error:
        # libyaml wrongly refuses a block of text that starts with a tab.
        if parser is yaml.CBaseLoader and "where an indentation space" in str(error.problem):
            return _yaml(text, unique_keys, yaml.BaseLoader)
        mark = error.problem_mark or error.context_mark
        cause = " ".join(filter(None, [error.problem, error.context]))
        cause = re.sub(r""", but (found|got) .*| ('.*'|".*")(?= that)""", "", cause)
        if "cannot start any token" in cause:
            cause = "nothing may start with this character; indent with spaces, and quote @, % or `"
        # The parser notices one only on the next line.
        if (odd := _ODD_SPACE.search(text)) and mark and 0 <= mark.line - text.count("\n", 0, odd.end()) <= 1:
            raise _after(text[: odd.end() - 1], _NOT_A_SPACE) from None
        raise _at(mark.line + 1 if mark else 1, mark.column + 1 if mark else 1, cause) from None
    except yaml.reader.ReaderError:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        raise _after(text[: found.start() if found else 0], "YAML allows no control characters") from None


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not been read yet."""

    value: Any
    anchor: str | None
    weight_before: int
    height: int = 1
    key: Any = _NO_KEY
    inherited: dict[str, Json] | None = None


class _Builder:
    """Builds from the parser's events, without recursion, and weighs aliases before it expands any."""

    def __init__(self, size: int, unique_keys: bool) -> None:
        self._unique_keys = unique_keys
        self._allowance = max(_ALIAS_ALLOWANCE, _ALIAS_GROWTH * size)
        self._weight = self._aliased = 0
        self._anchors: dict[str, tuple[Json, int, int]] = {}
        self._stack = [_Open([], None, 0)]

    def build(self, parser: Any) -> Json:
        documents = self._stack[0].value
        while event := parser.get_event():
            kind = type(event)
            try:
                if kind is yaml.ScalarEvent:
                    self._scalar(event)
                elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                    self._open(event, {} if kind is yaml.MappingStartEvent else [])
                elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                    self._close()
                elif kind is yaml.AliasEvent:
                    self._alias(event.anchor)
                if len(documents) > 1 and documents.pop() is not None:
                    raise ValueError("a second document ends here, but a file holds one")
            except ValueError as error:
                raise _at(event.start_mark.line + 1, event.start_mark.column + 1, str(error)) from None
        value = documents[0] if documents else None
        return _copied(value) if self._aliased else value

    def _scalar(self, event: Any) -> None:
        value = text = event.value
        weight = _NODE_WEIGHT + len(text)
        self._weight += weight
        top = self._stack[-1]
        typed = _is_typed(event.tag) if event.tag else event.implicit[0]
        if top.key is _NO_KEY and type(top.value) is dict:
            if typed and not text.isascii() and _ODD_SPACE.search(text):
                raise ValueError(_NOT_A_SPACE)
            value = _MERGE if typed and text == "<<" else text
        elif typed:
            value = _typed(text)
        if event.anchor:
            self._anchors[event.anchor] = (text if value is _MERGE else value, weight, 0)
        self._add(top, value)

    def _open(self, event: Any, value: Json) -> None:
        if event.tag:
            _is_typed(event.tag)
        if len(self._stack) > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        self._anchors.pop(event.anchor, None)
        self._stack.append(_Open(value, event.anchor, self._weight))
        self._weight += _NODE_WEIGHT

    def _close(self) -> None:
        done = self._stack.pop()
        value = done.inherited | done.value if done.inherited else done.value
        if done.anchor:
            self._anchors[done.anchor] = (value, self._weight - done.weight_before, done.height)
        top = self._stack[-1]
        top.height = max(top.height, done.height + 1)
        self._add(top, value)

    def _alias(self, anchor: str) -> None:
        if anchor not in self._anchors:
            raise ValueError(
                "this alias names no anchor that ends before it; quote a value that starts with *"
            )
        value, weight, height = self._anchors[anchor]
        self._weight += weight
        self._aliased += weight
        if self._aliased > self._allowance:
            raise ValueError("aliases expand to far more than the document's own size")
        if len(self._stack) - 1 + height > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        top = self._stack[-1]
        top.height = max(top.height, height + 1)
        self._add(top, value)

    def _add(self, top: _Open, value: Json) -> None:
        if type(top.value) is list:
            top.value.append(value)
        elif top.key is _NO_KEY:
            if type(value) is not str and value is not _MERGE:
                raise ValueError("a key must be text; quote a value that starts with { or [")
            if self._unique_keys and value in top.value:
                raise ValueError(_REPEATED)
            top.key = value
        elif top.key is _MERGE:
            for source in value if type(value) is list else [value]:
                if type(source) is not dict:
                    raise ValueError("<< merges a mapping or a list of mappings")
                top.inherited = top.inherited or {}
                for key, item in source.items():
                    top.inherited.setdefault(key, item)
            top.key = _NO_KEY
        else:
            top.value[top.key] = value
            top.key = _NO_KEY


def _is_typed(tag: str) -> bool:
    if tag not in _KNOWN_TAGS:
        raise ValueError("this tag is not supported; quote a value that starts with !")
    return tag not in _TEXT_TAGS


def _typed(text: str) -> Json:
    """YAML 1.2's core schema, except that 007 and what no float can hold stay text."""
    if text in _WORDS:
        return _WORDS[text]
    number = _NUMBER.fullmatch(text)
    if number is None:
        return text
    if number["int"]:
        return int(text, 0)
    return float(text) if math.isfinite(float(text)) else text


def _copied(value: Json) -> Json:
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if type(value) is list else value
