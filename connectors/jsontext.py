"""JSON that keeps every digit. orjson is fast, but rounds numbers that do not fit in 64 bits."""

import codecs
import json
from decimal import Decimal
from typing import Any

import orjson

# Not `type` statements, which pydantic would turn into named definitions in every schema.
Json = Any
JsonObject = dict[str, Any]

DEEPEST = 200
_ORJSON_WRITES_UP_TO = 254
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789.", b"0000000000")
_LONG_NUMBER = b"0" * 17


def loads(text: bytes) -> Json:
    """Parse UTF-8 JSON, or raise ValueError. A fraction that a float would round becomes a Decimal."""
    text = text.removeprefix(codecs.BOM_UTF8)
    value = orjson.loads(text)
    if text.count(b"[") + text.count(b"{") > DEEPEST:
        _check_depth(value)
    if _LONG_NUMBER in text.translate(_DIGITS_AS_ZERO):
        return json.loads(text, parse_float=_exact_fraction)
    return value


def dumps(value: Json, *, sort_keys: bool = False, indent: bool = False) -> bytes:
    option = (orjson.OPT_SORT_KEYS if sort_keys else 0) | (orjson.OPT_INDENT_2 if indent else 0)
    try:
        return orjson.dumps(value, option=option)
    except orjson.JSONEncodeError:
        return orjson.dumps(_spell_long_numbers(value), option=option)


def as_text(value: Json) -> str:
    """A string as it is, and any other value as JSON: `true`, never `True`."""
    return value if isinstance(value, str) else dumps(value).decode()


def _check_depth(value: Json) -> None:
    """orjson reads four times deeper than it writes, and what is read must fit in an envelope later."""
    for _ in range(_ORJSON_WRITES_UP_TO - DEEPEST):
        value = [value]
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError:
        raise ValueError(f"nested past {DEEPEST} levels") from None


def _exact_fraction(text: str) -> float | Decimal:
    rounded = float(text)
    if orjson.dumps(rounded).decode() == text:
        return rounded  # As nearly every float is written, and at a third of the cost of the test below.
    if not rounded and "e" in text.lower():
        return rounded  # Its exponent may be past what a Decimal holds.
    exact = Decimal(text)
    return rounded if Decimal(repr(rounded)) == exact else exact


def _spell_long_numbers(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _spell_long_numbers(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spell_long_numbers(item) for item in value]
    if isinstance(value, Decimal) or type(value) is int:
        return orjson.Fragment(str(value))
    return value
