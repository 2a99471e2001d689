"""Approving a call with other arguments."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse

from connectors import JsonObject
from reach_admin.console.frame import waiting_for
from reach_admin.console.pages import Request, go, page, show
from reach_admin.console.schemaforms.arguments import ArgumentsForm
from reach_admin.errors import Conflict, Invalid
from reach_admin.gateway import approving
from reach_admin.jobs import review
from reach_admin.jobs.actions import deciding
from reach_admin.jobs.actions.common import LONGEST_COMMENT, visible_job
from reach_admin.jobs.models import Job
from reach_admin.registry.catalog import listings


@page()
def edit(request: Request, call_id: UUID) -> HttpResponse:
    actor, is_posted = request.actor, request.method == "POST"
    job = visible_job(actor, call_id)
    version = request.POST.get("version", "") if is_posted else str(job.digest)
    try:
        job = deciding.pending_job(actor, call_id, version)
        form = ArgumentsForm(request, _schema(job), job.request["payload"])
        if is_posted and _approved(request, call_id, version, form):
            return go(request, "approval", call_id)
    except Conflict as error:
        messages.error(request, str(error))
        return go(request, "approval", call_id)
    context = {"call": review.heading(actor, job), "form": form, "longest_comment": LONGEST_COMMENT}
    return show(request, "approvals/edit.html", context, status=422 if form.errors else 200)


def _approved(request: Request, call_id: UUID, version: str, form: ArgumentsForm) -> bool:
    try:
        approving.approve(request.actor, call_id, version, comment_in(request), form.document())
    except Invalid as error:
        form.refuse(error, "payload")
        return False
    if waiting_for(request.actor).filter(id=call_id).exists():
        messages.warning(request, "Your edit is saved, but not yet approved: check its effect first.")
    return True


def comment_in(request: Request) -> str:
    return request.POST.get("comment", "").replace("\r\n", "\n").strip()


def _schema(job: Job) -> JsonObject:
    listing = listings([job.connector]).get(job.connector)
    tool = listing and listing.defined.get(job.operation)
    return tool.spec.input if tool else {}
