"""Adding a connector: of a kind, from a preset, or from an OpenAPI document."""

import re
from copy import deepcopy

from django.contrib import messages
from django.http import HttpResponse

from connectors import Misconfigured
from connectors.http.presets import PRESETS
from connectors.kinds import driver_class, kinds
from reach_admin.console.connectors.common import naming, require_may_add
from reach_admin.console.connectors.forms import connector_schema
from reach_admin.console.pages import Request, go, page, show
from reach_admin.console.schemaforms import SchemaForm, without
from reach_admin.console.schemaforms.editing import REFUSALS, Editor
from reach_admin.errors import Invalid, NotFound, Unavailable
from reach_admin.gateway import importing
from reach_admin.registry.openapi import MAX_DOCUMENT_BYTES, Imported

JUST_ADDED = "connector_to_probe"
# Asking each driver for its title would load every library into the web process.
KINDS = {
    "http": ("HTTP API", "REST, XML or GraphQL, with operations that you declare."),
    "sql": ("SQL database", "PostgreSQL, MySQL, MariaDB or SQLite."),
    "mcp": ("MCP server", "Its tools, pinned as you accepted them."),
    "grpc": ("gRPC service", "Unary methods, found by reflection."),
    "redis": ("Redis", "Keys, hashes, lists and streams under a prefix."),
    "file": ("Files", "A local folder or an S3 bucket."),
    "vector": ("Vector search", "Search and upsert on pgvector."),
    "queue": ("Message queue", "Publish to RabbitMQ, with confirms."),
    "mail": ("Mail drafts", "Create drafts over IMAP. It never sends."),
    "calendar": ("Calendar", "List and create events over CalDAV."),
    "flow": ("Flows", "Several calls offered as one operation."),
    "events": ("Events", "Webhooks that agents can poll."),
}


@page("admin")
def choose(request: Request) -> HttpResponse:
    require_may_add(request.actor)
    if request.method == "POST":
        return _import(request)
    known = [kind for kind in {**KINDS, **dict.fromkeys(kinds())} if kind in kinds()]
    cards = [(kind, *KINDS.get(kind, (kind, "From a plugin."))) for kind in known]
    for name, preset in PRESETS.items():
        title, _, about = preset["description"].partition(": ")
        cards.append((name, title, f"{about}."))
    return show(request, "connectors/choose.html", {"cards": cards})


@page("admin")
def create(request: Request, kind: str) -> HttpResponse:
    require_may_add(request.actor)
    named, initial = naming(request.actor)
    initial |= {"kind": kind}
    if preset := deepcopy(PRESETS.get(kind)):
        initial |= {"name": kind, **preset}
        if not request.actor.has("admin"):
            initial["settings"]["auth"].pop("token")  # Only they may read the gateway's variables.
    try:
        driver = driver_class(initial["kind"])
    except Misconfigured as error:
        raise (Unavailable if kind in kinds() else NotFound)(error.message) from None
    editor = Editor(request, connector_schema(initial["kind"], driver, named, is_new=True), initial)
    if name := editor.saved_item("connectors"):
        request.session[JUST_ADDED] = name
        return go(request, "connector", name)
    title = preset["description"].partition(":")[0] if preset else driver.title
    context = {"editor": editor, "title": title, "connects": bool(driver.settings_model.model_fields)}
    return show(request, "connectors/create.html", context, status=editor.status)


def sent_document(request: Request) -> Imported:
    if file := request.FILES.get("document"):
        return importing.read_openapi(file.read(MAX_DOCUMENT_BYTES + 1))
    if url := request.POST.get("document_url", "").strip():
        return importing.fetch_openapi(request.actor, url)
    raise Invalid("Choose an OpenAPI file, or give its address.")


def _import(request: Request) -> HttpResponse:
    """The page keeps the file and sends it twice: once to be read, and once more with the admin's answers."""
    imported = sent_document(request)
    named, initial = naming(request.actor)
    initial |= {"name": _name_for(imported.title), **importing.new_connector(imported)}
    initial["settings"] |= {"auth": imported.auth} if imported.auth else {}
    schema = without(connector_schema("http", driver_class("http"), named, is_new=True), "probe")
    answered = request.POST.get("step") == "import"
    form = SchemaForm(schema, initial, request.POST if answered else None)
    picked, status = set(request.POST.getlist("pick") if answered else imported.operations), 200
    if answered:
        name = ""
        try:
            fields = dict(form.document())
            name = str(fields.pop("name", ""))
            # What the admin has cleared must not come back from the document.
            fields = {"description": "", **fields, "settings": {"url": "", **fields.get("settings", {})}}
            done = importing.register_openapi(
                request.actor, name, imported, fields, picked=picked, revision=0
            )
        except REFUSALS as error:
            form.refuse(error, "connectors", name, moved=lambda place: place or ("name",))
            status = error.http_status
        else:
            messages.success(request, f"Operations imported: {len(done.report.offered)}.")
            for note in [
                *done.notes,
                *(
                    f"Left out {label}: {why}."
                    for label, why in done.report.skipped[len(imported.skipped) :][:5]
                ),
            ]:
                messages.warning(request, note)
            request.session[JUST_ADDED] = name
            return go(request, "connector", name)
    rows = [{"name": name, "picked": name in picked, **one} for name, one in imported.operations.items()]
    context = {"imported": imported, "form": form, "rows": rows, "picked": len(picked)}
    return show(request, "connectors/choose.html", context, status=status)


def _name_for(title: str) -> str:
    words = [
        word
        for word in re.findall(r"[a-z0-9]+", title.lower())
        if word not in ("api", "swagger", "openapi", "the")
    ]
    return "-".join([*words[:1], *filter(str.isalpha, words[1:2])])[:40] or "api"
