"""A request body as arguments: its fields one by one where it has plain fields, else one `body`."""

from dataclasses import dataclass, field

from connectors.http.bodies import CONTENT_TYPES, FILE_SCHEMA
from connectors.jsontext import Json, JsonObject
from reach_admin.registry.openapi import keywords
from reach_admin.registry.openapi.document import Document, Unusable, listed, mapping, text
from reach_admin.registry.openapi.fields import Field, style_options
from reach_admin.registry.openapi.schemas import Converter, required_of, variants_of

_PREFERENCE = ("json", "form", "multipart", "text", "binary")
_MAX_PARTS = 500


@dataclass
class Body:
    fields: list[Field] = field(default_factory=list)
    binding: JsonObject = field(default_factory=dict)
    extra: Json = False
    """The schema of fields that the document allows without naming them."""


@dataclass
class _Object:
    """An object's schema with its allOf merged."""

    properties: dict[str, list[Json]] = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    extra: Json = False
    variants: list[Json] = field(default_factory=list)


def read(body: JsonObject, converter: Converter) -> Body:
    document = converter.document
    offers = [
        (_encoding(media_type, document.follow(document.follow(media).get("schema"))), media_type, media)
        for media_type, media in mapping(body.get("content")).items()
    ]
    if not offers:
        return Body()
    encoding, media_type, media = min(
        offers, key=lambda offer: (_PREFERENCE.index(offer[0]), offer[1] != "application/json")
    )
    media = document.follow(media)
    schema = media.get("schema")
    result = Body(binding={} if encoding == "json" else {"encoding": encoding})
    if "*" not in media_type and media_type != CONTENT_TYPES[encoding]:
        result.binding["content_type"] = media_type
    if encoding == "text":
        whole: JsonObject = {"type": "string", "description": f"The request body, as {media_type}."}
    elif encoding == "binary":
        whole = {**FILE_SCHEMA, "description": "The content to send."}
    else:
        merged = _merged(document, schema, loosely=encoding != "json")
        if merged.properties and not merged.variants:
            result.fields = _fields(merged, encoding, mapping(media.get("encoding")), converter)
            result.extra = converter.convert(merged.extra) if isinstance(merged.extra, dict) else merged.extra
            return result
        whole = converter.convert(schema) if encoding == "json" else {"type": "object"}
    required = body.get("required") is True
    result.fields = [Field("whole_body", "body", whole | keywords.annotations(body), required)]
    return result


def _encoding(media_type: str, schema: JsonObject) -> str:
    name = media_type.partition(";")[0].strip().lower()
    if name == CONTENT_TYPES["form"]:
        return "form"
    if name == CONTENT_TYPES["multipart"]:
        return "multipart"
    if keywords.is_file(schema):
        return "binary"
    if name.endswith(("/json", "+json")) or name in ("*/*", "application/*"):
        return "json"
    is_text = name.startswith("text/") or name.endswith(("xml", "yaml", "ndjson", "jsonl", "graphql", "sql"))
    return "text" if is_text else "binary"


def _merged(document: Document, schema: Json, *, loosely: bool) -> _Object:
    """Loosely, the fields of every variant count too: a form has nothing but fields."""
    merged, seen = _Object(), set()
    queue = [(schema, True)]
    for part, binding in queue:
        if len(queue) > _MAX_PARTS:
            raise Unusable(f"its body is composed of more than {_MAX_PARTS} schemas")
        if isinstance(ref := mapping(part).get("$ref"), str):
            if ref not in seen:
                seen.add(ref)
                queue.append((document.target(ref), binding))
            if document.refs_stand_alone:
                continue
        part = mapping(part)
        for name, each in mapping(part.get("properties")).items():
            if binding or name not in merged.properties:
                merged.properties.setdefault(name, []).append(each)
            elif each not in merged.properties[name]:
                merged.properties[name] = [{"anyOf": [*merged.properties[name], each]}]
        if binding:
            merged.required += required_of(part)
        if (extra := part.get("additionalProperties")) is True or isinstance(extra, dict):
            merged.extra = extra
        queue += [(each, binding) for each in listed(part.get("allOf"))]
        variants = [each for each in variants_of(part) if keywords.types_of(mapping(each)) != ["null"]]
        if loosely or len(variants) == 1:
            queue += [(each, binding and len(variants) == 1) for each in variants]
        else:
            merged.variants += variants
    return merged


def _fields(merged: _Object, encoding: str, details: JsonObject, converter: Converter) -> list[Field]:
    fields, required = [], set(merged.required)
    unlisted: dict[str, list[Json]] = {
        name: [{}] for name in merged.required if name not in merged.properties
    }
    for name, parts in (merged.properties | unlisted).items():
        if any(map(converter.is_read_only, parts)):
            continue
        schema = converter.convert({"allOf": parts} if parts[1:] else parts[0])
        found = Field("body", name, schema, name in required)
        if encoding != "json":
            _describe_part(found, converter.document, parts[0], mapping(details.get(name)), encoding)
        fields.append(found)
    return fields


def _describe_part(found: Field, document: Document, schema: Json, detail: JsonObject, encoding: str) -> None:
    schema = document.follow(schema)
    # An optional field is often written as "this or null".
    choices = [schema, *map(document.follow, variants_of(schema) + listed(schema.get("allOf")))]
    items = [document.follow(choice.get("items")) for choice in choices]
    content_type = text(detail.get("contentType"))
    found.options = style_options(detail, "body")
    if encoding == "multipart" and any(map(keywords.is_file, choices + items)):
        file = FILE_SCHEMA if any(map(keywords.is_file, choices)) else {"type": "array", "items": FILE_SCHEMA}
        found.schema, found.options = file | keywords.annotations(schema), {"style": "file"}
    elif "style" not in detail and "explode" not in detail:
        is_object = any("object" in keywords.types_of(choice) or "properties" in choice for choice in choices)
        if "json" in content_type or (is_object and encoding == "form"):
            found.options = {"style": "json"}
    if encoding == "multipart" and content_type and not set(content_type) & set(",*"):
        found.options["content_type"] = content_type


def query_fields(parameter: JsonObject, converter: Converter) -> list[Field]:
    """OpenAPI 3.2 can describe the whole query string as one form."""
    body = read(parameter, converter)
    if body.binding.get("encoding") != "form" or any(each.to != "body" for each in body.fields):
        raise Unusable("its query string is not a form with named fields")
    return [Field("query", each.name, each.schema, each.required, each.options) for each in body.fields]
