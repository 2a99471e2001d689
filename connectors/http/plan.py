"""The part of a request that comes from the operation and its arguments."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote_plus

from connectors.errors import InvalidArguments
from connectors.jsontext import Json

_METHOD_OVERRIDES = ("_method", "_httpmethod", "$httpmethod", "x-http-method-override", "x-method-override")
_AS_UNDERSCORE = re.compile(r"[ .\-]")


@dataclass(slots=True)
class Plan:
    method: str
    path: str
    """Percent-encoded, and relative to the connector's URL."""
    query: str = ""
    headers: dict[str, str] | None = None
    body: bytes = b""
    shown_body: Json = None
    """The body as a person would want to read it."""
    server: str | None = None


def folded(name: str) -> str:
    """A name as forgiving servers read it: `Shop.ID[]` reaches the same place as `shop_id`."""
    return _AS_UNDERSCORE.sub("_", name.strip().removesuffix("[]").casefold())


class FixedNames:
    """Parameters that an agent's values may not set, replace or repeat."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._given = tuple(names)
        self._names = {folded(name) for name in (*self._given, *_METHOD_OVERRIDES)}

    def plus(self, names: Iterable[str]) -> FixedNames:
        return FixedNames((*self._given, *names))

    def __contains__(self, name: str) -> bool:
        name = folded(name)
        return name in self._names or name.partition("[")[0] in self._names

    def refuse(self, name: str) -> None:
        if name in self:
            raise InvalidArguments(f"'{name}' cannot be set by a caller. Leave it out.", argument=name)

    def without(self, query: str) -> str:
        kept = (pair for pair in query.split("&") if unquote_plus(pair.partition("=")[0]) not in self)
        return "&".join(kept)
