"""Trying an operation, as oneself or as an agent."""

from django.http import HttpResponse

from connectors import jsontext
from reach_admin.console.agents.reach import users_of
from reach_admin.console.connectors.common import Viewed
from reach_admin.console.pages import Request, page
from reach_admin.console.schemaforms import SchemaForm
from reach_admin.console.schemaforms.arguments import ArgumentsForm
from reach_admin.errors import Invalid, Problem
from reach_admin.gateway.trying import try_call
from reach_admin.jobs.outcomes import Outcome

LONGEST_RESULT = 20_000


@page("admin")
def try_operation(request: Request, name: str, operation: str) -> HttpResponse:
    viewed = Viewed(request, name, to_edit=True)
    tool = viewed.tool(operation)
    form, outcome = ArgumentsForm(request, tool.spec.input), None
    agent = request.POST.get("agent") or request.GET.get("agent", "")
    if request.method == "POST":
        try:
            body = {"connection": name, "operation": operation, "payload": form.document()}
            outcome = try_call(
                request.actor,
                {**body, "dry_run": "real" not in request.POST and tool.effect == "write"},
                agent or None,
            )
            _mark_arguments(form, outcome)
        except Invalid as invalid:
            form.refuse(invalid)
    users = users_of(viewed.snapshot, request.actor, viewed.listing, [tool])
    agents = [user.caller.name for user in users if request.actor.has("admin", team=user.caller.team)]
    context = {"tool": tool, "form": form, "agents": agents, "agent": agent, "outcome": outcome}
    if outcome and outcome.data is not None:
        text = jsontext.dumps(outcome.data, indent=True).decode()
        context |= {"result": text[:LONGEST_RESULT], "is_cut": len(text) > LONGEST_RESULT}
    return viewed.show("operations", "try", context)


def _mark_arguments(form: SchemaForm, outcome: Outcome) -> None:
    for one in outcome.error["details"].get("problems", ()) if outcome.error else ():
        place = tuple(int(part) if part.isdecimal() else part for part in one["argument"].split(".") if part)
        form.refuse(Invalid(Problem(place, one["problem"])))
