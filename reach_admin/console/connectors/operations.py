"""A connector's operations: reviewing their risk, declaring and editing one, and trying it."""

from django.http import HttpResponse
from django.views.decorators.http import require_POST

from connectors import JsonObject, jsontext, placeholders
from reach_admin.console.agents.reach import users_of
from reach_admin.console.connectors import shapes
from reach_admin.console.connectors.common import Viewed, paged
from reach_admin.console.connectors.forms import operation_schema
from reach_admin.console.pages import Request, go, page
from reach_admin.console.schemaforms import SchemaForm
from reach_admin.console.schemaforms.controls import Place
from reach_admin.console.schemaforms.editing import Editor, posted, save
from reach_admin.errors import Invalid, Problem
from reach_admin.gateway.trying import try_call
from reach_admin.jobs.outcomes import Outcome
from reach_admin.people.actor import READERS
from reach_admin.registry.advice import advise, invalid_shares
from reach_admin.registry.catalog import Tool

TREATMENTS = {
    "read low": "Read",
    "read high": "Read, held",
    "write low": "Write, low risk",
    "write high": "Write, held",
}
_FILTERS = {
    "": "All",
    "read": "Reads",
    "write": "Writes",
    "high": "Always held",
    "read low": "Reads that run at once",
    "write low": "Low-risk writes",
}
LONGEST_RESULT = 20_000


def _treatment(tool: Tool) -> str:
    return f"{tool.effect} {'high' if tool.high_risk else 'low'}"


@page(*READERS)
def operations(request: Request, name: str) -> HttpResponse:
    viewed = Viewed(request, name, to_edit=request.method == "POST")
    if request.method == "POST":
        _review(request, viewed)
        return go(request, request.get_full_path())
    sought, only = request.GET.get("q", "").strip(), request.GET.get("only", "")
    found = [
        tool
        for tool in viewed.tools.values()
        if only in _treatment(tool)
        and sought.casefold()
        in f"{tool.name} {tool.definition.get('description', '')} {' '.join(tool.tags)}".casefold()
    ]
    rows = paged(request, found)
    shown = [
        {
            "tool": tool,
            "treatment": _treatment(tool),
            "options": [
                one for one in TREATMENTS.items() if not tool.is_builtin or one[0].startswith(tool.effect)
            ],
            "withheld": tool.name not in viewed.listing.tools,
        }
        for tool in rows
    ]
    return viewed.show(
        "operations",
        "operations",
        {"rows": rows, "shown": shown, "sought": sought, "only": only, "filters": _FILTERS.items()},
    )


def _review(request: Request, viewed: Viewed) -> None:
    document = viewed.document()
    defined = dict(document.get("operations", {}))
    for tool in viewed.tools.values():
        wanted = request.POST.get(f"treat.{tool.name}", "")
        if wanted in TREATMENTS and wanted != _treatment(tool):
            effect, risk = wanted.split()
            defined[tool.name] = {
                **defined.get(tool.name, {}),
                "risk": risk,
                **({} if tool.is_builtin else {"effect": effect}),
            }
    save(request, "connectors", viewed.name, {**document, "operations": defined})


@page(*READERS)
def operation(request: Request, name: str, operation: str) -> HttpResponse:
    viewed = Viewed(request, name, to_edit=request.method == "POST")
    tool = viewed.tool(operation)
    if not viewed.may_edit:
        return viewed.show("operations", "operation", {"tool": tool})
    return _edit(request, viewed, tool)


@page("admin")
def new_operation(request: Request, name: str) -> HttpResponse:
    viewed = Viewed(request, name, to_edit=True)
    if not viewed.declares:
        raise Invalid("This kind of connector has only generic operations. Choose them in its settings.")
    return _edit(request, viewed, None)


def _edit(request: Request, viewed: Viewed, tool: Tool | None) -> HttpResponse:
    document = viewed.document()
    defined = document.get("operations", {})
    before = defined.get(tool.name, {}) if tool else {}
    initial = {
        **before,
        **{key: shapes.as_shape(before[key]) for key in ("input", "output") if before.get(key)},
    }
    schema = operation_schema(viewed.listing, is_new=tool is None, is_builtin=bool(tool and tool.is_builtin))
    editor = Editor(request, schema, initial, viewed.row.revision)
    target = tool.name if tool else request.POST.get("f.name", "").strip()

    def whole(entered: JsonObject) -> JsonObject:
        if tool is None and (not target or target in viewed.tools):
            raise Invalid(Problem(("name",), "that name is taken" if target else "this is required"))
        definition = _definition(entered, viewed.row.kind)
        if tool and tool.is_builtin and not definition:
            return {**document, "operations": {key: one for key, one in defined.items() if key != target}}
        return {**document, "operations": {**defined, target: definition}}

    def moved(place: Place) -> Place:
        return (
            (place[2:] or (() if tool else ("name",)))
            if place[:2] == ("operations", target)
            else ("connector", *place)
        )

    if editor.saved("connectors", viewed.name, whole, moved):
        return go(request, "connector_operations", viewed.name)
    advice = (
        [
            one
            for one in advise(viewed.tools.values(), invalid_shares(request.actor, viewed.name))
            if one.tool is tool
        ]
        if tool
        else []
    )
    return viewed.show(
        "operations", "operation", {"tool": tool, "editor": editor, "advice": advice}, editor.status
    )


def _definition(entered: JsonObject, kind: str) -> JsonObject:
    definition = {key: value for key, value in entered.items() if key != "name"}
    if kind == "http" and (in_path := placeholders.names(entered.get("binding", {}).get("path", ""))):
        # An argument in the path can only be required, so nobody is asked to say so.
        shape = entered.get("input", {})
        rows = [
            {**row, "_needed": True} if row.get("_name") in in_path else row
            for row in shape.get("_fields", ())
        ]
        listed = {row.get("_name") for row in rows}
        rows += [{"_name": name, "_needed": True} for name in dict.fromkeys(in_path) if name not in listed]
        definition["input"] = {**shape, "_fields": rows}
    for key, default_type in (("input", "object"), ("output", "any")):
        if definition.get(key):
            definition[key] = shapes.as_schema(definition[key], (key,), default_type)
    return definition


@page("admin")
@require_POST
def delete_operation(request: Request, name: str, operation: str) -> HttpResponse:
    viewed = Viewed(request, name, to_edit=True)
    viewed.tool(operation)
    document = viewed.document()
    document["operations"] = {
        key: one for key, one in document.get("operations", {}).items() if key != operation
    }
    if "builtins" in document:
        document["builtins"] = [one for one in document["builtins"] if one != operation]
    save(request, "connectors", name, document)
    return go(request, "connector_operations", name)


def arguments_form(request: Request, tool: Tool) -> SchemaForm:
    schema = {"type": "object", "properties": {}, **tool.spec.input}
    is_open = schema.get("additionalProperties") or schema.keys() & {"anyOf", "oneOf", "allOf", "$ref"}
    if is_open and not schema["properties"]:
        del schema["properties"]
    return SchemaForm(schema, None, posted(request), trusted=False)


@page("admin")
def try_operation(request: Request, name: str, operation: str) -> HttpResponse:
    viewed = Viewed(request, name, to_edit=True)
    tool = viewed.tool(operation)
    form, outcome = arguments_form(request, tool), None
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
