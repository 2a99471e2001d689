"""Keys: made, shown once with ways to use them, rotated and revoked."""

import shlex

from django.contrib import messages
from django.http import HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from connectors import Json, JsonObject, jsontext
from reach_admin import tokens
from reach_admin.access.actions import keys
from reach_admin.access.specs import KeySpec
from reach_admin.console.agents.common import Viewed
from reach_admin.console.agents.reach import ALLOWED, access
from reach_admin.console.pages import Request, go, page
from reach_admin.console.schemaforms import SchemaForm, schema_of, tuned
from reach_admin.console.schemaforms.editing import REFUSALS
from reach_admin.console.schemaforms.form import posted
from reach_admin.console.schemaforms.schemas import plain
from reach_admin.errors import Invalid, NotFound
from reach_admin.registry.catalog import Tool
from reach_admin.registry.specs import DAY
from reach_admin.registry.validation import validate

LIFETIMES = {
    DAY: "In a day",
    7 * DAY: "In a week",
    30 * DAY: "In 30 days",
    90 * DAY: "In 90 days",
    365 * DAY: "In a year",
}
_STAND_INS: JsonObject = {
    "string": "1",
    "integer": 1,
    "number": 1,
    "boolean": True,
    "array": [],
    "object": {},
}
_MOST_CONSIDERED = 200


@page("admin")
def create(request: Request, name: str) -> HttpResponse:
    viewed = Viewed(request, name, to_edit=True)
    labels = {"": "Never", **{str(seconds): words for seconds, words in LIFETIMES.items()}}
    expiry = {"title": "Expires", "description": "", "enum": list(LIFETIMES), "x-labels": labels}
    schema = tuned(
        schema_of(KeySpec), {"expires_in": expiry, "scope": {"x-placeholder": "All that the agent may call"}}
    )
    form, status = SchemaForm(schema, None, posted(request)), 200
    if request.method == "POST":
        try:
            return shown_once(
                request, name, keys.create_key(request.actor, name, validate(KeySpec, form.document()))
            )
        except REFUSALS as error:
            form.refuse(error)
            status = error.http_status
    return viewed.show("overview", "new_key", {"form": form}, status)


def _require_own(request: Request, name: str, prefix: str) -> None:
    if prefix not in Viewed(request, name, to_edit=True).caller.keys:
        raise NotFound(f"{name} has no key that begins with {prefix}.")


@page("admin")
@require_POST
def rotate(request: Request, name: str, prefix: str) -> HttpResponse:
    _require_own(request, name, prefix)
    try:
        overlap = float(request.POST.get("overlap", DAY))
    except ValueError:
        raise Invalid("The overlap should be a number of seconds.") from None
    return shown_once(request, name, keys.rotate_key(request.actor, prefix, overlap), replaces=prefix)


@page("admin")
@require_POST
def revoke(request: Request, name: str, prefix: str) -> HttpResponse:
    _require_own(request, name, prefix)
    keys.revoke_key(request.actor, prefix)
    messages.success(request, f"The key {prefix}… is revoked.")
    return go(request, "agent", name)


def shown_once(request: Request, name: str, key: str, replaces: str = "") -> HttpResponse:
    """As the reply to the request that made it, so that the key is stored nowhere, not even in a session."""
    viewed = Viewed(request, name, to_edit=True)
    base = request.build_absolute_uri(reverse("home"))
    header = f"Authorization: Bearer {key}"
    call, is_ready = _sample_call(viewed, key[: tokens.PREFIX_LENGTH])
    lines = [("List its tools", shlex.join(["curl", f"{base}api/tools", "-H", header]))]
    if call:
        sent = ["-H", header, "-H", "Content-Type: application/json", "-d", jsontext.dumps(call).decode()]
        title = "Make a call" if is_ready else "Make a call, with your own values for its arguments"
        lines.insert(0 if is_ready else 1, (title, shlex.join(["curl", f"{base}api/call", *sent])))
    context = {
        "key": key,
        "lines": lines,
        "clients": _mcp_settings(f"{base}mcp", key),
        "base": base,
        "replaced": viewed.caller.keys.get(replaces),
    }
    return viewed.show("overview", "key", context)


def _sample_call(viewed: Viewed, prefix: str) -> tuple[JsonObject | None, bool]:
    """Always a read, since someone will paste it without looking, and whether it needs no guessed value."""
    caller = viewed.caller
    offered = viewed.snapshot.offered_to(caller, caller.keys.get(prefix))
    reads = [tool for tool, approval in offered.items() if tool.effect == "read" and approval == "never"]
    reads = [tool for tool in reads if not tool.listing.row.paused]
    samples = [(tool, *_sample_payload(tool)) for tool in reads[:_MOST_CONSIDERED]]
    if not samples:
        return None, False
    tool, payload, guesses = min(
        samples, key=lambda one: (one[2], access(one[0], caller.team, caller.rules) != ALLOWED, len(one[1]))
    )
    return {"connection": tool.listing.name, "operation": tool.name, "payload": payload}, not guesses


def _sample_payload(tool: Tool) -> tuple[JsonObject, int]:
    schema: JsonObject = tool.definition.get("input", {})
    payload: dict[str, Json] = {}
    guesses = 0
    for name in schema.get("required", ()):
        argument = plain(schema.get("properties", {}).get(name), schema)
        known = [*(argument.get("examples") or ()), argument.get("default"), *argument.get("enum", ())]
        payload[name] = next((value for value in known if value is not None), None)
        if payload[name] is None:
            payload[name], guesses = _STAND_INS.get(str(argument.get("type")), "1"), guesses + 1
    return payload, guesses


def _mcp_settings(url: str, key: str) -> list[tuple[str, str]]:
    server = {"url": url, "headers": {"Authorization": f"Bearer {key}"}}
    command = [
        "claude",
        "mcp",
        "add",
        "--transport",
        "http",
        "agent-reach",
        url,
        "--header",
        f"Authorization: Bearer {key}",
    ]
    files = {
        "Cursor: .cursor/mcp.json": {"mcpServers": {"agent-reach": server}},
        "VS Code: .vscode/mcp.json": {"servers": {"agent-reach": {"type": "http", **server}}},
    }
    return [
        ("Claude Code", shlex.join(command)),
        *((name, jsontext.dumps(one, indent=True).decode()) for name, one in files.items()),
    ]
