"""A connector's operations: finding one, and reviewing their effects and risks."""

from django.http import HttpResponse

from reach_admin.console.connectors.common import Viewed, paged
from reach_admin.console.pages import Request, go, page
from reach_admin.console.schemaforms.editing import posted_revision, save
from reach_admin.people.actor import READERS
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
    save(request, "connectors", viewed.name, {**document, "operations": defined}, posted_revision(request))
