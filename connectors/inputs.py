"""The JSON Schemas of builtins' arguments."""

from connectors.jsontext import JsonObject


def arguments(required: JsonObject, /, **optional: JsonObject) -> JsonObject:
    """An object of these fields, each given by its schema, and of no others."""
    return {
        "type": "object",
        "properties": required | optional,
        "required": list(required),
        "additionalProperties": False,
    }


def with_defaults(schema: JsonObject, payload: JsonObject) -> JsonObject:
    """For a flat schema. JSON Schema counts 5.0 as an integer, which becomes 5."""
    fields = schema["properties"]
    missing = {
        name: one["default"] for name, one in fields.items() if "default" in one and name not in payload
    }
    return {
        name: int(value) if fields[name]["type"] == "integer" else value
        for name, value in (payload | missing).items()
    }
