from django.http import HttpResponse

from connectors import JsonObject
from reach_admin.console.connectors.common import current_snapshot, stored_document
from reach_admin.console.pages import Request, show
from reach_admin.errors import NotFound
from reach_admin.people.actor import READERS


class Viewed:
    """One agent, for someone who may see it."""

    def __init__(self, request: Request, name: str, *, to_edit: bool = False) -> None:
        self._request, self.snapshot = request, current_snapshot()
        caller = self.snapshot.callers.get(name)
        if caller is None or not request.actor.has(*READERS, team=caller.team):
            raise NotFound(f"There is no agent '{name}'.")
        if to_edit:
            request.actor.require("admin", team=caller.team)
        self.caller, self.row, self.name = caller, caller.row, name
        self.may_edit = request.actor.has("admin", team=caller.team)

    def document(self) -> JsonObject:
        return stored_document(self.row)

    def show(self, tab: str, template: str, context: JsonObject, status: int = 200) -> HttpResponse:
        return show(
            self._request, f"agents/{template}.html", {"agent": self, "tab": tab, **context}, status=status
        )
