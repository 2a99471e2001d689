"""Single controls as HTML, with their labels, help and errors."""

import re
from collections.abc import Callable, Mapping

from django.utils.safestring import SafeString

from reach_admin.console.schemaforms.containers import OTHER, Union
from reach_admin.console.schemaforms.controls import (
    Choice,
    Choices,
    Control,
    Lines,
    Number,
    Pasted,
    Switch,
    Text,
    Texts,
)
from reach_admin.console.schemaforms.secret import SecretControl
from reach_admin.console.schemaforms.tags import NOTHING, div, hidden, joined, select, tag, textarea, words

Attributes = dict[str, object]
_LONGEST_HELP, _LONGEST_LINE = 400, 80
_MARKDOWN_LINK = re.compile(r"\[([^][]+)\]\([^()\s]+\)")
_READABLE_SECRETS = ("url", "proxy", "username", "ca", "certificate", "access_key_id")


class Widgets:
    def __init__(
        self, texts: Texts, errors: Mapping[str, list[str]], datalist: Callable[[list[str]], str]
    ) -> None:
        """`datalist` gives the id of one that holds these suggestions."""
        self._texts, self._errors, self._datalist = texts, errors, datalist

    def text(self, name: str) -> str:
        return next(iter(self._texts.get(name, ())), "")

    def field(self, control: Control, name: str, *, bare: bool) -> SafeString:
        """A `bare` control stands in a sentence or a row, which says what it is."""
        notes = self.notes(control, name, bare=bare)
        if isinstance(control, Choices):
            inside = tag("legend", {}, control.label) + div("row boxes", self._boxes(control, name))
            return tag("fieldset", {"class": "field"}, inside + notes)
        if isinstance(control, Switch):
            box = tag(
                "input", {"type": "checkbox", "name": name, "id": name, "checked": bool(self.text(name))}
            )
            return div("field", tag("label", {"class": "check"}, box + words(control.label)) + notes)
        style = "sr-only" if bare else "needed" if control.required else None
        label = tag("label", {"for": name, "class": style}, control.label or "Without a name")
        attributes = {
            "name": name,
            "id": name,
            "autofocus": bool(control.schema.get("x-focus")) and not self._errors,
            "aria-required": "true" if control.required else None,
            "aria-invalid": "true" if name in self._errors else None,
            "aria-describedby": f"{name}:notes" if notes else None,
        }
        is_brief = isinstance(control, Choice | Number | Union)
        return div(
            "field brief" if is_brief else "field", label + self._widget(control, name, attributes) + notes
        )

    def notes(self, control: Control, name: str, *, bare: bool) -> SafeString:
        said = "" if bare else " ".join(str(control.schema.get("description") or "").split())
        said = _MARKDOWN_LINK.sub(r"\1", said[: 4 * _LONGEST_HELP])
        said = said if len(said) <= _LONGEST_HELP else f"{said[:_LONGEST_HELP]}…"
        if isinstance(control, Lines) and not bare:
            said += " One to a line."
        notes = NOTHING
        if said:
            notes += tag(
                "p", {"class": "help"}, SafeString(re.sub("`([^`]+)`", r"<code>\1</code>", words(said)))
            )
        if name in self._errors:
            notes += tag("p", {"class": "error toned"}, " ".join(self._errors[name]))
        return notes and tag("div", {"id": f"{name}:notes"}, notes)

    def _widget(self, control: Control, name: str, attributes: Attributes) -> SafeString:
        if isinstance(control, SecretControl):
            return self._secret(control, name, attributes)
        if isinstance(control, Choice):
            labels = control.schema.get("x-labels", {})
            texts = [*([] if control.default is not None else [""]), *control.values, self.text(name)]
            return select(
                attributes, {text: labels.get(text, text or "—") for text in texts}, self.text(name)
            )
        if isinstance(control, Union):
            blank = {} if control.preset else {"": "—" if control.required or not control.tag else "None"}
            offered = control.offered(self.text(name)).items()
            options = {key: "Something else" if key == OTHER else one.label for key, one in offered}
            return select(attributes, blank | options, self.text(name))
        return self._typed(control, name, attributes)

    def _typed(self, control: Control, name: str, attributes: Attributes) -> SafeString:
        text, schema = self.text(name), control.schema
        attributes["placeholder"] = schema.get("x-placeholder")
        if isinstance(control, Text) and not control.can_be_cleared and control.default not in (None, ""):
            attributes["placeholder"] = control.written(control.default)
        is_long = "\n" in text or "\r" in text or len(text) > _LONGEST_LINE
        if isinstance(control, Lines | Pasted) or schema.get("x-multiline") or is_long:
            rows = 3 if schema.get("x-multiline") else 1
            style = "mono" if schema.get("x-multiline") == "code" else None
            return textarea({**attributes, "rows": rows, "class": style}, text)
        values = schema.get("x-suggestions")
        attributes |= {
            "value": text,
            "autocomplete": "off",
            "list": self._datalist(values) if values else None,
        }
        if "x-names-a-shape" in schema:
            button = tag("button", {"type": "button", "class": "button", "data-open-shape": True}, "Open")
            return div("shape-name", tag("input", {**attributes, "data-names-a-shape": True}) + button)
        return tag("input", {**attributes, "inputmode": "decimal" if isinstance(control, Number) else None})

    def _boxes(self, control: Choices, name: str) -> SafeString:
        chosen, labels = self._texts.get(name, []), control.schema.get("x-labels", {})

        def box(text: str) -> SafeString:
            attributes = {"type": "checkbox", "name": name, "value": text, "checked": text in chosen}
            return tag("label", {"class": "check"}, tag("input", attributes) + words(labels.get(text, text)))

        return joined(map(box, dict.fromkeys([*control.values, *chosen])))

    def _secret(self, control: SecretControl, name: str, attributes: Attributes) -> SafeString:
        carried, source = self.text(f"{name}.carried"), f"{name}.source"
        kept = (
            "Stored. Leave blank to keep it."
            if self.text(f"{name}.kept")
            else control.schema.get("x-placeholder")
        )
        is_readable = control.in_map or name.rpartition(".")[2] in _READABLE_SECRETS
        attributes |= {
            "rows": 1,
            "autocomplete": "off",
            "spellcheck": "false",
            "class": None if is_readable else "masked",
            "placeholder": "Kept as you typed it." if carried else kept,
        }
        # A text area, since a key has several lines and no password manager fills one in.
        inside = textarea(attributes, self.text(name))
        inside += select(
            {"name": source, "aria-label": f"Source of {control.label}"}, control.sources(), self.text(source)
        )
        inside += hidden(f"{name}.secret", "yes") + (
            hidden(f"{name}.carried", carried) if carried else NOTHING
        )
        return div("sourced", inside)
