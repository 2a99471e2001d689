"""Swagger 2.0's parameters, rewritten as OpenAPI 3 has them."""

from connectors.jsontext import JsonObject
from reach_admin.registry.openapi.document import is_true, mapping, text

_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}


def upgrade(
    parameters: list[JsonObject], consumes: list[str], method: str
) -> tuple[list[JsonObject], JsonObject]:
    """The parameters that stay parameters, and the request body that the others make."""
    plain: list[JsonObject] = []
    fields: list[JsonObject] = []
    body: JsonObject = {}
    for parameter in parameters:
        if parameter.get("in") == "body":
            media = {"schema": parameter.get("schema")}
            body = parameter | {"content": dict.fromkeys(consumes or ["application/json"], media)}
        elif parameter.get("in") != "formData":
            plain.append(_with_schema(parameter))
        elif method in ("GET", "HEAD"):
            plain.append(_with_schema(parameter | {"in": "query"}))
        else:
            fields.append(_with_schema(parameter))
    return plain, _form(fields, consumes) if fields else body


def _with_schema(parameter: JsonObject) -> JsonObject:
    schema = parameter.get("schema") or {key: value for key, value in parameter.items() if key != "required"}
    upgraded = parameter | {"schema": schema}
    if parameter.get("in") in ("query", "formData") and mapping(schema).get("type") == "array":
        written = text(parameter.get("collectionFormat"))
        upgraded |= {"style": _STYLES.get(written, "form"), "explode": written == "multi"}
    return upgraded


def _form(fields: list[JsonObject], consumes: list[str]) -> JsonObject:
    named = {text(field.get("name")): field for field in fields}
    has_file = any("file" in (field.get("type"), mapping(field.get("items")).get("type")) for field in fields)
    schema = {
        "type": "object",
        "properties": {name: field["schema"] for name, field in named.items()},
        "required": [name for name, field in named.items() if is_true(field.get("required"))],
    }
    media_type = _MULTIPART if has_file or (_MULTIPART in consumes and _FORM not in consumes) else _FORM
    return {"required": True, "content": {media_type: {"schema": schema, "encoding": named}}}
