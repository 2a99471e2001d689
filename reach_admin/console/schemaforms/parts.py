"""Controls that stand in front of another: to leave it out of the page, or to give it another shape."""

from collections.abc import Callable
from typing import NamedTuple

from connectors import Json, JsonObject
from reach_admin.console.schemaforms.containers import Group, Rows
from reach_admin.console.schemaforms.controls import MISSING, Control, Filling, Fit, Place, Reading
from reach_admin.errors import Invalid

MOST_TEXTS = 3000
DEEPEST_WITH_A_VALUE, DEEPEST_WITHOUT = 24, 4
"""Past these a part stays closed until it is asked for. Depth is counted in the steps of a name."""


class Part(Control):
    """A container that the browser fetches when it is opened. While closed, it keeps its value as it is.

    An open one posts `name:open`. `stand_in` is for a value of another kind than the schema says.
    """

    def __init__(self, control: Control, style: str, *, eager: bool, stand_in: Control | None) -> None:
        super().__init__(control.schema, control.label, control.required)
        self.control, self.style, self._eager, self._stand_in = control, style, eager, stand_in

    def inside(self, opened_as: str) -> Control:
        return self._stand_in if self._stand_in and opened_as == "any" else self.control

    def _opened_as(self, value: Json) -> str:
        return "own" if value is MISSING or value is None or self.control.fit(value) else "any"

    def _opens(self, value: Json, name: str, filling: Filling) -> bool:
        if filling.leads_through(name):
            return True
        has_room, depth = len(filling.texts) < MOST_TEXTS, name.count(".")
        if value not in (MISSING, None, {}, []):
            return has_room and depth <= DEEPEST_WITH_A_VALUE and "x-gist" not in self.schema
        return self._eager and (isinstance(self.control, Rows) or (has_room and depth <= DEEPEST_WITHOUT))

    def fill(self, value: Json, name: str, filling: Filling) -> None:
        filling.parts[name] = self
        if "x-gist" in self.schema:
            filling.texts[f"{name}:gist"] = [
                self.schema["x-gist"](value) if value and value is not MISSING else ""
            ]
        if self._opens(value, name, filling):
            filling.texts[f"{name}:open"] = [opened_as := self._opened_as(value)]
            self.inside(opened_as).fill(value, name, filling)

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        reading.names[place] = name
        if not reading.text(f"{name}:open"):
            return initial
        return self.inside(self._opened_as(initial)).read(reading, name, initial, place)

    def empty(self) -> Json:
        if self.schema.get("x-nullable"):
            return None
        # Without looking inside, where an object may require itself.
        return {} if isinstance(self.control, Group) else self.control.empty()

    def fit(self, value: Json) -> Fit:
        return self.control.fit(value)


class Lens(NamedTuple):
    """Both are given MISSING where there is no value yet."""

    to_form: Callable[[Json], JsonObject]
    from_form: Callable[[JsonObject, Json], Json]
    """Given what was entered and the value before. May raise Invalid, with places in the form."""
    keeps_blank: bool = False
    """Whether a new one counts though nothing was entered."""


class Through(Control):
    """An object's controls for a value of another shape. Untouched, the value comes back as it was."""

    def __init__(self, control: Control, lens: Lens) -> None:
        super().__init__(control.schema, control.label, control.required)
        self.control, self._lens = control, lens

    def fill(self, value: Json, name: str, filling: Filling) -> None:
        self.control.fill(self._lens.to_form(value), name, filling)

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        shown, problems = self._lens.to_form(initial), len(reading.problems)
        entered = self.control.read(reading, name, shown, place)
        is_untouched = entered == shown and not (initial is MISSING and self._lens.keeps_blank)
        if is_untouched or len(reading.problems) > problems:
            return initial
        try:
            return self._lens.from_form({} if entered is MISSING else entered, initial)
        except Invalid as invalid:
            reading.problems += invalid.under(*place).problems
            return initial
