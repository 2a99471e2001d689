"""Getting operations from where they are described: an OpenAPI document, or the upstream itself."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import urljoin, urlsplit

import aiohttp
from django.db import connection, transaction

from connectors import Driver, DriverError, Host, HostAccess, JsonObject
from connectors.kinds import driver_class
from connectors.transport import guarded_session, translate
from reach_admin.config import actions
from reach_admin.errors import Invalid, NotAllowed, Problem, Unavailable
from reach_admin.gateway import probing
from reach_admin.people.actor import Actor
from reach_admin.registry.actions.connectors import administered
from reach_admin.registry.actions.imports import ImportReport, import_operations
from reach_admin.registry.catalog import gateway_host
from reach_admin.registry.checks import needs_own_machine
from reach_admin.registry.models import Connector, Installation
from reach_admin.registry.openapi import MAX_DOCUMENT_BYTES, Imported, read_document

LONGEST_FETCH = 30
_MOST_REDIRECTS = 5


@dataclass
class Registered:
    created: bool
    url: str
    report: ImportReport
    notes: list[str] = field(default_factory=list)
    """What the admin may still have to do."""


def read_openapi(data: bytes) -> Imported:
    try:
        return read_document(data)
    except ValueError as error:
        raise Invalid(f"The document cannot be imported: {error}") from None


def fetch_openapi(actor: Actor, url: str) -> Imported:
    if not actor.has_anywhere("admin"):
        raise NotAllowed("Importing needs an admin.")
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise Invalid("A document's address starts with http:// or https://.")
    # Only an address that is itself local may lead to one, so a redirect cannot reach into this machine.
    local = needs_own_machine(actor, [HostAccess("address", parts.hostname)])
    connection.close()  # Nothing holds a connection while it waits on an upstream.
    imported = read_openapi(asyncio.run(_download(url, gateway_host(local=local))))
    origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    imported.url = imported.url or urljoin(origin, imported.base_path)
    return imported


async def _download(url: str, host: Host) -> bytes:
    data = bytearray()
    try:
        async with (
            asyncio.timeout(LONGEST_FETCH),
            guarded_session(host) as session,
            session.get(url, max_redirects=_MOST_REDIRECTS) as reply,
        ):
            if reply.status != 200:
                raise Unavailable(f"The document cannot be fetched: its server answered {reply.status}.")
            async for chunk in reply.content.iter_chunked(2**16):
                data += chunk
                if max(len(data), reply.content_length or 0) > MAX_DOCUMENT_BYTES:
                    raise Invalid(f"The document is larger than the limit of {MAX_DOCUMENT_BYTES:,} bytes.")
    except TimeoutError:
        raise Unavailable(f"The document did not arrive within {LONGEST_FETCH} s.") from None
    except aiohttp.TooManyRedirects:
        raise Unavailable("The document cannot be fetched: its server redirects too often.") from None
    except aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError:
        raise Invalid("The document's address, or one that it redirects to, is not a web address.") from None
    except (aiohttp.ClientError, DriverError) as error:
        cause = error if isinstance(error, DriverError) else translate(error)
        raise Unavailable(f"The document cannot be fetched. {cause.message}") from None
    return bytes(data)


def new_connector(imported: Imported) -> JsonObject:
    """As much of a connector as a document tells, without its operations."""
    settings = {"url": imported.url} if imported.url else {}
    described = {"description": imported.title} if imported.title else {}
    return {"kind": "http", **described, "settings": settings}


@transaction.atomic
def register_openapi(
    actor: Actor,
    name: str,
    imported: Imported,
    fields: JsonObject | None = None,
    *,
    picked: Collection[str] | None = None,
    revision: int | None = None,
) -> Registered:
    """Create or update an `http` connector, all or nothing. `fields` are as in the configuration file."""
    Installation.locked()
    exists = Connector.objects.visible_to(actor).filter(name=name).exists()
    current = administered(actor, name).document() if exists else new_connector(imported)
    if current["kind"] != "http":
        raise Invalid(f"{name} is a connector of the kind {current['kind']}. OpenAPI describes only `http`.")
    fields = fields or {}
    settings = {**current["settings"], **fields.get("settings", {})}
    if not settings.get("url"):
        cause = "the document does not give its server's address in full, so give the base URL"
        raise Invalid(Problem(("connectors", name, "settings", "url"), cause))
    wanted = {**current, **fields, "settings": settings}
    if not exists or wanted != current or revision is not None:
        actions.save_item(actor, "connectors", name, wanted, revision=revision if exists else 0)
    report = import_operations(actor, name, imported.operations, picked=picked)
    report.skipped[:0] = imported.skipped
    if len(report.skipped) == len(imported.skipped) + len(imported.operations):
        first = "".join(f" The first, {label}: {why}." for label, why in report.skipped[:1])
        raise Invalid(f"None of the document's operations can be imported.{first}")
    return Registered(not exists, settings["url"], report, notes(imported, settings))


def notes(imported: Imported, settings: JsonObject) -> list[str]:
    found = []
    if (url := settings.get("url")) and not url.rstrip("/").endswith(imported.base_path):
        found.append(f"The document's server ends in {imported.base_path}, but the base URL does not.")
    if imported.auth and not (settings.get("auth") or settings.get("headers")):
        asked = ", ".join(f"{name}: {value}" for name, value in imported.auth.items())
        found.append(f"The document asks for a credential ({asked}). Set it under `auth`.")
    found += [
        f"Some operations are served by '{name}'{f' at {address}' if address else ''}. They are refused "
        "until you add that name under `servers`, which sends it the credential too."
        for name, address in imported.servers.items()
        if name not in settings.get("servers", {})
    ]
    return found


def can_discover(kind: str) -> bool:
    try:
        return driver_class(kind).discover is not Driver.discover
    except DriverError:
        return False


def discover_operations(actor: Actor, name: str, *, picked: Collection[str] | None = None) -> ImportReport:
    """Import what an MCP or gRPC upstream lists now."""
    row = administered(actor, name)
    if not can_discover(row.kind):
        raise Invalid(f"A connector of the kind {row.kind} cannot list its upstream's operations.")
    found = probing.discover(actor, name)
    with transaction.atomic():
        Installation.locked()
        now = administered(actor, name)
        if (now.created_at, now.address) != (row.created_at, row.address):
            raise Unavailable("The connector's address changed while its upstream was being asked.")
        return import_operations(actor, name, found, picked=picked)
