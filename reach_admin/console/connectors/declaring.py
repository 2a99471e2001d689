"""Declaring, editing and removing one operation."""

import zlib

from django.http import HttpResponse
from django.views.decorators.http import require_POST

from connectors import JsonObject, jsontext, placeholders
from reach_admin.console.connectors.common import Viewed
from reach_admin.console.connectors.forms import inheriting, operation_schema
from reach_admin.console.connectors.shapes import outline
from reach_admin.console.pages import Request, go, page
from reach_admin.console.schemaforms.controls import Place
from reach_admin.console.schemaforms.editing import Editor, posted_revision, save
from reach_admin.errors import Conflict, Invalid, Problem
from reach_admin.people.actor import READERS
from reach_admin.registry.advice import advise, invalid_shares
from reach_admin.registry.catalog import Tool


@page(*READERS)
def operation(request: Request, name: str, operation: str) -> HttpResponse:
    viewed = Viewed(request, name, to_edit=request.method == "POST")
    tool = viewed.tool(operation)
    if not viewed.may_edit:
        return viewed.show("operations", "operation", {"tool": tool, "arguments": outline(tool.spec.input)})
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
    schema = operation_schema(
        viewed.listing, viewed.neighbours(), is_new=tool is None, is_builtin=bool(tool and tool.is_builtin)
    )
    editor = Editor(request, inheriting(schema, viewed.resilience), before, _revision(before))
    target = tool.name if tool else request.POST.get("f.name", "").strip()

    def keep(entered: JsonObject, _: int) -> None:
        if tool is None and (not target or target in viewed.tools):
            raise Invalid(Problem(("name",), "that name is taken" if target else "this is required"))
        definition = {key: value for key, value in entered.items() if key != "name"}
        if viewed.row.kind == "http":
            definition = _with_path_arguments(definition)
        operations = {**defined, target: definition}
        if tool and tool.is_builtin and not definition:
            del operations[target]
        save(request, "connectors", viewed.name, {**document, "operations": operations}, viewed.row.revision)

    def moved(place: Place) -> Place:
        if place[:2] != ("operations", target):
            return ("connector", *place)
        return place[2:] or (() if tool else ("name",))

    if editor.saved(keep, "connectors", viewed.name, moved=moved):
        return go(request, "connector_operations", viewed.name)
    advised = advise(viewed.tools.values(), invalid_shares(request.actor, viewed.name)) if tool else []
    context = {"tool": tool, "editor": editor, "advice": [one for one in advised if one.tool is tool]}
    return viewed.show("operations", "operation", context, editor.status)


def _revision(definition: JsonObject) -> int:
    """The operation's own, so that work on another one is no conflict."""
    return zlib.crc32(jsontext.dumps(definition))


def _with_path_arguments(definition: JsonObject) -> JsonObject:
    """An argument in the path can only be required, so nobody is asked to say so."""
    schema = definition.get("input", {"type": "object"})
    fields, required = schema.get("properties", {}), schema.get("required", [])
    if not (isinstance(fields, dict) and isinstance(required, list)):
        return definition
    missing = [
        name
        for name in dict.fromkeys(placeholders.names(definition.get("binding", {}).get("path", "")))
        if name not in required
        and (name in fields or "." not in name)
        and not (isinstance(fields.get(name), dict) and "default" in fields[name])
    ]
    if not missing:
        return definition
    added = {name: {"type": "string"} for name in missing if name not in fields}
    return {**definition, "input": {**schema, "properties": fields | added, "required": required + missing}}


@page("admin")
@require_POST
def delete_operation(request: Request, name: str, operation: str) -> HttpResponse:
    viewed = Viewed(request, name, to_edit=True)
    viewed.tool(operation)
    document = viewed.document()
    if posted_revision(request) != _revision(document.get("operations", {}).get(operation, {})):
        raise Conflict("Someone else has changed this operation since you opened it.")
    document["operations"] = {
        key: one for key, one in document.get("operations", {}).items() if key != operation
    }
    if "builtins" in document:
        document["builtins"] = [one for one in document["builtins"] if one != operation]
    save(request, "connectors", name, document, viewed.row.revision)
    return go(request, "connector_operations", name)
