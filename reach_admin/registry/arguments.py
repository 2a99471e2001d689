"""Brings arguments into canonical form and checks them against an operation's schema."""

from copy import deepcopy
from itertools import islice

import jsonschema_rs

from connectors import Json, JsonObject

MOST_PROBLEMS = 10
_SAYS_WHAT_ELSE = ("additionalProperties", "unevaluatedProperties")
_COMPOSED = ("allOf", "anyOf", "oneOf", "$ref", "if", "dependentSchemas")


class ArgumentSchema:
    def __init__(self, schema: JsonObject) -> None:
        """Raises ValueError if the schema is not valid."""
        self.schema = closed(schema)
        try:
            # Masked, because a message that quoted a value would carry it past redaction.
            self._validator = jsonschema_rs.validator_for(
                self.schema, offline=True, validate_formats=True, mask="the value"
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise ValueError(f"not a usable JSON Schema: {str(error).splitlines()[0]}") from None

    def canonical(self, payload: JsonObject) -> JsonObject:
        """With defaults filled in, and 42.0 written 42 where an integer is asked for."""
        filled: JsonObject = _canonical(payload, self.schema, self.schema)
        return filled

    def problems(self, payload: JsonObject) -> list[JsonObject]:
        if self._validator.is_valid(payload):
            return []
        return [
            {"argument": ".".join(map(str, error.instance_path)), "problem": error.message[:500]}
            for error in islice(self._validator.iter_errors(payload), MOST_PROBLEMS)
        ]


def closed(schema: JsonObject) -> JsonObject:
    """The schema, refusing arguments that it does not declare unless it says otherwise."""
    result = {"type": "object", **_closed_inside(schema)}
    if not any(keyword in result for keyword in _SAYS_WHAT_ELSE):
        composed = any(keyword in result for keyword in _COMPOSED)
        result["unevaluatedProperties" if composed else "additionalProperties"] = False
    return result


def _closed_inside(schema: Json) -> Json:
    if not isinstance(schema, dict):
        return schema
    result = dict(schema)
    if "items" in schema:
        result["items"] = _closed_inside(schema["items"])
    if isinstance(properties := schema.get("properties"), dict) and properties:
        result["properties"] = {name: _closed_inside(one) for name, one in properties.items()}
        if not any(keyword in schema for keyword in (*_SAYS_WHAT_ELSE, *_COMPOSED)):
            result["additionalProperties"] = False
    return result


def _canonical(value: Json, schema: Json, root: JsonObject) -> Json:
    if not isinstance(schema, dict):
        return value
    if "$ref" in schema:
        schema = {**root.get("$defs", {}).get(schema["$ref"].removeprefix("#/$defs/"), {}), **schema}
    if type(value) is dict and (properties := schema.get("properties")):
        filled = {name: _canonical(item, properties.get(name), root) for name, item in value.items()}
        for name, declared in properties.items():
            # A default of null is how generators write "optional"; sending it could clear a field.
            if name not in filled and isinstance(declared, dict) and declared.get("default") is not None:
                filled[name] = deepcopy(declared["default"])
        return filled
    if type(value) is list and "items" in schema:
        return [_canonical(item, schema["items"], root) for item in value]
    if type(value) is float and value.is_integer() and "integer" in schema.get("type", ()):
        return int(value)
    return value
