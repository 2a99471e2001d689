"""One operation of a document, written as the configuration file has it."""

import re
from dataclasses import dataclass

from connectors.jsontext import JsonObject
from reach_admin.registry.openapi import bodies, fields, service, swagger
from reach_admin.registry.openapi.bundle import Bundler
from reach_admin.registry.openapi.document import Document, is_true, listed, mapping, strings, text
from reach_admin.registry.openapi.fields import Field
from reach_admin.registry.openapi.names import Names, digest, is_safe, slug
from reach_admin.registry.openapi.schemas import Converter

_READS = ("GET", "HEAD")
_WITH_BODY = ("POST", "PUT", "PATCH", "QUERY")
_UPDATE_WORDS = {"update", "edit", "modify", "change", "patch", "set", "upsert"}
_WORD = re.compile("[A-Z]?[a-z]+")


@dataclass(frozen=True)
class Entry:
    method: str
    path: str
    item: JsonObject
    operation: JsonObject

    @property
    def id(self) -> str:
        return text(self.operation.get("operationId"))

    @property
    def label(self) -> str:
        return text(f"{self.method} {self.path}" + (f" ({self.id})" if self.id else ""), 300)

    @property
    def servers(self) -> list[str]:
        return service.servers(self.operation) or service.servers(self.item)

    def may_update(self) -> bool:
        if self.method != "POST":
            return self.method in ("PUT", "PATCH")
        words = {word.lower() for word in _WORD.findall(f"{self.id} {self.path}")}
        return bool(words & _UPDATE_WORDS) or self.path.rstrip("/").removesuffix(".json").endswith("}")


class Translator:
    def __init__(self, document: Document, budget: int) -> None:
        self._document = document
        self._key_places = service.key_places(document)
        self._bundlers = {
            keep: Bundler(Converter(document, keep_defaults=keep), budget) for keep in (True, False)
        }

    def translate(self, entry: Entry, prefix: str) -> JsonObject:
        bundler = self._bundlers[not entry.may_update()]
        parameters, body = self._inputs(entry, bundler.converter)
        pieces, parameters = fields.settle_path(entry.path, parameters)
        named = _named(parameters + body.fields)
        aliases = {id(each): alias for alias, each in named.items()}
        path = "".join(piece if isinstance(piece, str) else f"{{{aliases[id(piece)]}}}" for piece in pieces)
        binding: JsonObject = {"method": entry.method, "path": prefix + path, **body.binding}
        if arguments := _placements(named, entry.method, "encoding" in binding):
            binding["arguments"] = arguments
        if accept := self._accept(entry):
            binding["headers"] = {"Accept": accept}
        schema: JsonObject = {
            "type": "object",
            "properties": {alias: each.schema for alias, each in named.items()},
        }
        if required := [alias for alias, each in named.items() if each.required]:
            schema["required"] = required
        schema["additionalProperties"] = body.extra if entry.method in _WITH_BODY else False
        return {
            "description": _description(entry),
            "effect": "read" if entry.method in _READS else "write",
            "risk": "low" if entry.method in _READS else "high",
            "tags": _tags(entry),
            "binding": binding,
            "input": bundler.bundle(schema),
        }

    def _inputs(self, entry: Entry, converter: Converter) -> tuple[list[Field], bodies.Body]:
        document = self._document
        merged: dict[tuple[str, str], JsonObject] = {}
        for parameter in map(
            document.follow, listed(entry.item.get("parameters")) + listed(entry.operation.get("parameters"))
        ):
            place, name = text(parameter.get("in")), text(parameter.get("name"))
            if parameter and not self._is_credential(place, name.lower(), parameter):
                merged[place, name.lower() if place == "header" else name] = parameter
        parameters, body = list(merged.values()), document.follow(entry.operation.get("requestBody"))
        if document.swagger or any(place in ("body", "formData") for place, _ in merged):
            consumes = strings(entry.operation.get("consumes")) or strings(document.root.get("consumes"))
            parameters, made = swagger.upgrade(parameters, consumes, entry.method)
            body = body or made
        found: list[Field] = []
        for parameter in parameters:
            if parameter.get("in") == "querystring":
                found += bodies.query_fields(parameter, converter)
            elif each := fields.from_parameter(parameter, converter):
                found.append(each)
        # Servers and proxies may drop the body of a GET, so one is sent only where it is demanded.
        if entry.method in _READS and not is_true(body.get("required")):
            body = {}
        return found, bodies.read(body, converter)

    def _is_credential(self, place: str, name: str, parameter: JsonObject) -> bool:
        described = text(parameter.get("description")).lower().startswith("authentication token")
        return (place, name) in self._key_places or (name == "token" and place != "path" and described)

    def _accept(self, entry: Entry) -> str | None:
        """A vendor's own JSON type, if the operation answers in no plain one."""
        offered = strings(entry.operation.get("produces")) or strings(self._document.root.get("produces"))
        for status, response in mapping(entry.operation.get("responses")).items():
            if status.startswith("2"):
                offered += mapping(mapping(response).get("content"))
        if any(name.startswith("application/json") for name in offered):
            return None
        return next(
            (name for name in offered if re.fullmatch(r"(?=[ -~]*\Z)application/vnd\..*\+json.*", name)), None
        )


def _named(found: list[Field]) -> dict[str, Field]:
    """A safe name stays, and the rest get aliases. Where names clash, the first keeps its own."""
    names, kept = Names(), {}
    for position, each in enumerate(found):
        if is_safe(each.name) and each.name not in names:
            kept[position] = names.claim(each.name)
    named = {}
    for position, each in enumerate(found):
        alias = kept.get(position)
        if alias is None:
            plain = slug(each.name) or f"field_{digest(each.name)}"
            alias = names.claim(plain, slug(f"{'request' if each.to == 'whole_body' else each.to}_{plain}"))
            if not slug(each.name):
                each.schema = each.schema | {
                    "description": f"{each.name}: {each.schema.get('description', '')}".rstrip(": ")
                }
        named[alias] = each
    return named


def _placements(named: dict[str, Field], method: str, encoded: bool) -> JsonObject:
    """Only what the driver would not assume."""
    assumed = "body" if method in _WITH_BODY else None if encoded else "query"
    arguments = {}
    for alias, each in named.items():
        placement: JsonObject = {} if each.to in ("path", assumed) else {"to": each.to}
        if alias != each.name and each.to != "whole_body":
            placement["name"] = each.name
        if placement := placement | each.options:
            arguments[alias] = placement
    return arguments


def _description(entry: Entry) -> str:
    own = [text(entry.operation.get(key)) for key in ("summary", "description")]
    summary, detail = own if any(own) else [text(entry.item.get(key)) for key in ("summary", "description")]
    joined = detail if detail.startswith(summary) else f"{summary}\n\n{detail}".strip()
    lead = "Deprecated. " if is_true(entry.operation.get("deprecated")) else ""
    return text(lead + (joined or f"{entry.method} {entry.path}"))


def _tags(entry: Entry) -> list[str]:
    tags = [text(tag, 64) for tag in strings(entry.operation.get("tags"))[:10]]
    return list(dict.fromkeys(filter(None, [*tags, "delete" if entry.method == "DELETE" else ""])))
