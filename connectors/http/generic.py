"""`http.get` and its siblings: the agent names the path, within the connector's limits."""

from urllib.parse import parse_qsl

from connectors.base import Builtin
from connectors.errors import InvalidArguments
from connectors.http import paths, styles
from connectors.http.plan import FixedNames, Plan
from connectors.jsontext import JsonObject, dumps

_NO_OVERRIDES = FixedNames()
_ARGUMENTS: JsonObject = {
    "path": {
        "type": "string",
        "minLength": 1,
        "maxLength": 4096,
        "description": "The path under the connector's base URL, starting with a slash: /orders/42",
    },
    "query": {
        "type": "object",
        "description": "Query parameters by name. A list repeats the name; an object gives name[key]=value.",
    },
}
_BODY: JsonObject = {"body": {"description": "The request body, sent as JSON."}}


def _builtin(method: str, purpose: str, tags: tuple[str, ...] = ()) -> Builtin:
    return Builtin(
        description=f"Send a {method} request to this API to {purpose}. "
        "If another tool covers the same path, use that one: this one will refuse.",
        effect="read" if method == "GET" else "write",
        input={
            "type": "object",
            "properties": _ARGUMENTS if method == "GET" else _ARGUMENTS | _BODY,
            "required": ["path"],
            "additionalProperties": False,
        },
        tags=tags,
        summary=f"{method} {{path}}",
    )


BUILTINS = {
    "http.get": _builtin("GET", "read something"),
    "http.post": _builtin("POST", "create something or start an action"),
    "http.put": _builtin("PUT", "replace something"),
    "http.patch": _builtin("PATCH", "change part of something"),
    "http.delete": _builtin("DELETE", "remove something", tags=("delete",)),
}


def canonical(payload: JsonObject) -> JsonObject:
    """The path normalised, and a query written in it moved to where rules look for one."""
    path, _, inline = payload["path"].partition("?")
    query = payload.get("query") or {}
    if inline:
        moved: dict[str, list[str]] = {}
        for name, value in parse_qsl(inline, keep_blank_values=True):
            if name in query:
                raise InvalidArguments(f"'{name}' is in both the path and the query.", argument="path")
            moved.setdefault(name, []).append(value)
        query = {name: values if values[1:] else values[0] for name, values in moved.items()} | query
    result: JsonObject = {"path": paths.normalise(path)}
    if query := {name: value for name, value in query.items() if value is not None}:
        result["query"] = query
    if "body" in payload:
        result["body"] = payload["body"]
    return result


def plan(method: str, payload: JsonObject, fixed: FixedNames) -> Plan:
    pairs = [
        pair
        for name, value in payload.get("query", {}).items()
        for pair in styles.pairs(name, value, "deepObject" if isinstance(value, dict) else "form")
    ]
    for name, _ in pairs:
        fixed.refuse(name)
    made = Plan(method, paths.encoded(payload["path"]), styles.joined(pairs))
    if (body := payload.get("body")) is not None:
        for name in body if isinstance(body, dict) else ():
            _NO_OVERRIDES.refuse(name)
        made.body, made.shown_body, made.headers = dumps(body), body, {"Content-Type": "application/json"}
    return made
