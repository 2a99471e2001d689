"""A preview as a table of changed rows, a diff, or plain data. An upstream may send any shape at all."""

from collections.abc import Iterator
from typing import NamedTuple

from connectors import Json, JsonObject, jsontext

MOST_CELLS = 5000
MOST_LINES = 5000
LARGEST_DATA = 2**20
_TABLE_KEYS = {"columns", "before", "after", "count", "table", "truncated", "fingerprint"}


class Cell(NamedTuple):
    before: Json
    after: Json
    changed: bool


class Row(NamedTuple):
    kind: str
    cells: list[Cell]


def drawn(preview: Json) -> JsonObject:
    if _is_table(preview):
        return {"table": _table(preview)}
    if (
        isinstance(preview, dict)
        and preview.keys() <= {"diff", "version"}
        and type(preview.get("diff")) is str
    ):
        lines = preview["diff"].removesuffix("\n").split("\n") if preview["diff"] else []
        return {"diff": {"lines": list(_marked(lines[:MOST_LINES])), "more": len(lines[MOST_LINES:])}}
    text = jsontext.dumps(preview)
    if len(text) > LARGEST_DATA:
        return {"data": text[:LARGEST_DATA].decode(errors="ignore"), "cut": True}
    return {"data": preview}


def _is_table(preview: Json) -> bool:
    if not (
        isinstance(preview, dict) and preview.keys() <= _TABLE_KEYS and type(preview.get("count")) is int
    ):
        return False
    columns, before, after = (preview.get(name) for name in ("columns", "before", "after"))
    return (
        isinstance(columns, list)
        and isinstance(before, list)
        and isinstance(after, list)
        and len(columns) * (len(before) + len(after)) <= MOST_CELLS
        and all(isinstance(name, str) for name in columns)
        and all(isinstance(row, dict) and row.keys() == set(columns) for row in before + after)
    )


def _table(preview: JsonObject) -> JsonObject:
    columns, before, after = preview["columns"], preview["before"], preview["after"]
    if len(before) == len(after):
        pairs = [("changed", old, new) for old, new in zip(before, after, strict=True)]
    else:
        pairs = [("removed", row, row) for row in before] + [("added", row, row) for row in after]
    changing = {name for name in columns for _, old, new in pairs if _differ(old[name], new[name])}
    # What changes comes straight after the first column, so that a narrow screen still shows it.
    columns = columns[:1] + sorted(columns[1:], key=lambda name: name not in changing)
    rows = [
        Row(kind, [Cell(old[name], new[name], _differ(old[name], new[name])) for name in columns])
        for kind, old, new in pairs
    ]
    return {
        "name": preview.get("table"),
        "columns": columns,
        "rows": rows,
        "count": preview["count"],
        "paired": len(before) == len(after),
        "deletes": not after,
        "more": max(0, preview["count"] - max(len(before), len(after))),
    }


def _differ(old: Json, new: Json) -> bool:
    return jsontext.dumps(old, sort_keys=True) != jsontext.dumps(new, sort_keys=True)


def _marked(lines: list[str]) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(lines):
        heading = line.startswith("@@") or (number < 2 and line.startswith(("--- ", "+++ ")))
        yield "b" if heading else {"+": "ins", "-": "del"}.get(line[:1], "span"), line
