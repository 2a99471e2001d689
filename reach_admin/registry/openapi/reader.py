"""Walks a document's operations, and keeps those that the driver and the validator both accept."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

import jsonschema_rs
from pydantic import ValidationError

from connectors import Operation, jsontext
from connectors.http import checks
from connectors.http.binding import Binding
from connectors.http.plan import FixedNames
from connectors.http.route import Route
from connectors.http.settings import server_name
from connectors.jsontext import JsonObject
from reach_admin.registry import documents
from reach_admin.registry.openapi import service
from reach_admin.registry.openapi.document import Document, Unusable, mapping, text
from reach_admin.registry.openapi.names import Names, is_safe, slug
from reach_admin.registry.openapi.operations import Entry, Translator

MAX_DOCUMENT_BYTES = 50_000_000
_MAX_OPERATIONS = 50_000
_METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace", "query")
_SCHEMA_BYTES_IN_ALL = 14_000_000
_SCHEMA_BYTES_EACH = (4_000, 200_000)


@dataclass
class Imported:
    title: str
    description: str
    url: str | None
    """The first server, if the document gives it in full."""
    base_path: str
    """That server's path, which any other base URL for this API probably ends with too."""
    auth: JsonObject | None
    """The `auth` setting as far as the document tells it: without secrets or a client id."""
    servers: dict[str, str | None] = field(default_factory=dict)
    """Other servers that operations name, with their URLs. Those operations need the `servers` setting."""
    operations: dict[str, JsonObject] = field(default_factory=dict)
    skipped: list[tuple[str, str]] = field(default_factory=list)


def read_document(data: bytes) -> Imported:
    """Raises ValueError for a document that gives nothing to import. Nothing is fetched."""
    document = Document(documents.parse(data, limit=MAX_DOCUMENT_BYTES), len(data))
    skipped: list[tuple[str, str]] = []
    entries = _entries(document, skipped)
    first = service.first_server(document) or next(
        (entry.servers[0] for entry in entries if entry.servers), ""
    )
    info, own_url = mapping(document.root.get("info")), service.absolute(first)
    imported = Imported(
        title=text(info.get("title"), 200),
        description=text(info.get("description") or info.get("summary")),
        url=own_url,
        base_path=urlsplit(own_url).path if own_url else first if first.startswith("/") else "",
        auth=service.auth_hint(document, own_url),
        skipped=skipped,
    )
    _translate(document, entries, imported, first)
    return imported


def _entries(document: Document, skipped: list[tuple[str, str]]) -> list[Entry]:
    entries = []
    for path, item in (
        mapping(document.root.get("paths")) | mapping(document.root.get("x-ms-paths"))
    ).items():
        if path.startswith("x-"):
            continue
        try:
            item = document.follow(item)
        except Unusable as error:
            skipped.append((text(path, 300), str(error)))
            continue
        operations = {key: value for key, value in item.items() if key.lower() in _METHODS}
        for method, operation in (operations | mapping(item.get("additionalOperations"))).items():
            entries.append(Entry(method.upper(), path, item, mapping(operation)))
        if len(entries) > _MAX_OPERATIONS:
            raise ValueError(f"the document has more than {_MAX_OPERATIONS:,} operations")
    if not entries and not skipped:
        raise ValueError("the document has no operations under 'paths'")
    return entries


def _translate(document: Document, entries: list[Entry], imported: Imported, first: str) -> None:
    least, most = _SCHEMA_BYTES_EACH
    with_bodies = sum(entry.method in ("POST", "PUT", "PATCH") for entry in entries)
    translator = Translator(document, max(least, min(most, _SCHEMA_BYTES_IN_ALL // (with_bodies or 1))))
    for name, entry in zip(_names(entries), entries, strict=True):
        try:
            if "$ref" in entry.operation:
                entry = Entry(entry.method, entry.path, entry.item, document.follow(entry.operation))
            prefix = _prefix(entry.servers or [first], first)
            operation = translator.translate(entry, prefix or "")
            if prefix is None:
                operation["binding"]["server"] = server = server_name(entry.servers[0]) or "/"
                imported.servers[server] = service.absolute(entry.servers[0])
            written = jsontext.dumps(operation)
            document.spend(len(written))
            imported.operations[name] = _verified(name, written)
        except Unusable as error:
            imported.skipped.append((entry.label, str(error)))
        except RecursionError, TypeError:
            imported.skipped.append((entry.label, "its schema is nested too deeply"))


def _names(entries: list[Entry]) -> list[str]:
    """Names that the document chose are claimed first, so that a made-up one never displaces them."""
    names = Names()
    chosen = [
        names.claim(entry.id) if is_safe(entry.id) and entry.id not in names else "" for entry in entries
    ]
    for position, entry in enumerate(entries):
        if not chosen[position]:
            by_route = slug(f"{entry.method.lower()} {entry.path}")
            own = slug(entry.id) if entry.id.isascii() else ""
            chosen[position] = names.claim(own, slug(f"{own}_{by_route}")) if own else names.claim(by_route)
    return chosen


def _prefix(servers: list[str], base: str) -> str | None:
    """What lies between the connector's URL and the operation's path; None if it is served elsewhere."""
    for server in servers:
        # A server given as a path alone is on the same host.
        start = base if "://" in server or not service.absolute(base) else urlsplit(base).path
        if (server + "/").startswith(start + "/"):
            return server.removeprefix(start)
    return None


def _verified(name: str, written: bytes) -> JsonObject:
    """Read back from its text, so that operations share nothing with each other."""
    if b"\\u0000" in written.replace(b"\\\\", b""):
        raise Unusable("a name or a value in it holds a NUL character")
    operation: JsonObject = jsontext.loads(written)
    try:
        binding = Binding.model_validate(operation["binding"])
        checks.check(Route(Operation(name, operation["effect"], operation["input"], binding), FixedNames()))
        jsonschema_rs.Draft202012Validator(operation["input"], offline=True)
    except ValidationError as error:
        [first, *_] = error.errors()
        raise Unusable(
            f"its {'.'.join(map(str, first['loc'])) or 'request'} is not supported: {first['msg']}"
        ) from None
    except ValueError as error:
        raise Unusable(text(str(error).partition("\n")[0], 300)) from None
    return operation
