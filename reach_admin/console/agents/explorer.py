"""Access explained: the matrix of agents and operations, and the verdict on one call."""

from ipaddress import IPv4Address, IPv6Address, ip_address

from django.http import HttpResponse
from django.urls import reverse

from connectors import JsonObject
from reach_admin.console.agents.common import Viewed
from reach_admin.console.agents.reach import users_of
from reach_admin.console.agents.rules import within_reach
from reach_admin.console.connectors.common import current_snapshot, paged, tools_of
from reach_admin.console.pages import Request, page, show
from reach_admin.console.schemaforms.arguments import ArgumentsForm
from reach_admin.console.schemaforms.tags import suggested
from reach_admin.errors import Invalid
from reach_admin.gateway.trying import explain
from reach_admin.people.actor import READERS

AGENTS_ACROSS = 8
OPERATIONS_DOWN = 50
_VERDICTS = {
    "allow": {"words": "Yes.", "tone": "good"},
    "hold": {"words": "Yes, once it is approved.", "tone": "warn"},
    "deny": {"words": "No.", "tone": "bad"},
    "invalid": {"words": "Not with these arguments.", "tone": "bad"},
}


@page(*READERS)
def matrix(request: Request) -> HttpResponse:
    snapshot, sought = current_snapshot(), request.GET.get("q", "").strip()
    listings = within_reach(snapshot, request.actor, None)
    operation = request.GET.get("operation", "").strip()
    context = {"tab": "matrix", "listings": listings, "sought": sought, "operation": operation}
    if not listings:
        return show(request, "agents/matrix.html", context)
    listing = next((one for one in listings if one.name == request.GET.get("connector")), listings[0])
    users = [
        user
        for user in users_of(snapshot, request.actor, listing)
        if sought.casefold() in user.caller.name.casefold()
    ]
    columns = paged(request, users, AGENTS_ACROSS, "agents")
    tools = listing.tools.values() if tools_of(listing) else ()
    rows = paged(
        request, [one for one in tools if operation.casefold() in one.name.casefold()], OPERATIONS_DOWN
    )
    checks = [(reverse("check_call", args=[user.caller.name]), user) for user in columns]
    cells = [(tool, [(url, user.access(tool)) for url, user in checks]) for tool in rows]
    return show(
        request,
        "agents/matrix.html",
        {**context, "listing": listing, "columns": columns, "rows": rows, "cells": cells},
    )


@page(*READERS)
def check(request: Request, name: str) -> HttpResponse:
    viewed, asked = Viewed(request, name), request.GET.get("call", "").strip()
    listings = within_reach(viewed.snapshot, request.actor, viewed.caller.team)
    tools = {tool.full_name: tool for listing in listings for tool in tools_of(listing).values()}
    context: JsonObject = {"asked": asked, "options": suggested(tools)}
    if tool := tools.get(asked):
        form = ArgumentsForm(request, tool.spec.input)
        about = viewed.caller.rules_about(tool)
        context |= {"tool": tool, "form": form, "about": about}
        if request.method == "POST":
            try:
                body: JsonObject = {
                    "connection": tool.listing.name,
                    "operation": tool.name,
                    "payload": form.document(),
                }
                body["on_behalf_of"] = request.POST.get("on_behalf_of", "").strip() or None
                verdict = explain(request.actor, name, body, _address(request))
                context["verdict"] = {**verdict, **_VERDICTS[verdict["decision"]]}
            except Invalid as invalid:
                form.refuse(invalid)
    return viewed.show("check", "check", context)


def _address(request: Request) -> IPv4Address | IPv6Address | None:
    text = request.POST.get("address", "").strip()
    try:
        return ip_address(text) if text else None
    except ValueError:
        raise Invalid("The address should look like 10.0.0.5.") from None
