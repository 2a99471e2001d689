"""Verification, checkpoints, evidence and erasure."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.views.decorators.http import require_POST

from reach_admin.audit.filters import Filters, Query
from reach_admin.audit.proof import evidence, findings, standing
from reach_admin.audit.proof.subjects import Subject
from reach_admin.console.pages import Request, go, page, show
from reach_admin.errors import Invalid
from reach_admin.gateway import erasure
from reach_admin.people.actor import READERS
from reach_admin.registry.validation import validate


class Wanted(Query):
    call_id: UUID | None = None
    whole_trace: UUID | None = None


class ErasureForm(forms.Form):
    kind = forms.ChoiceField(
        label="Erase",
        choices={
            "on_behalf_of": "The calls made for a person",
            "resource": "The calls that touched a resource",
            "session_id": "The calls of a session",
            "call_id": "One call, by its id",
            "containing": "Whatever contains a text (reads every body)",
        },
    )
    value = forms.CharField(
        label="Which", max_length=1000, help_text="The name, resource, id or text, exactly as recorded."
    )
    reason = forms.CharField(
        max_length=1000, help_text="It is recorded, so cite the request without naming the person."
    )


@page(*READERS)
def overview(request: Request) -> HttpResponse:
    context = {
        "standing": standing.standing(request.actor),
        "everywhere": request.actor.has(*READERS),
        "may_acknowledge": request.actor.has("auditor"),
    }
    return show(request, "audit/proof.html", context)


@page(*READERS)
@require_POST
def verify(request: Request) -> HttpResponse:
    standing.request_verification(request.actor)
    return go(request, "audit_proof")


@page("auditor")
@require_POST
def acknowledge(request: Request, run: int) -> HttpResponse:
    findings.acknowledge(request.actor, run, request.POST.get("comment", ""))
    messages.success(request, "Acknowledged. Any other damage will raise the alarm again.")
    return go(request, "audit_proof")


@page(*READERS)
def checkpoint(request: Request) -> HttpResponse:
    latest = standing.standing(request.actor)
    headers = {"Content-Disposition": f'attachment; filename="checkpoint-{latest.size}.txt"'}
    return HttpResponse(latest.checkpoint, content_type="text/plain; charset=utf-8", headers=headers)


@page(*READERS)
@require_POST
def bundle(request: Request) -> HttpResponseBase:
    actor, wanted = request.actor, Wanted.parse(request.POST)
    if wanted.call_id:
        return evidence.download(evidence.of_call(actor, wanted.call_id))
    if wanted.whole_trace:
        return evidence.download(evidence.of_trace(actor, wanted.whole_trace))
    return evidence.download(evidence.of_search(actor, Filters.parse(request.POST)))


@page("admin")
def erase(request: Request) -> HttpResponse:
    """First it only counts. The button that confirms carries the subject that was counted."""
    request.actor.require("admin")
    form, found = ErasureForm(request.POST if request.method == "POST" else None), None
    if form.is_valid():
        given, confirmed = form.cleaned_data, "confirmed" in request.POST
        try:
            subject = validate(Subject, {given["kind"]: given["value"]})
            found = erasure.erase(request.actor, subject, given["reason"], dry_run=not confirmed)
        except Invalid as invalid:
            form.add_error("value", invalid.problems[0].cause)
        if found and confirmed:
            messages.success(request, f"Erased {found}.")
            return go(request, "audit_events")
    return show(
        request, "audit/erase.html", {"form": form, "found": found}, status=422 if form.errors else 200
    )
