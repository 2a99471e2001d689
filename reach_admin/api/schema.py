"""The OpenAPI document."""

from functools import cache
from http import HTTPStatus
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from drf_spectacular.contrib.pydantic import PydanticExtension
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.plumbing import ResolvedComponent

from connectors import JsonObject, jsontext
from reach_admin.api.replies.calls import FAILURES


class _Models(PydanticExtension):  # type: ignore[no-untyped-call]
    """Describes what a model accepts, where the library describes what it would write."""

    priority = 1

    def map_serializer(self, auto_schema: Any, direction: str) -> JsonObject:
        schema: JsonObject = self.target.model_json_schema(ref_template="#/components/schemas/{model}")
        for name, part in schema.pop("$defs", {}).items():
            component = ResolvedComponent(name, "schemas", part, name)  # type: ignore[no-untyped-call]
            auto_schema.registry.register_on_missing(component)
        return schema


def _json(description: str, schema: JsonObject) -> JsonObject:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _object(**types: str) -> JsonObject:
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(types)}


def _check(name: str, answers: dict[str, str]) -> JsonObject:
    responses = {status: _json(meaning, _object(ok="boolean")) for status, meaning in answers.items()}
    return {"get": {"operationId": name, "tags": ["health"], "responses": responses}}


_HOOK = {
    "operationId": "receive_event",
    "description": "Takes a webhook for an `events` connector. Its signature stands in for a key.",
    "tags": ["hooks"],
    "parameters": [{"in": "path", "name": "connector", "required": True, "schema": {"type": "string"}}],
    "requestBody": {**_json("The event.", {}), "required": True},
    "responses": {
        "200": _json("It is stored.", _object(id="string", duplicate="boolean")),
        **dict.fromkeys(map(str, FAILURES), _json("", {"$ref": "#/components/schemas/Envelope"})),
    },
}
_OUTSIDE_DRF = {
    "/api/hooks/{connector}": {"post": _HOOK},
    "/healthz": _check("healthz", {"200": "The process is alive."}),
    "/readyz": _check("readyz", {"200": "It can serve calls.", "503": "It cannot."}),
}


def _sharpen(method: str, operation: JsonObject) -> None:
    if method == "put":
        operation["requestBody"]["required"] = True
    for parameter in operation.get("parameters", ()):
        # A query string has no null: the parameter is left out.
        if either := parameter["schema"].get("anyOf"):
            given = [one for one in either if one != {"type": "null"}]
            parameter["schema"] = {"anyOf": given} if given[1:] else given[0]
    for status, response in operation["responses"].items():
        response["description"] = HTTPStatus(int(status)).phrase


@cache
def _document() -> bytes:
    """Anyone may ask for it, and it is slow to make."""
    document = SchemaGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]
    for methods in document["paths"].values():
        for method, operation in methods.items():
            _sharpen(method, operation)
    return jsontext.dumps({**document, "paths": document["paths"] | _OUTSIDE_DRF})


@require_safe
def schema(request: HttpRequest) -> HttpResponse:
    return HttpResponse(_document(), content_type="application/json")
