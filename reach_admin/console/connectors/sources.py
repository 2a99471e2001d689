"""Importing again, and deciding on what that proposes."""

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from reach_admin.console.connectors.common import Viewed, paged
from reach_admin.console.connectors.creating import sent_document
from reach_admin.console.pages import Request, go, page
from reach_admin.console.schemaforms.editing import posted_revision
from reach_admin.errors import Invalid
from reach_admin.gateway import importing
from reach_admin.people.actor import READERS
from reach_admin.registry.actions import imports

MOST_REPORTED = 5


@page(*READERS)
def source(request: Request, name: str) -> HttpResponse:
    viewed = Viewed(request, name)
    rows = list(viewed.row.operations.all())
    waiting = paged(request, [one for one in rows if one.proposal is not None], 50)
    passed_over = [one for one in rows if imports.is_left_out(one)]
    context = {
        "waiting": waiting,
        "proposals": [(imports.Proposal.of(one), one.proposal or one.definition) for one in waiting],
        "left_out": [
            {"name": one.name, "picked": not viewed.tools, **(one.imported or {})} for one in passed_over
        ],
    }
    return viewed.show("source", "source", context)


@page("admin")
@require_POST
def import_again(request: Request, name: str) -> HttpResponse:
    viewed = Viewed(request, name, to_edit=True)
    notes: list[str] = []
    # Picking none makes a first import list its operations for the admin to choose from.
    if viewed.discovers:
        report = importing.discover_operations(request.actor, name, picked=())
    else:
        done = importing.register_openapi(request.actor, name, sent_document(request), picked=())
        report, notes = done.report, done.notes
    if viewed.tools and not report.waiting:
        messages.success(request, "Nothing has changed at the source.")
    left_out = [f"Left out {label}: {reason}." for label, reason in report.skipped]
    more = [f"And {len(left_out) - MOST_REPORTED} more."] if len(left_out) > MOST_REPORTED else []
    if said := [*notes, *left_out[:MOST_REPORTED], *more]:
        messages.warning(request, " ".join(said))
    return go(request, "connector_source", name)


@page("admin")
@require_POST
def decide(request: Request, name: str) -> HttpResponse:
    picked, revision = request.POST.getlist("pick"), posted_revision(request)
    if not picked:
        raise Invalid("Tick at least one operation.")
    if request.POST.get("verdict") == "leave_out":
        imports.leave_out_operations(request.actor, name, picked, revision=revision)
        messages.success(request, f"Left out: {len(picked)}.")
    else:
        imports.accept_operations(request.actor, name, picked, revision=revision)
        messages.success(request, f"Accepted: {len(picked)}.")
    return go(request, "connector_source" if Viewed(request, name).waiting else "connector_operations", name)
