"""What the forms of providers and of installation-wide settings share."""

from collections.abc import Callable

from connectors import JsonObject
from reach_admin.console.pages import Request
from reach_admin.console.schemaforms import SchemaForm
from reach_admin.errors import ActionError


class Editor:
    """A form over a stored document. Saving fails if someone else has saved since it was opened."""

    def __init__(self, request: Request, schema: JsonObject, document: JsonObject, revision: int) -> None:
        self._posted = request.POST if request.method == "POST" else None
        self.form = SchemaForm(schema, document, self._posted)
        try:
            self.revision = revision if self._posted is None else int(self._posted.get("revision", ""))
        except ValueError:
            raise ActionError("The form did not say which revision it edits. Open it again.") from None

    def saved(self, save: Callable[[JsonObject, int], object]) -> bool:
        if self._posted is None:
            return False
        try:
            save(self.form.document(), self.revision)
        except ActionError as refusal:
            self.form.refuse(refusal)
        return not self.form.errors

    @property
    def status(self) -> int:
        return 422 if self.form.errors else 200
