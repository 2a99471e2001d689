"""Brings arguments into canonical form and checks them against an operation's schema."""

from copy import deepcopy
from itertools import islice

import jsonschema_rs

from connectors import Json, JsonObject, jsontext
from reach_admin.registry import drafts, metering
from reach_admin.registry.schema_parts import unescaped

MOST_PROBLEMS = 10
_LARGEST_FULLY_EXPLAINED = 20_000
_TO_CHECK, _TO_CHECK_A_BYTE, _TO_EXPLAIN = 10_000_000, 100, 300_000
_HOLD_DEFINITIONS = ("$defs", "definitions")
_SAYS_WHAT_ELSE = ("additionalProperties", "unevaluatedProperties")
_COMPOSED = ("allOf", "anyOf", "oneOf", "$ref", "if", "dependentSchemas")
_LEADS_TO_FIELDS = frozenset(
    ("properties", "additionalProperties", "items", "prefixItems", "allOf", "anyOf", "oneOf", "$ref")
)
_MAY_CHANGE = frozenset((dict, list, float))


class ArgumentSchema:
    def __init__(self, schema: JsonObject) -> None:
        """Raises ValueError if the schema is not valid."""
        self.schema = drafts.closable(closed(schema))
        self._definitions = _definitions_of(self.schema)
        try:
            self._validator = _compiled(self.schema)
            self._is_metered = metering.is_recursive(self.schema)
            if self._is_metered:
                self._validator = _compiled(metering.metered(self.schema), {metering.KEYWORD: metering.Meter})
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            place = ".".join(map(str, getattr(error, "instance_path", ())))
            cause = f"{place and f'at {place}, '}{str(error).splitlines()[0]}"
            raise ValueError(f"not a usable JSON Schema: {cause}") from None

    def canonical(self, payload: JsonObject) -> JsonObject:
        """With defaults filled in, and 42.0 written 42 where an integer is asked for."""
        filled: JsonObject = _canonical(payload, self.schema, self._definitions)
        return filled

    def problems(self, payload: JsonObject) -> list[JsonObject]:
        if not self._is_metered:
            return [] if self._validator.is_valid(payload) else self._explained(payload)
        problem = "they are nested too deeply to be checked against this schema"
        try:
            with metering.allowance(_TO_CHECK + _TO_CHECK_A_BYTE * len(jsontext.dumps(payload))):
                is_valid = self._validator.is_valid(payload)
            problem = "they do not fit the schema, and are too large or too deeply nested to say where"
            with metering.allowance(_TO_EXPLAIN):
                return [] if is_valid else self._explained(payload)
        except metering.Exhausted:
            return [{"argument": "", "problem": problem}]

    def _explained(self, payload: JsonObject) -> list[JsonObject]:
        errors = []
        if len(jsontext.dumps(payload)) <= _LARGEST_FULLY_EXPLAINED:
            errors = list(islice(self._validator.iter_errors(payload), MOST_PROBLEMS))
        else:
            # The library finds every error before it gives the first, which takes seconds for a long list.
            try:
                self._validator.validate(payload)
            except jsonschema_rs.ValidationError as first:
                errors = [first]
        return [
            {"argument": ".".join(map(str, error.instance_path)), "problem": error.message[:500]}
            for error in errors
        ]


def _compiled(schema: JsonObject, keywords: JsonObject | None = None) -> jsonschema_rs.Validator:
    # Masked, because a message that quoted a value would carry it past redaction.
    return jsonschema_rs.validator_for(
        schema, offline=True, validate_formats=True, mask="the value", keywords=keywords
    )


def closed(schema: JsonObject) -> JsonObject:
    """The schema, refusing arguments that it does not declare unless it says otherwise."""
    definitions = _definitions_of(schema)
    result = {"type": "object", **_with_closed_parts(schema, definitions)}
    for holder in _HOLD_DEFINITIONS:
        if isinstance(held := schema.get(holder), dict):
            # A definition is closed where it is used, since another schema may extend it.
            result[holder] = {name: _with_closed_parts(one, definitions) for name, one in held.items()}
    return _shut(result)


def _definitions_of(schema: JsonObject) -> JsonObject:
    """By the reference that leads to each."""
    holders = (holder for holder in _HOLD_DEFINITIONS if isinstance(schema.get(holder), dict))
    return {f"#/{holder}/{name}": one for holder in holders for name, one in schema[holder].items()}


def _shut(schema: JsonObject) -> JsonObject:
    if any(keyword in schema for keyword in _SAYS_WHAT_ELSE):
        return schema
    composed = any(keyword in schema for keyword in _COMPOSED)
    return {**schema, "unevaluatedProperties" if composed else "additionalProperties": False}


def _closed_value(schema: Json, definitions: JsonObject) -> Json:
    if not isinstance(schema, dict) or _LEADS_TO_FIELDS.isdisjoint(schema):
        return schema
    result = _with_closed_parts(schema, definitions)
    return _shut(result) if _lists_its_fields(schema, definitions, set()) else result


def _with_closed_parts(schema: Json, definitions: JsonObject) -> Json:
    if not isinstance(schema, dict):
        return schema
    result = dict(schema)
    for keyword in ("items", "additionalProperties"):
        if keyword in schema:
            result[keyword] = _closed_value(schema[keyword], definitions)
    if isinstance(properties := schema.get("properties"), dict):
        result["properties"] = {name: _closed_value(one, definitions) for name, one in properties.items()}
    for keyword, close in (
        ("items", _closed_value),
        ("prefixItems", _closed_value),
        ("anyOf", _with_closed_parts),
        ("oneOf", _with_closed_parts),
    ):
        if isinstance(schema.get(keyword), list):
            result[keyword] = [close(one, definitions) for one in schema[keyword]]
    return result


def _lists_its_fields(schema: Json, definitions: JsonObject, followed: set[str]) -> bool:
    """Whether every object that it admits has declared fields. One that declares none is free-form."""
    if not isinstance(schema, dict):
        return False
    if schema.get("properties"):
        return True
    parts = list(schema["allOf"]) if isinstance(schema.get("allOf"), list) else []
    if (name := _definition_named(schema)) in definitions and name not in followed:
        followed.add(name)
        parts.append(definitions[name])
    choices = schema.get("anyOf") or schema.get("oneOf")
    objects = [one for one in choices if _may_be_an_object(one)] if isinstance(choices, list) else []
    return any(_lists_its_fields(one, definitions, followed) for one in parts) or (
        bool(objects) and all(_lists_its_fields(one, definitions, followed) for one in objects)
    )


def _definition_named(schema: JsonObject) -> str:
    return unescaped(str(schema.get("$ref", "")))


def _may_be_an_object(schema: Json) -> bool:
    return not isinstance(schema, dict) or "object" in str(schema.get("type", "object"))


def _canonical(value: Json, schema: Json, definitions: JsonObject) -> Json:
    if not isinstance(schema, dict):
        return value
    if "$ref" in schema:
        target = definitions.get(_definition_named(schema))
        schema = target | schema if isinstance(target, dict) else schema
    if type(value) is dict and (properties := schema.get("properties")):
        filled = {
            name: _canonical(item, properties.get(name), definitions) if type(item) in _MAY_CHANGE else item
            for name, item in value.items()
        }
        for name, declared in properties.items():
            # A default of null is how generators write "optional"; sending it could clear a field.
            if name not in filled and isinstance(declared, dict) and declared.get("default") is not None:
                filled[name] = deepcopy(declared["default"])
        return filled
    if type(value) is list and "items" in schema:
        return [_canonical(item, schema["items"], definitions) for item in value]
    if type(value) is float and value.is_integer() and "integer" in schema.get("type", ()):
        return int(value)
    return value
