"""Finding one's way in a JSON Schema."""

from collections.abc import Iterator
from urllib.parse import unquote

from connectors import Json, JsonObject

_DATA = ("const", "enum", "default", "examples")
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def subschemas(schema: Json) -> Iterator[JsonObject]:
    """The schema and each one within it."""
    waiting = [schema]
    for part in waiting:
        if isinstance(part, list):
            waiting += part
        elif isinstance(part, dict):
            yield part
            for keyword, value in part.items():
                if keyword not in _DATA:
                    waiting += value.values() if keyword in _BY_NAME and isinstance(value, dict) else [value]


def unescaped(step: str) -> str:
    """The name that one step of a reference stands for."""
    return unquote(step).replace("~1", "/").replace("~0", "~")
