from collections.abc import Callable, Mapping
from typing import Any

from django.http import HttpRequest, QueryDict
from django.utils.safestring import SafeString

from connectors import JsonObject
from reach_admin.console.schemaforms.building import Builder
from reach_admin.console.schemaforms.controls import MISSING, Control, Filling, Place, Reading, Texts
from reach_admin.console.schemaforms.layout import Layout, Shared
from reach_admin.console.schemaforms.parts import Part
from reach_admin.console.schemaforms.secret import conceal
from reach_admin.console.schemaforms.tags import NOTHING, div, joined, tag
from reach_admin.errors import ActionError, Invalid, NotFound, Problem

MOST_STEPS = 96
"""In the name of a control, of which a nested field takes three. More would overflow the stack."""


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def asked_part(request: HttpRequest) -> str | None:
    """The script asks for the page again with this header, and the form then writes only that part."""
    return request.headers.get("X-Form-Part")


class SchemaForm:
    """`initial` is the public form of a document, with `{stored: true}` for its secrets.

    In a template, `{{ form }}` writes the controls; the `<form>` and its buttons are the page's own.
    """

    def __init__(
        self,
        schema: JsonObject | Control,
        initial: JsonObject | None = None,
        data: QueryDict | None = None,
        *,
        part: str | None = None,
    ) -> None:
        self._root = schema if isinstance(schema, Control) else Builder(schema).root()
        self._initial, self._part = initial or {}, part
        self._posted: Texts | None = None if data is None else dict(data.lists())
        self._names: Mapping[Place, str] = {}
        self.errors: dict[str, list[str]] = {}
        """By control. Those that belong to none are under an empty name."""
        if any(name.count(".") > MOST_STEPS for name in [part or "", *(self._posted or ())]):
            raise ActionError("This is nested too deeply for a form.")

    def document(self) -> JsonObject:
        """What the admin set, and whatever `initial` has that the form does not show. Raises Invalid."""
        reading = Reading(self._posted or {})
        value = self._root.read(reading, "f", self._initial, ())
        self._names = reading.names
        if any("\0" in text for texts in reading.texts.values() for text in texts):
            raise Invalid("Text cannot hold a NUL character.")
        if reading.problems:
            raise Invalid(*reading.problems)
        if value is MISSING or value == {}:
            value = {} if (empty := self._root.empty()) is MISSING else empty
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
            self.errors.setdefault(self._names[place[:depth]] if depth else "", []).append(text)

    def render(self) -> SafeString:
        if self._part is not None:
            return self._render_part(self._part)
        opened = [name.removesuffix(":open") for name in self._posted or () if name.endswith(":open")]
        self._root.fill(self._initial, "f", filling := Filling(opened))
        texts = filling.texts
        if self._posted is not None:
            unposted = {name: one for name, one in texts.items() if name.endswith((":gist", ":under"))}
            texts = conceal(self._posted, texts) | unposted
        summary, shared = NOTHING, Shared("f")
        if self.errors:
            said = " ".join(self.errors.get("", ())) or "Correct the marked fields."
            summary = tag("p", {"class": "notice bad", "role": "alert", "tabindex": "-1"}, said)
        inside = Layout(texts, self.errors, shared).whole(self._root, "f")
        return div("stack schemaform", summary + inside + joined(shared.written()))

    def _render_part(self, name: str) -> SafeString:
        self._root.fill(self._initial, "f", filling := Filling([name]))
        if not isinstance(part := filling.parts.get(name), Part):
            raise NotFound("This form has no such part.")
        shared = Shared(name)
        inside = Layout(filling.texts, {}, shared).inside(part, name)
        return tag("div", {"id": "asked-part"}, inside + joined(shared.written()))

    def __str__(self) -> str:
        return self.render()

    def __html__(self) -> Any:
        return self.render()
