"""Exporting the configuration file, and applying one after seeing what it changes.

The file may hold secrets, so it is never written back into a page: the browser sends it a second time.
"""

from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.utils.crypto import salted_hmac

from reach_admin.config import actions, files
from reach_admin.config.export import export
from reach_admin.console.pages import Request, go, page, show
from reach_admin.errors import ActionError, Invalid, NotAllowed
from reach_admin.people.actor import READERS
from reach_admin.registry.changes import Change
from reach_admin.registry.models import Installation

MOST_CHANGES, MOST_LINES = 300, 60


@page(*READERS)
def download(request: Request) -> HttpResponse:
    headers = {"Content-Disposition": 'attachment; filename="agent-reach.yaml"'}
    return HttpResponse(
        files.write(export(request.actor)), "application/yaml; charset=utf-8", headers=headers
    )


@page(*READERS)
def configuration(request: Request) -> HttpResponse:
    if request.method != "POST":
        return show(request, "manage/configuration.html")
    if not request.actor.has_anywhere("admin"):
        raise NotAllowed("Changing the configuration needs an admin.")
    try:
        applied, seal, kept = _apply(request)
    except ActionError as refusal:
        problems = refusal.problems[:50] if isinstance(refusal, Invalid) else [refusal]
        return show(request, "manage/configuration.html", {"problems": problems}, status=422)
    if kept:
        messages.success(request, f"Applied. Changes made: {len(applied.changes)}.")
        return go(request, "configuration")
    # Removals first, so that they are never among those that a long list leaves out.
    changes = sorted(applied.changes, key=lambda change: change.verb != "deleted")
    context = {
        "applied": applied,
        "seal": seal,
        "stale": "seen" in request.POST,
        "changes": [_shown(change) for change in changes[:MOST_CHANGES]],
        "more": max(0, len(changes) - MOST_CHANGES),
    }
    return show(request, "manage/configuration.html", context, status=409 if context["stale"] else 200)


def _apply(request: Request) -> tuple[actions.Applied, str, bool]:
    """It is kept only if this file, over this configuration, is what the admin has previewed."""
    upload, text, prune = request.FILES.get("file"), request.POST.get("text", ""), "prune" in request.POST
    if bool(upload) == bool(text.strip()):
        raise Invalid("Choose a file or paste its text, one or the other.")
    data = upload.read(files.LARGEST + 1) if upload else text.encode()
    document = files.read(data)
    with transaction.atomic():
        seal = salted_hmac(
            f"apply {Installation.locked().version} {prune}", data, algorithm="sha256"
        ).hexdigest()
        applied = actions.apply(request.actor, document, prune=prune)
        kept = request.POST.get("seen") == seal
        transaction.set_rollback(not kept)
    return applied, seal, kept


def _shown(change: Change) -> dict[str, Any]:
    lines = [
        (side, line)
        for one in change.differences()
        for side in ("before", "after")
        if side in one
        for line in files.write({one["place"]: one[side]}).splitlines()
    ]
    return {"change": change, "lines": lines[:MOST_LINES], "more": max(0, len(lines) - MOST_LINES)}
