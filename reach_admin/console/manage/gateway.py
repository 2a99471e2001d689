"""The installation as a whole: its switch for writes, its processes and its settings."""

from collections.abc import Iterator

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.views.decorators.http import require_POST

from connectors import Json, JsonObject
from connectors.secrets import STORED
from reach_admin.console.manage.account import account
from reach_admin.console.pages import Request, go, page, show
from reach_admin.console.schemaforms import schema_of, tuned, without
from reach_admin.console.schemaforms.editing import Editor
from reach_admin.console.templatetags.console import duration
from reach_admin.errors import NotFound
from reach_admin.gateway.models import Process
from reach_admin.people.actor import READERS
from reach_admin.registry.actions import switches
from reach_admin.registry.actions.installation import current_settings, save_settings
from reach_admin.registry.installation import InstallationSpec
from reach_admin.registry.models import Installation

_TITLES = {
    "defaults": "Connector defaults",
    "sessions": "Agent sessions",
    "audit": "Audit policy",
    "sign_in": "Signing in",
}
_LABELS = {
    "ttl": "Lifetime",
    "per_minute": "Calls a minute",
    "every": "Checkpoint every",
    **{name: f"Checkpoint {name}" for name in ("file", "webhook", "secret")},
    "require_second_factor": "Second factor required",
}
_DURATIONS = {
    *("timeout", "backoff", "breaker_cooldown", "route_threshold", "ttl"),
    *("probe_every", "keep_bodies", "verify_every", "every"),
}
_TUNING: dict[str, JsonObject] = {
    "defaults.resilience": {"title": "", "description": ""},
    "sessions.ttl": {"title": "Lifetime"},
    "sessions.per_minute": {"title": "Calls a minute"},
    "trusted_proxies": {"x-placeholder": "10.0.0.0/8"},
    "notifications": {"x-add": "Add a channel"},
    "notifications.*.url": {"title": "Apprise URL"},
    "notifications.*.topics": {
        "description": "",
        "x-labels": {
            "approvals": "Held calls",
            "attention": "Unknown writes and dead letters",
            "health": "Connectors' health",
            "audit": "Failed verifications",
        },
    },
    "notifications.*.secret": {"title": "Webhook secret"},
}


def _title(section: str) -> str:
    return _TITLES.get(section) or section.replace("_", " ").capitalize()


def _facts(value: Json, name: str) -> Iterator[tuple[str, str]]:
    if not isinstance(value, dict) or value == STORED:
        yield _LABELS.get(name) or name.replace("_", " ").capitalize(), _in_words(value, name)
        return
    for inner_name, inner in value.items():
        yield from _facts(inner, inner_name)


def _in_words(value: Json, name: str) -> str:
    if isinstance(value, bool):
        return "On" if value else "Off"
    if isinstance(value, int | float):
        return duration(value) if name in _DURATIONS else f"{value:,}"
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "None"
    if value is None:
        return "For ever" if name == "keep_bodies" else "None"
    return "Stored" if value == STORED else str(value)


@page()
def settings(request: Request) -> HttpResponseBase:
    if not request.actor.has(*READERS):
        return account(request)
    values = current_settings().model_dump(mode="json", exclude={"notifications"})
    processes = Process.objects.alive().order_by("role", "name")
    context = {
        "installation": Installation.objects.only("version", "writes_paused").get(),
        "processes": [(one, sum(use["in_flight"] for use in one.connectors.values())) for one in processes],
        "sections": [(name, _title(name), list(_facts(value, name))) for name, value in values.items()],
    }
    return show(request, "manage/gateway.html", context)


@page("admin")
@require_POST
def pause_writes(request: Request) -> HttpResponse:
    paused = request.POST.get("paused") != "no"
    switches.pause_writes(request.actor, paused=paused)
    messages.success(request, "All writes are paused." if paused else "Writes have resumed.")
    return go(request, "settings")


@page("admin")
def edit_section(request: Request, section: str) -> HttpResponse:
    request.actor.require("admin")
    if section not in InstallationSpec.model_fields:
        raise NotFound("There are no such settings.")
    others = InstallationSpec.model_fields.keys() - {section}
    schema = tuned(schema_of(InstallationSpec), _TUNING)
    schema = without(tuned(schema, {section: {"x-open": True, "title": _title(section)}}), *others)
    row = Installation.objects.get()
    editor = Editor(request, schema, row.definition, row.revision)
    back = "notifications" if section == "notifications" else "settings"

    def keep(document: JsonObject, revision: int) -> None:
        save_settings(request.actor, document, prune=True, revision=revision)

    if editor.saved(keep):
        messages.success(request, "Saved. It applies everywhere within a second.")
        return go(request, back)
    context = {"editor": editor, "title": _title(section), "back": back}
    return show(request, "manage/section.html", context, status=editor.status)
