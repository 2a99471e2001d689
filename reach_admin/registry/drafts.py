"""Drafts 4, 6 and 7 of JSON Schema, which many MCP servers write, cannot close a composed object."""

from connectors import JsonObject, jsontext
from reach_admin.registry.schema_parts import subschemas

# The oldest with `unevaluatedProperties`. Unlike the next, it still takes a list for `items`.
_CLOSABLE = "https://json-schema.org/draft/2019-09/schema"


def closable(schema: JsonObject) -> JsonObject:
    """The same schema, in a draft that can refuse whatever none of its parts declares."""
    draft = str(schema.get("$schema"))
    if "json-schema.org/draft-0" not in draft:
        return schema
    copy: JsonObject = jsontext.loads(jsontext.dumps(schema))
    identifier = "id" if "draft-04" in draft else "$id"
    for part in list(subschemas(copy)):
        part.pop("$schema", None)
        if isinstance(part.get(identifier), str):
            address, _, anchor = part.pop(identifier).partition("#")
            if address:
                part["$id"] = address
            if anchor[:1].isalpha():
                part["$anchor"] = anchor
        for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if isinstance(part.get(exclusive), bool) and part.pop(exclusive) and bound in part:
                part[exclusive] = part.pop(bound)
    return {**copy, "$schema": _CLOSABLE}
