"""Controls as HTML. A form can have thousands, which the template engine would be too slow for."""

import html
import re
from collections.abc import Iterable, Mapping

from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import Truncator

from connectors import jsontext
from reach_admin.console.schemaforms.containers import Group, Map, Rows, Union, child_name
from reach_admin.console.schemaforms.controls import (
    MISSING,
    Choice,
    Choices,
    Control,
    Lines,
    Loose,
    Number,
    Switch,
    Text,
    Texts,
)
from reach_admin.console.schemaforms.secret import SecretControl

NEW_ROW = "@row@"
"""In a row's template, the script replaces this with the new row's name."""
MOST_IN_VIEW = 8
_LONGEST_HELP = 400
_NOTHING = SafeString("")
_READABLE_SECRETS = ("url", "proxy", "username", "ca", "certificate", "access_key_id")
_YES_AND_NO = {"true": "Yes", "false": "No"}


def _joined(parts: Iterable[SafeString]) -> SafeString:
    return mark_safe("".join(parts))


def _tag(tag: str, attributes: Mapping[str, object], inside: str | None = None) -> SafeString:
    written = "".join(
        f" {name}" if value is True else f' {name}="{html.escape(str(value))}"'
        for name, value in attributes.items()
        if value is not None and value is not False
    )
    if inside is None:
        return SafeString(f"<{tag}{written}>")
    return SafeString(
        f"<{tag}{written}>{inside if isinstance(inside, SafeString) else html.escape(inside)}</{tag}>"
    )


def suggested(values: Iterable[str]) -> SafeString:
    """The inside of a `<datalist>`."""
    return mark_safe("".join(f'<option value="{html.escape(value)}">' for value in values))


class Page:
    def __init__(self, texts: Texts, errors: Mapping[str, list[str]]) -> None:
        self._texts, self._errors = texts, errors
        self._shared: dict[int, str] = {}
        self._trailer: list[SafeString] = []
        self._prefix = ""

    def form(self, root: Control, prefix: str) -> SafeString:
        self._prefix = prefix
        inside = self._members(root, prefix) if isinstance(root, Group) else self.control(root, prefix)
        summary = _NOTHING
        if self._errors:
            said = " ".join(self._errors.get(prefix, ())) or "Correct the marked fields."
            summary = format_html('<p class="notice bad" role="alert" tabindex="-1">{}</p>', said)
        return format_html(
            '<div class="stack schemaform">{}{}{}</div>', summary, inside, _joined(self._trailer)
        )

    def control(self, control: Control, name: str, *, bare: bool = False) -> SafeString:
        """A `bare` control stands in a sentence or a row, which says what it is."""
        if isinstance(control, Group | Rows):
            return self._section(control, name, bare=bare)
        notes = self._notes(control, name, bare=bare)
        if isinstance(control, Choices):
            boxes = _tag("div", {"class": "row boxes"}, self._boxes(control, name))
            return format_html(
                '<fieldset class="field"><legend>{}</legend>{}{}</fieldset>', control.label, boxes, notes
            )
        if isinstance(control, Switch):
            box = _tag(
                "input", {"type": "checkbox", "name": name, "id": name, "checked": bool(self._text(name))}
            )
            return format_html(
                '<div class="field"><label class="check">{}{}</label>{}</div>', box, control.label, notes
            )
        label = _tag(
            "label",
            {"for": name, "class": "sr-only" if bare else "needed" if control.required else None},
            control.label,
        )
        attributes = {
            "name": name,
            "id": name,
            "autofocus": bool(control.schema.get("x-focus")) and not self._errors,
            "aria-required": "true" if control.required else None,
            "aria-invalid": "true" if name in self._errors else None,
            "aria-describedby": f"{name}:notes" if notes else None,
        }
        if isinstance(control, Union):
            return self._union(control, name, label + self._variant_choice(control, name, attributes) + notes)
        if isinstance(control, SecretControl):
            widget = self._secret(control, name, attributes)
        elif isinstance(control, Choice):
            widget = self._choice(control, name, attributes)
        else:
            widget = self._typed(control, name, attributes)
        return _tag(
            "div",
            {"class": "field brief" if isinstance(control, Choice | Number) else "field"},
            label + widget + notes,
        )

    def _text(self, name: str) -> str:
        return next(iter(self._texts.get(name, ())), "")

    def _notes(self, control: Control, name: str, *, bare: bool = False) -> SafeString:
        said = "" if bare else " ".join(str(control.schema.get("description") or "").split())
        said = said if len(said) <= _LONGEST_HELP else f"{said[:_LONGEST_HELP]}…"
        if isinstance(control, Lines) and not bare:
            said += " One to a line."
        notes = _NOTHING
        if said:
            notes += mark_safe(f'<p class="help">{re.sub("`([^`]+)`", _as_code, escape(said))}</p>')
        if name in self._errors and name != self._prefix:
            notes += format_html('<p class="error toned">{}</p>', " ".join(self._errors[name]))
        return notes and _tag("div", {"id": f"{name}:notes"}, notes)

    def _typed(self, control: Control, name: str, attributes: dict[str, object]) -> SafeString:
        text, schema = self._text(name), control.schema
        has_default = (
            isinstance(control, Text) and not control.can_be_cleared and control.default not in (None, "")
        )
        attributes["placeholder"] = (
            jsontext.as_text(control.default) if has_default else schema.get("x-placeholder")
        )
        if isinstance(control, Lines | Loose) or schema.get("x-multiline") or "\n" in text or "\r" in text:
            rows = 3 if schema.get("x-multiline") else 1
            style = "mono" if isinstance(control, Loose) or schema.get("x-multiline") == "code" else None
            return _tag("textarea", {**attributes, "rows": rows, "class": style}, f"\n{text}")
        attributes |= {"value": text, "autocomplete": "off", "list": self._suggestions(control)}
        return _tag("input", {**attributes, "inputmode": "decimal" if isinstance(control, Number) else None})

    def _choice(self, control: Choice, name: str, attributes: dict[str, object]) -> SafeString:
        labels = control.schema.get("x-labels") or (
            _YES_AND_NO if control.schema.get("type") == "boolean" else {}
        )
        blank = [] if control.default is not None else [""]
        options = {
            text: labels.get(text, text or "—") for text in [*blank, *control.values, self._text(name)]
        }
        return self._select(name, attributes, options)

    def _select(self, name: str, attributes: Mapping[str, object], options: Mapping[str, str]) -> SafeString:
        chosen = self._text(name)
        written = (
            _tag("option", {"value": key, "selected": key == chosen}, text) for key, text in options.items()
        )
        return _tag("select", attributes, _joined(written))

    def _boxes(self, control: Choices, name: str) -> SafeString:
        chosen, labels = self._texts.get(name, []), control.schema.get("x-labels", {})
        boxes = (
            (
                _tag("input", {"type": "checkbox", "name": name, "value": text, "checked": text in chosen}),
                labels.get(text, text),
            )
            for text in dict.fromkeys([*control.values, *chosen])
        )
        return format_html_join("", '<label class="check">{}{}</label>', boxes)

    def _secret(self, control: SecretControl, name: str, attributes: dict[str, object]) -> SafeString:
        carried, source = self._text(f"{name}.carried"), f"{name}.source"
        kept = (
            "Stored. Leave blank to keep it."
            if self._text(f"{name}.kept")
            else control.schema.get("x-placeholder")
        )
        is_readable = control.in_map or name.rpartition(".")[2] in _READABLE_SECRETS
        attributes |= {
            "rows": 1,
            "autocomplete": "off",
            "spellcheck": "false",
            "class": None if is_readable else "masked",
        }
        # A text area, since a key has several lines and no password manager fills one in.
        box = _tag(
            "textarea",
            {**attributes, "placeholder": "Kept as you typed it." if carried else kept},
            self._text(name),
        )
        kinds = self._select(
            source, {"name": source, "aria-label": f"Source of {control.label}"}, control.sources()
        )
        hidden = _tag("input", {"type": "hidden", "name": f"{name}.secret", "value": "yes"})
        if carried:
            hidden += _tag("input", {"type": "hidden", "name": f"{name}.carried", "value": carried})
        return _tag("div", {"class": "sourced"}, box + kinds + hidden)

    def _variant_choice(self, union: Union, name: str, attributes: dict[str, object]) -> SafeString:
        options = {
            "": "—" if union.required else "None",
            **{key: one.label for key, one in union.variants.items()},
        }
        return self._select(name, attributes, options)

    def _union(self, union: Union, name: str, head: SafeString) -> SafeString:
        panels = (
            self._when(name, [key], self._members(variant, child_name(name, key)), "stack inset")
            for key, variant in union.variants.items()
            if variant.children
        )
        return format_html(
            '<div class="stack tight"><div class="field brief">{}</div>{}</div>', head, _joined(panels)
        )

    def _when(self, name: str, values: list[str], inside: SafeString, style: str = "stack") -> SafeString:
        hidden = self._text(name) not in values
        return _tag(
            "div", {"class": style, "data-when": name, "data-is": "|".join(values), "hidden": hidden}, inside
        )

    def _section(self, control: Group | Rows, name: str, *, bare: bool) -> SafeString:
        inside = self._members(control, name) if isinstance(control, Group) else self._rows(control, name)
        inside = self._notes(control, name, bare=bare) + inside
        if bare or not control.label:
            return _tag("div", {"class": "stack tight grow" if bare else "stack"}, inside)
        if control.required or control.schema.get("x-open") or isinstance(control, Rows):
            heading = format_html("<legend>{}</legend>", control.label)
            return _tag("fieldset", {}, heading + _tag("div", {"class": "stack tight"}, inside))
        return self._fold(control.label, inside, self._is_set(control, name))

    def _fold(self, label: str, inside: SafeString, is_open: bool) -> SafeString:
        inside = format_html('<summary>{}</summary><div class="stack inset">{}</div>', label, inside)
        return _tag("details", {"open": is_open}, inside)

    def _members(self, group: Group, name: str) -> SafeString:
        sentence = re.split(r"\{(\w+)\}", group.schema.get("x-sentence", ""))
        words = [
            self.control(group.children[part], child_name(name, part), bare=True)
            if index % 2
            else _tag("span", {}, part)
            for index, part in enumerate(sentence)
            if part.strip()
        ]
        rest = [key for key in group.children if key not in sentence[1::2]]
        basic = [key for key in group.schema.get("x-basic", _basic(group, rest)) if key in rest]
        shown = [_tag("div", {"class": "sentence"}, _joined(words))] if words else []
        shown += [self._member(group, key, name) for key in basic]
        if folded := [key for key in rest if key not in basic]:
            label = escape(group.schema.get("x-more", "More settings"))
            if gist := self._gist({key: group.children[key] for key in folded}, name):
                label += _tag("span", {"class": "gist"}, gist)
            is_open = any(self._has_error(child_name(name, key)) for key in folded)
            shown.append(
                self._fold(label, _joined(self._member(group, key, name) for key in folded), is_open)
            )
        return _joined(shown)

    def _gist(self, folded: Mapping[str, Control], name: str) -> str:
        """What is set among folded controls, since a rule that hid its limits would say something else."""
        parts = []
        for key, control in folded.items():
            if self._is_set(control, at := child_name(name, key)):
                is_plain = isinstance(control, Text | Lines | Choice)
                value = (
                    ", ".join(self._texts.get(at, ())).replace("\r", "").replace("\n", ", ")
                    if is_plain
                    else ""
                )
                parts.append(f"{control.label}: {Truncator(value).chars(60)}" if value else control.label)
        return " · ".join(parts)

    def _member(self, group: Group, key: str, name: str) -> SafeString:
        written = self.control(group.children[key], child_name(name, key))
        for sibling, values in group.children[key].schema.get("x-when", {}).items():
            written = self._when(child_name(name, sibling), values, written)
        return written

    def _has_error(self, name: str) -> bool:
        return any(f"{at}.".startswith(f"{name}.") for at in self._errors)

    def _is_set(self, control: Control, name: str) -> bool:
        blank: Texts = {}
        control.fill(MISSING, name, blank)
        differs = any(
            list(filter(None, self._texts.get(key, ()))) != list(filter(None, blank[key])) for key in blank
        )
        secrets = (key.removesuffix(".source") for key in blank if key.endswith(".source"))
        kept = any(self._text(f"{key}.kept") or self._text(f"{key}.carried") for key in secrets)
        return differs or kept or self._has_error(name)

    def _rows(self, rows: Rows, name: str) -> SafeString:
        written = _joined(self._row(rows, f"{name}.{row}", name, row) for row in self._texts.get(name, ()))
        button = {
            "type": "button",
            "class": "button small",
            "data-add-row": self._template(rows),
            "data-rows": name,
        }
        add = _tag("button", button, rows.schema.get("x-add") or f"Add to {rows.label.lower()}")
        return format_html('<div class="rows">{}</div><div>{}</div>', written, add)

    def _row(self, rows: Rows, name: str, list_name: str, row: str) -> SafeString:
        inside = _tag("input", {"type": "hidden", "name": list_name, "value": row})
        if isinstance(rows, Map):
            key = {
                "name": f"{name}.key",
                "value": self._text(f"{name}.key"),
                "placeholder": "Name",
                "class": "key",
            }
            inside += _tag("input", {**key, "aria-label": f"Name in {rows.label}", "autocomplete": "off"})
        inside += self.control(rows.item, f"{name}.value" if isinstance(rows, Map) else name, bare=True)
        remove = {
            "type": "button",
            "class": "button small quiet",
            "data-remove-row": True,
            "aria-label": "Remove",
        }
        style = "entry boxed" if isinstance(rows.item, Group | Union | Rows) else "entry"
        return _tag("div", {"class": style}, inside + _tag("button", remove, "×"))

    def _template(self, rows: Rows) -> str:
        """Written once, however many lists of this shape the form has."""
        if id(rows) not in self._shared:
            self._shared[id(rows)] = key = f"{self._prefix}-row-{len(self._shared)}"
            rows.item.fill(MISSING, f"{NEW_ROW}.value" if isinstance(rows, Map) else NEW_ROW, self._texts)
            self._trailer.append(_tag("template", {"id": key}, self._row(rows, NEW_ROW, "", "")))
        return self._shared[id(rows)]

    def _suggestions(self, control: Control) -> str | None:
        if (values := control.schema.get("x-suggestions")) and id(control) not in self._shared:
            self._shared[id(control)] = key = f"{self._prefix}-list-{len(self._shared)}"
            self._trailer.append(_tag("datalist", {"id": key}, suggested(values)))
        return self._shared.get(id(control))


def _as_code(found: re.Match[str]) -> str:
    return f"<code>{found[1]}</code>"


def _basic(group: Group, keys: list[str]) -> list[str]:
    """All of a few fields. Of many, the required ones and the first others."""
    if len(keys) <= MOST_IN_VIEW:
        return keys
    return [key for index, key in enumerate(keys) if index < 3 or group.children[key].required]
