"""JSON that keeps every digit of an amount."""

import json
import re
import secrets
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID


def loads(text: str | bytes) -> Any:
    """A fraction that a float would round becomes a Decimal."""
    return json.loads(text, parse_float=_exact)


def dumps(value: Any) -> str:
    # The json module cannot write a Decimal as a number, so it goes as a marked string that is then unquoted.
    mark = secrets.token_hex(8)

    def spelt(item: Any) -> str:
        if isinstance(item, Decimal) and item.is_finite():
            return f"{mark}{item}"
        if isinstance(item, date | time | UUID):
            return str(item) if isinstance(item, UUID) else item.isoformat()
        raise TypeError(f"A {type(item).__name__} cannot be sent as JSON.")

    text = json.dumps(value, default=spelt, ensure_ascii=False, separators=(",", ":"))
    return re.sub(f'"{mark}([^"]+)"', r"\1", text) if mark in text else text


def _exact(text: str) -> float | Decimal:
    rounded = float(text)
    spelt = repr(rounded)
    return rounded if spelt == text or Decimal(spelt) == Decimal(text) else Decimal(text)
