"""A form that edits one connector, role or agent, or a part of one."""

from collections.abc import Callable

from django.contrib import messages
from django.http import QueryDict

from connectors import JsonObject
from reach_admin.config import actions
from reach_admin.console.pages import Request
from reach_admin.console.schemaforms.controls import Place
from reach_admin.console.schemaforms.form import SchemaForm
from reach_admin.errors import ActionError, Conflict, Invalid, NotAllowed

REFUSALS = (Invalid, Conflict, NotAllowed)


def posted(request: Request) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def posted_revision(request: Request) -> int:
    """The revision that the page was made from, so that nobody overwrites a change they have not seen."""
    text = request.POST.get("revision", "")
    if not (text.isascii() and text.isdecimal() and len(text) < 19):
        raise ActionError("This form is incomplete. Reload the page.")
    return int(text)


def save(request: Request, section: actions.Section, name: str, document: JsonObject) -> None:
    applied = actions.save_item(request.actor, section, name, document, revision=posted_revision(request))
    # The page that follows shows a pause, and that there is nothing to call, by itself.
    if stale := [text for text in applied.warnings if text.startswith(("agents.", "roles.", "connectors."))]:
        messages.warning(request, f"Saved, but some rules or flows no longer fit. {'; '.join(stale[:5])}.")
    else:
        messages.success(request, "Saved." if applied.changes else "Nothing has changed.")


class Editor:
    """For templates/schemaforms/editor.html. `revision` is 0 for something new."""

    def __init__(self, request: Request, schema: JsonObject, initial: JsonObject, revision: int = 0) -> None:
        self._request = request
        self.form = SchemaForm(schema, initial, posted(request))
        self.revision = posted_revision(request) if request.method == "POST" else revision
        self.is_stale = self.revision != revision
        self.status = 200

    def saved(
        self,
        section: actions.Section,
        name: str | None = None,
        whole: Callable[[JsonObject], JsonObject] = dict,
        moved: Callable[[Place], Place] = tuple,
    ) -> str | None:
        """The name, if the form was posted and saved. Without a `name`, it is the form's field of that name.

        `whole` makes the item from the form's document, and `moved` finds a place of the item in the form.
        """
        if self._request.method != "POST":
            return None
        target = name or ""
        try:
            document = dict(self.form.document())
            target = name or str(document.pop("name", ""))
            save(self._request, section, target, whole(document))
        except REFUSALS as error:
            self.refuse(
                error, section, target, moved=lambda place: moved(place) or (() if name else ("name",))
            )
            return None
        return target

    def refuse(self, error: ActionError, *under: str, moved: Callable[[Place], Place] | None = None) -> None:
        self.form.refuse(error, *under, moved=moved)
        self.status = error.http_status
