from collections.abc import Callable, Mapping
from typing import Any

from django.http import QueryDict
from django.utils.safestring import SafeString

from connectors import JsonObject
from reach_admin.console.schemaforms.building import Builder
from reach_admin.console.schemaforms.controls import MISSING, Place, Reading, Texts
from reach_admin.console.schemaforms.markup import Page
from reach_admin.console.schemaforms.secret import conceal
from reach_admin.errors import ActionError, Invalid, Problem


class SchemaForm:
    """`initial` is the public form of a document, with `{stored: true}` for its secrets.

    In a template, `{{ form }}` writes the controls; the `<form>` and its buttons are the page's own.
    """

    def __init__(
        self,
        schema: JsonObject,
        initial: JsonObject | None = None,
        data: QueryDict | None = None,
        *,
        prefix: str = "f",
        trusted: bool = True,
    ) -> None:
        self._root = Builder(schema, trusted=trusted).control(schema, "arguments", required=True)
        self._initial, self._prefix = initial or {}, prefix
        self._posted: Texts | None = None if data is None else dict(data.lists())
        self._names: Mapping[Place, str] = {}
        self.errors: dict[str, list[str]] = {}
        """By control. Those that belong to none are under the form's prefix."""

    def document(self) -> JsonObject:
        """What the admin set, and whatever `initial` has that the form does not show. Raises Invalid."""
        reading = Reading(self._posted or {})
        value = self._root.read(reading, self._prefix, self._initial, ())
        self._names = reading.names
        if any("\0" in text for texts in reading.texts.values() for text in texts):
            raise Invalid("Text cannot hold a NUL character.")
        if reading.problems:
            raise Invalid(*reading.problems)
        value = self._root.empty() if value is MISSING or value == {} else value
        if not isinstance(value, dict):
            raise Invalid("This should be a JSON object.")
        return value

    def refuse(
        self, error: ActionError, *under: str | int, moved: Callable[[Place], Place] | None = None
    ) -> None:
        """Show an action's refusal. `under` is the part of a problem's place that lies above this form, and
        `moved` translates the rest where the form's shape differs from the saved one."""
        for place, cause in error.problems if isinstance(error, Invalid) else [Problem((), str(error))]:
            if place[: len(under)] == under:
                place = moved(place[len(under) :]) if moved else place[len(under) :]
            depth = next((n for n in range(len(place), 0, -1) if place[:n] in self._names), 0)
            text = str(Problem(place[depth:], cause))
            text = text if place[depth:] else text[:1].upper() + text[1:]
            self.errors.setdefault(self._names[place[:depth]] if depth else self._prefix, []).append(text)

    def render(self) -> SafeString:
        texts: Texts = {}
        self._root.fill(self._initial, self._prefix, texts)
        if self._posted is not None:
            texts = conceal(self._posted, texts)
        return Page(texts, self.errors).form(self._root, self._prefix)

    def __str__(self) -> str:
        return self.render()

    def __html__(self) -> Any:
        return self.render()
