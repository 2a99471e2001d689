"""JSON values to and from PostgreSQL's text format. A type that JSON lacks keeps the server's exact text."""

from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache

from psycopg import postgres, pq
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader, Transformer
from psycopg.pq.abc import PGresult
from psycopg.types.array import ArrayLoader

from connectors.errors import InvalidArguments
from connectors.jsontext import Json, as_text, loads
from connectors.sql.session import Query, Sink, Value, plain

_OIDS = {name: postgres.types[name].oid for name in ("bool", "int4", "int8", "numeric", "text")}
_INFERRED = 0


def bind(query: Query) -> tuple[bytes, list[bytes | None], list[int]]:
    text: list[str] = []
    values: list[bytes | None] = []
    types: list[int] = []
    for piece in query:
        if isinstance(piece, str):
            text.append(piece)
        else:
            values.append(_encoded(piece))
            types.append(_type(piece))
            text.append(f"${len(values)}")
    return "".join(text).encode(), values, types


def _encoded(piece: Value) -> bytes | None:
    if piece.value is None:
        return None
    text = _array(piece.value) if piece.type == "array" else as_text(piece.value)
    if "\0" in text:
        raise InvalidArguments("PostgreSQL cannot take a NUL character in a value.")
    return text.encode()


def _array(value: Json) -> str:
    if isinstance(value, list):
        return "{" + ",".join(map(_array, value)) + "}"
    return "NULL" if value is None else '"' + as_text(value).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _type(piece: Value) -> int:
    """The type that the value would have if it were written into the statement."""
    value = piece.value
    if isinstance(value, bool):
        return _OIDS["bool"]
    if isinstance(value, int) and value.bit_length() < 64:
        return _OIDS["int4" if value.bit_length() < 32 else "int8"]
    if isinstance(value, int | float | Decimal):
        return _OIDS["numeric"]
    return _OIDS["text"] if piece.type == "text" else _INFERRED


def _json(data: bytes) -> Json:
    try:
        return loads(data)
    except ValueError:  # PostgreSQL allows deeper nesting and larger exponents than we do.
        return data.decode()


def _timestamp(data: bytes) -> str:
    text = data.decode().replace(" ", "T", 1)
    return f"{text}:00" if text[-3] in "+-" else text


_DECODERS: dict[str, Callable[[bytes], Json]] = {
    **dict.fromkeys(("int2", "int4", "int8", "oid"), int),
    **dict.fromkeys(("float4", "float8"), lambda data: plain(float(data))),
    **dict.fromkeys(("json", "jsonb"), _json),
    **dict.fromkeys(("timestamp", "timestamptz"), _timestamp),
    "bool": lambda data: data == b"t",
    "bytea": lambda data: plain(pq.Escaping().unescape_bytea(data)),
}


@lru_cache(maxsize=256)
def _decoder(oid: int) -> Callable[[bytes], Json]:
    known = postgres.types.get(oid)
    if known is None:
        return bytes.decode
    decode = _DECODERS.get(known.name, bytes.decode)
    if oid != known.array_oid:
        return decode

    element = known

    class Element(Loader):
        def load(self, data: Buffer) -> Json:
            return decode(bytes(data))

    class Array(ArrayLoader):
        base_oid = element.oid
        delimiter = element.delimiter.encode()

    adapters = AdaptersMap()
    adapters.register_loader(known.oid, Element)
    return Array(oid, Transformer(adapters)).load


class RowReader:
    """Feeds a sink from the results of one statement in single-row mode."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self._wanted = sink, True
        self._decoders: list[tuple[int, Callable[[bytes], Json]]] | None = None

    def take(self, result: PGresult) -> None:
        if self._decoders is None:
            fields = range(result.nfields)
            self._decoders = [(index, _decoder(result.ftype(index))) for index in fields]
            self._sink.start([(result.fname(index) or b"").decode() for index in fields])
        if self._wanted and result.ntuples:
            cell = result.get_value
            self._wanted = self._sink.add(
                [
                    None if (data := cell(0, index)) is None else decode(data)
                    for index, decode in self._decoders
                ]
            )
