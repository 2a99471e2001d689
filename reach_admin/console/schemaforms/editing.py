"""Forms over what is stored: a connector, role or agent, a part of one, or the installation's settings."""

from collections.abc import Callable

from django.contrib import messages

from connectors import JsonObject
from reach_admin.config import actions
from reach_admin.console.pages import Request
from reach_admin.console.schemaforms.controls import Place
from reach_admin.console.schemaforms.form import SchemaForm, asked_part, posted
from reach_admin.errors import ActionError, Conflict, Invalid, NotAllowed

REFUSALS = (Invalid, Conflict, NotAllowed)


def posted_revision(request: Request) -> int:
    """The revision that the page was made from, so that nobody overwrites a change they have not seen."""
    text = request.POST.get("revision", "")
    if not (text.isascii() and text.isdecimal() and len(text) < 19):
        raise ActionError("This form is incomplete. Reload the page.")
    return int(text)


def save(request: Request, section: actions.Section, name: str, document: JsonObject, revision: int) -> None:
    applied = actions.save_item(request.actor, section, name, document, revision=revision)
    # The page that follows shows a pause, and that there is nothing to call, by itself.
    if stale := [text for text in applied.warnings if text.startswith(("agents.", "roles.", "connectors."))]:
        messages.warning(request, f"Saved, but some rules or flows no longer fit. {'; '.join(stale[:5])}.")
    else:
        messages.success(request, "Saved." if applied.changes else "Nothing has changed.")


class Editor:
    """For templates/schemaforms/editor.html. `revision` is 0 for something new."""

    def __init__(self, request: Request, schema: JsonObject, initial: JsonObject, revision: int = 0) -> None:
        self._request = request
        self.form = SchemaForm(schema, initial, posted(request), part=asked_part(request))
        self.revision = posted_revision(request) if request.method == "POST" else revision
        self.is_stale = self.revision != revision
        self.status = 200

    def saved(
        self,
        save: Callable[[JsonObject, int], object],
        *under: str,
        moved: Callable[[Place], Place] | None = None,
    ) -> bool:
        """Whether the form was posted, and `save` took its document and revision.

        `under` and `moved` are as for `SchemaForm.refuse`.
        """
        if self._request.method != "POST":
            return False
        try:
            if self.is_stale:
                # Before anything else, since the form's rows may no longer be the stored ones.
                raise Conflict("Someone else has changed this since you opened it.")
            save(self.form.document(), self.revision)
        except REFUSALS as error:
            self.form.refuse(error, *under, moved=moved)
            self.status = error.http_status
        return not self.form.errors

    def saved_item(
        self,
        section: actions.Section,
        name: str | None = None,
        whole: Callable[[JsonObject], JsonObject] = dict,
        moved: Callable[[Place], Place] = tuple,
    ) -> str | None:
        """The name, if the form was posted and saved. Without a `name`, it is the form's field of that name.

        `whole` makes the item from the form's document, and `moved` finds a place of the item in the form.
        """
        target = name or self._request.POST.get("f.name", "").strip()

        def keep(entered: JsonObject, revision: int) -> None:
            item = whole({key: one for key, one in entered.items() if key != "name"})
            save(self._request, section, target, item, revision)

        def in_form(place: Place) -> Place:
            return moved(place) or (() if name else ("name",))

        return target if self.saved(keep, section, target, moved=in_form) else None
