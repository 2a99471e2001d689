"""A tool as each model API wants it. Those APIs refuse a whole request over one schema that they dislike."""

import re
from collections.abc import Callable, Iterator

from connectors import Json, JsonObject
from reach_admin.registry.arguments import closed
from reach_admin.registry.catalog import Tool

LONGEST_OPENAI_DESCRIPTION = 1024
PORTABLE_ARGUMENT = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_NOT_AT_THE_TOP = ("allOf", "anyOf", "oneOf", "$ref", "not", "enum", "const", "if", "then", "else", "$schema")
_HOLDS_ONE = ("items", "additionalProperties", "not", "if", "then", "else", "contains")
_HOLDS_LIST = ("allOf", "anyOf", "oneOf", "prefixItems")
_HOLDS_MAP = ("properties", "patternProperties", "$defs", "definitions")


def description_of(tool: Tool) -> str:
    return str(tool.definition.get("description", ""))


def schema_of(tool: Tool) -> JsonObject:
    """From the definition, because compiling thousands of validators just to list them would be wasteful."""
    return {"properties": {}, **closed(tool.definition.get("input", {}))}


def plain(tool: Tool, approval: str) -> JsonObject:
    output = tool.definition.get("output")
    return {
        "name": tool.tool_name,
        "connection": tool.listing.name,
        "operation": tool.name,
        "description": description_of(tool),
        "input_schema": schema_of(tool),
        "effect": tool.effect,
        "approval": approval,
        "tags": tool.tags,
        **({"output_schema": output} if output else {}),
    }


def openai(tool: Tool, approval: str) -> JsonObject:
    description = description_of(tool) or tool.full_name
    if len(description) > LONGEST_OPENAI_DESCRIPTION:
        description = description[: LONGEST_OPENAI_DESCRIPTION - 1] + "…"
    function = {"name": tool.tool_name, "description": description, "parameters": _portable(schema_of(tool))}
    return {"type": "function", "function": function}


def anthropic(tool: Tool, approval: str) -> JsonObject:
    schema = _with_odd_names_as_patterns(_portable(schema_of(tool)))
    return {
        "name": tool.tool_name,
        "description": description_of(tool) or tool.full_name,
        "input_schema": schema,
    }


def mcp(tool: Tool, approval: str) -> JsonObject:
    """With no `outputSchema`: a client would reject the result of a held, simulated or trimmed call."""
    schema, reads = schema_of(tool), tool.effect == "read"
    properties = {name: _as_object(one) for name, one in schema["properties"].items()}
    return {
        "name": tool.tool_name,
        "title": tool.full_name,
        "description": description_of(tool) or tool.full_name,
        "inputSchema": {**schema, "type": "object", "properties": properties},
        "annotations": {"readOnlyHint": reads, "destructiveHint": not reads, "idempotentHint": reads},
        "_meta": {"agent-reach/approval": approval, "agent-reach/tags": tool.tags},
    }


FORMATS: dict[str, Callable[[Tool, str], JsonObject]] = {
    "plain": plain,
    "openai": openai,
    "anthropic": anthropic,
    "mcp": mcp,
}


def _portable(schema: JsonObject) -> JsonObject:
    """One plain object at the top. It may accept more than the original, which still judges each call."""
    variants: dict[str, list[Json]] = {}
    required: list[str] = []
    alternatives: list[str] = []
    for part, certain in _parts(schema, schema, certain=True, seen=set()):
        for name, one in part.get("properties", {}).items():
            known = variants.setdefault(name, [])
            known += [] if one in known else [one]
        if certain:
            required += part.get("required", ())
        elif part.get("required"):
            alternatives.append(" and ".join(part["required"]))
    flat = {name: value for name, value in schema.items() if name not in _NOT_AT_THE_TOP}
    flat["type"] = "object"
    flat["properties"] = {name: one[0] if len(one) == 1 else {"anyOf": one} for name, one in variants.items()}
    if required:
        flat["required"] = list(dict.fromkeys(required))
    if alternatives:
        _explain(flat, f"Give {'; or '.join(dict.fromkeys(alternatives))}.")
    return _explicit(flat)


def _parts(
    part: Json, root: JsonObject, *, certain: bool, seen: set[str]
) -> Iterator[tuple[JsonObject, bool]]:
    """Each schema that describes the top-level object, and whether it always applies."""
    if not isinstance(part, dict):
        return
    yield part, certain
    if (reference := part.get("$ref")) and reference not in seen:
        seen.add(reference)
        target = root
        for step in reference.split("/")[1:]:
            target = target.get(step, {}) if isinstance(target, dict) else {}
        yield from _parts(target, root, certain=certain, seen=seen)
    for one in part.get("allOf", ()):
        yield from _parts(one, root, certain=certain, seen=seen)
    for one in (*part.get("anyOf", ()), *part.get("oneOf", ()), part.get("then"), part.get("else")):
        yield from _parts(one, root, certain=False, seen=seen)


def _explicit(schema: JsonObject) -> JsonObject:
    """In draft 2020-12, with `items` on every array, as OpenAI demands."""
    result = dict(schema)
    if isinstance(result.get("items"), list):
        result["prefixItems"], result["items"] = result["items"], result.pop("additionalItems", {})
    if "array" in result.get("type", ()):
        result.setdefault("items", {})
    for name, value in result.items():
        if name in _HOLDS_ONE and isinstance(value, dict):
            result[name] = _explicit(value)
        elif name in _HOLDS_LIST and isinstance(value, list):
            result[name] = [_explicit(_as_object(one)) for one in value]
        elif name in _HOLDS_MAP and isinstance(value, dict):
            result[name] = {key: _explicit(_as_object(one)) for key, one in value.items()}
    return result


def _with_odd_names_as_patterns(schema: JsonObject) -> JsonObject:
    """Anthropic limits the names in `properties`. A pattern says the same without renaming anything."""
    odd = [name for name in schema["properties"] if not PORTABLE_ARGUMENT.fullmatch(name)]
    for name in odd:
        pattern = re.sub(r"[\\^$.*+?()\[\]{}|]", r"\\\g<0>", name)
        schema.setdefault("patternProperties", {})[f"^{pattern}$"] = schema["properties"].pop(name)
    if odd:
        _explain(schema, f"It also takes these arguments, spelt exactly so: {', '.join(odd)}.")
    return schema


def _as_object(schema: Json) -> JsonObject:
    return schema if isinstance(schema, dict) else {} if schema else {"not": {}}


def _explain(schema: JsonObject, sentence: str) -> None:
    schema["description"] = f"{schema.get('description', '')} {sentence}".lstrip()
