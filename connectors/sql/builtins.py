"""The generic operations, as a model sees them."""

from connectors.base import Builtin
from connectors.jsontext import JsonObject
from connectors.sql.tokens import MAX_LENGTH

_PARAMS = {
    "type": "object",
    "description": "The value of each :name in the SQL. A list suits `IN :name`; an object is sent as JSON.",
}


def _statement_input(description: str, **more: JsonObject) -> JsonObject:
    sql = {"type": "string", "minLength": 1, "maxLength": MAX_LENGTH, "description": description}
    return {
        "type": "object",
        "properties": {"sql": sql, "params": _PARAMS, **more},
        "required": ["sql"],
        "additionalProperties": False,
    }


BUILTINS = {
    "sql.query": Builtin(
        "Read from the database with one SELECT. Returns rows as objects; `truncated` is true if there were "
        "more. Decimals come as strings, and binary values as base64.",
        "read",
        _statement_input("One SELECT, with :name for each value: SELECT * FROM orders WHERE id = :id"),
    ),
    "sql.execute": Builtin(
        "Change one table with one INSERT, UPDATE or DELETE, in a transaction of its own. Returns the number "
        "of rows matched as `row_count`, and any RETURNING rows.",
        "write",
        _statement_input(
            "One statement, with :name for each value: UPDATE orders SET status = :status WHERE id = :id",
            verb={
                "enum": ["insert", "upsert", "update", "delete"],
                "type": "string",
                "description": "Leave this out: it is always worked out from the SQL.",
            },
        ),
        summary="{sql}",
        tagged_when={"delete": ("verb", "delete")},
    ),
    "sql.schema": Builtin(
        "List the database's SQL dialect, and its tables with their columns, types and keys. Use it before "
        "writing SQL.",
        "read",
        {
            "type": "object",
            "properties": {
                "table": {"type": "string", "minLength": 1, "description": "Describe only this table."}
            },
            "additionalProperties": False,
        },
    ),
}
