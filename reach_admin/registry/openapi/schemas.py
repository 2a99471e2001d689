"""A document's schemas as JSON Schema 2020-12 for requests. References stay, for `bundle` to settle."""

from connectors.jsontext import Json, JsonObject, as_text
from reach_admin.registry.openapi import keywords
from reach_admin.registry.openapi.document import Document, Unusable, is_true, listed, mapping, strings

SCHEMA_MAPS = ("properties", "patternProperties")
SCHEMA_LISTS = ("allOf", "anyOf", "prefixItems")
ONE_SCHEMA = ("items", "additionalProperties", "propertyNames", "not")


class Converter:
    def __init__(self, document: Document, *, keep_defaults: bool) -> None:
        """The gateway fills defaults in. In an update, that would reset fields that the agent left alone."""
        self.document = document
        self._keep_defaults = keep_defaults

    def convert(self, schema: Json, own_ref: str | None = None) -> JsonObject:
        self.document.spend()
        if not isinstance(schema, dict):
            return {"not": {}} if schema is False else {}
        result = keywords.annotations(schema)
        is_reference = isinstance(schema.get("$ref"), str)
        if not (is_reference and self.document.refs_stand_alone):
            result |= keywords.constraints(schema)
            self._add_properties(schema, result)
            self._add_items(schema, result)
            self._add_compositions(schema, result, own_ref)
        if is_reference:
            result["$ref"] = schema["$ref"]
        if is_true(schema.get("nullable")) or is_true(schema.get("x-nullable")):
            result = keywords.nullable(result)
        if schema.get("default") is not None:
            self._add_default(schema["default"], result)
        return result

    def is_read_only(self, schema: Json) -> bool:
        try:
            return is_true(self.document.follow(schema).get("readOnly"))
        except Unusable:
            return False

    def _add_properties(self, schema: JsonObject, result: JsonObject) -> None:
        if given := mapping(schema.get("properties")):
            kept = {name: field for name, field in given.items() if not self.is_read_only(field)}
            result["properties"] = {name: self.convert(field) for name, field in kept.items()}
            if required := [name for name in required_of(schema) if name in kept or name not in given]:
                result["required"] = required
                # The gateway refuses fields that are not listed, even required ones.
                result["properties"] |= {name: {} for name in required if name not in given}
            else:
                result.pop("required", None)
        patterns = mapping(schema.get("patternProperties"))
        if not all(keywords.usable_pattern(pattern) == pattern for pattern in patterns):
            return
        if patterns:
            result["patternProperties"] = {
                pattern: self.convert(field) for pattern, field in patterns.items()
            }
        for key in ("additionalProperties", "propertyNames"):
            if isinstance(value := schema.get(key), bool | dict):
                result[key] = value if isinstance(value, bool) else self.convert(value)

    def _add_items(self, schema: JsonObject, result: JsonObject) -> None:
        items = schema.get("items")
        if isinstance(items, dict):
            result["items"] = self.convert(items)
        if leading := listed(schema.get("prefixItems")) or listed(items):
            result["prefixItems"] = [self.convert(item) for item in leading]
        # Authors often put the values that a list's items may take on the list.
        if (
            "array" in keywords.types_of(result)
            and result.get("enum")
            and not isinstance(result["enum"][0], list)
        ):
            result["items"] = {"enum": result.pop("enum")} | result.get("items", {})

    def _add_compositions(self, schema: JsonObject, result: JsonObject, own_ref: str | None) -> None:
        parts = [self.convert(self._as_parent(part, own_ref)) for part in listed(schema.get("allOf"))]
        # The variants of a oneOf overlap in most documents, so that no value would match exactly one.
        for key in ("anyOf", "oneOf"):
            if variants := [self.convert(variant) for variant in listed(schema.get(key))]:
                if "anyOf" in result:
                    parts.append({"anyOf": variants})
                else:
                    result["anyOf"] = variants
        if len(parts) == 1 and list(parts[0]) == ["$ref"] and "$ref" not in schema:
            result |= parts[0]
        elif parts:
            result["allOf"] = parts
        # Conversion only ever loosens a schema, and under `not` that would tighten it.
        if (negated := mapping(schema.get("not"))) and keywords.constraints(negated) == negated:
            result["not"] = negated

    def _as_parent(self, part: Json, child_ref: str | None) -> Json:
        """A parent that lists its children, each of which extends it, would send a validator in circles."""
        if child_ref and isinstance(mapping(part).get("$ref"), str):
            parent = self.document.follow(part)
            if any(mapping(variant).get("$ref") == child_ref for variant in variants_of(parent)):
                return {key: value for key, value in parent.items() if key not in ("oneOf", "anyOf")}
        return part

    def _add_default(self, default: Json, result: JsonObject) -> None:
        """A default that its own schema refuses would fail every call that leaves the argument out."""
        outline = self._outline(result, depth=4)
        default = keywords.typed(default, keywords.types_of(outline))
        if not keywords.accepts(outline, default):
            return
        if self._keep_defaults:
            result["default"] = default
        else:
            result["description"] = (
                f"{result.get('description', '')} Default: {as_text(default)[:200]}".strip()
            )

    def _outline(self, schema: JsonObject, depth: int) -> JsonObject:
        """A converted schema with the constraints of its references in their place."""
        outline = {
            key: value for key, value in schema.items() if key not in ("$ref", *SCHEMA_MAPS, *ONE_SCHEMA)
        }
        for key in SCHEMA_LISTS:
            if key in schema:
                outline[key] = [self._outline(part, depth - 1) if depth else {} for part in schema[key]]
        if "items" in schema and depth:
            outline["items"] = self._outline(schema["items"], depth - 1)
        if "$ref" in schema:
            outline = keywords.constraints(self.document.follow({"$ref": schema["$ref"]})) | outline
        return outline


def required_of(schema: JsonObject) -> list[str]:
    """Including properties marked `required: true`, as older drafts had it."""
    marked = [
        name
        for name, field in mapping(schema.get("properties")).items()
        if mapping(field).get("required") is True
    ]
    return list(dict.fromkeys(strings(schema.get("required")) + marked))


def variants_of(schema: JsonObject) -> list[Json]:
    return listed(schema.get("oneOf")) + listed(schema.get("anyOf"))
