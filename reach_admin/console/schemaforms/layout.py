"""Controls arranged into sections, sentences, folds and rows."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping

from django.utils.safestring import SafeString
from django.utils.text import Truncator

from reach_admin.console.schemaforms.containers import Group, Map, Rows, Union, child_name, deciding_name
from reach_admin.console.schemaforms.controls import (
    MISSING,
    Choice,
    Control,
    Filling,
    Lines,
    Null,
    Text,
    Texts,
)
from reach_admin.console.schemaforms.parts import Part, Through
from reach_admin.console.schemaforms.tags import NOTHING, div, hidden, joined, suggested, tag, words
from reach_admin.console.schemaforms.widgets import Widgets

NEW_ROW = "@row@"
"""In a row's template, the script replaces this with the new row's name."""
MOST_IN_VIEW = 8


class Shared:
    """Row templates and suggestions, each written once however many controls use it."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._ids: dict[int, str] = {}
        self._waiting: deque[Rows | list[str]] = deque()

    def id_of(self, thing: Rows | list[str]) -> str:
        if id(thing) not in self._ids:
            self._ids[id(thing)] = f"{self._prefix}:shared-{len(self._ids)}"
            self._waiting.append(thing)
        return self._ids[id(thing)]

    def written(self) -> Iterator[SafeString]:
        while self._waiting:
            thing = self._waiting.popleft()
            attributes = {"id": self._ids[id(thing)]}
            if isinstance(thing, Rows):
                thing.fill_row(MISSING, NEW_ROW, blank := Filling())
                yield tag("template", attributes, Layout(blank.texts, {}, self).row(thing, NEW_ROW, "", ""))
            else:
                yield tag("datalist", attributes, suggested(thing))


class Layout:
    def __init__(self, texts: Texts, errors: Mapping[str, list[str]], shared: Shared) -> None:
        self._texts, self._errors, self._shared = texts, errors, shared
        self._widgets = Widgets(texts, errors, shared.id_of)

    def whole(self, root: Control, name: str) -> SafeString:
        return self._members(root, name) if isinstance(root, Group) else self._control(root, name)

    def _control(self, control: Control, name: str, *, bare: bool = False) -> SafeString:
        if isinstance(control, Through):
            return self._control(control.control, name, bare=bare)
        if isinstance(control, Part):
            return self._part(control, name)
        if isinstance(control, Union):
            return self._union(control, name, bare=bare)
        if isinstance(control, Group | Rows):
            return self._section(control, name, bare=bare)
        return NOTHING if isinstance(control, Null) else self._widgets.field(control, name, bare=bare)

    def _part(self, part: Part, name: str) -> SafeString:
        is_open = bool(self._widgets.text(f"{name}:open"))
        inside = self.inside(part, name) if is_open else NOTHING
        body = {"class": "stack inset" if part.style == "fold" else "stack grow", "data-part": name}
        # A closed part can be at fault too.
        errors = NOTHING if is_open else self._widgets.notes(part, name, bare=True)
        if part.style == "bare":
            return tag("div", body, inside) + errors
        label = tag("span", {"class": "needed" if part.required else None}, part.label)
        if gist := self._widgets.text(f"{name}:gist"):
            label += tag("span", {"class": "gist"}, gist)
        attributes = {"class": part.style, "open": is_open and part.style == "fold"}
        return tag("details", attributes, tag("summary", {}, label) + tag("div", body, inside)) + errors

    def inside(self, part: Part, name: str) -> SafeString:
        opened_as = self._widgets.text(f"{name}:open")
        control = part.inside(opened_as)
        if not isinstance(control, Group | Rows):
            return hidden(f"{name}:open", opened_as) + self._control(control, name, bare=True)
        notes = self._widgets.notes(control, name, bare=part.style != "fold")
        return hidden(f"{name}:open", opened_as) + notes + self._held(control, name)

    def _union(self, union: Union, name: str, *, bare: bool) -> SafeString:
        panels = []
        for key, variant in union.offered(self._widgets.text(name)).items():
            at, is_group = child_name(name, key), isinstance(variant, Group)
            inside = (
                self._members(variant, at)
                if isinstance(variant, Group)
                else self._control(variant, at, bare=True)
            )
            if inside:
                is_nested = isinstance(variant, Part) or (is_group and "x-sentence" not in variant.schema)
                panels.append(self._when(name, [key], inside, "stack inset" if is_nested else "stack"))
        return div("union", self._widgets.field(union, name, bare=bare) + joined(panels))

    def _when(self, name: str, values: Iterable[str], inside: SafeString, style: str = "stack") -> SafeString:
        attributes = {"class": style, "data-when": name, "data-is": "|".join(values)}
        return tag("div", {**attributes, "hidden": self._widgets.text(name) not in values}, inside)

    def _held(self, control: Group | Rows, name: str) -> SafeString:
        return self._members(control, name) if isinstance(control, Group) else self._rows(control, name)

    def _section(self, control: Group | Rows, name: str, *, bare: bool) -> SafeString:
        inside = self._widgets.notes(control, name, bare=bare) + self._held(control, name)
        if bare or not control.label:
            return div("stack tight grow" if bare else "stack", inside)
        if control.required or control.schema.get("x-open") or isinstance(control, Rows):
            style = "stack tight" if isinstance(control, Rows) or "x-sentence" in control.schema else "stack"
            return tag("fieldset", {}, tag("legend", {}, control.label) + div(style, inside))
        return _fold(control.label, inside, self._is_set(control, name))

    def _members(self, group: Group, name: str) -> SafeString:
        sentence = re.split(r"\{([\w$]+)\}", group.schema.get("x-sentence", ""))
        line = [
            self._member(group, part, name, bare=True) if index % 2 else tag("span", {}, part)
            for index, part in enumerate(sentence)
            if part.strip()
        ]
        rest = [key for key in group.children if key not in sentence[1::2]]
        basic = group.schema["x-basic"] if "x-basic" in group.schema else self._basic(group, rest, name)
        shown = [div("sentence", joined(line))] if line else []
        shown += [self._member(group, key, name) for key in basic if key in rest]
        if folded := [key for key in rest if key not in basic]:
            label = words(group.schema.get("x-more", "More fields" if group.others else "More settings"))
            if gist := self._gist({key: group.children[key] for key in folded}, name):
                label += tag("span", {"class": "gist"}, gist)
            is_open = any(self._has_error(child_name(name, key)) for key in folded)
            shown.append(_fold(label, joined(self._member(group, key, name) for key in folded), is_open))
        if group.others and (self._texts.get(f"{name}.*") or not group.others.schema["x-closed"]):
            shown.append(div("stack tight", self._rows(group.others, f"{name}.*")))
        return joined(shown)

    def _basic(self, group: Group, keys: list[str], name: str) -> list[str]:
        """All of a few fields. Of many, the required ones and the first others, and any argument given."""
        return [
            key
            for index, key in enumerate(keys)
            if len(keys) <= MOST_IN_VIEW
            or index < 3
            or group.children[key].required
            or (group.others and self._is_set(group.children[key], child_name(name, key)))
        ]

    def _gist(self, folded: Mapping[str, Control], name: str) -> str:
        """What is set among folded controls, since a rule that hid its limits would say something else."""
        said = ((one.label, self._said(one, at)) for one, at in self._those_set(folded, name))
        return " · ".join(
            f"{label}: {Truncator(value).chars(60)}" if value else label for label, value in said
        )

    def _those_set(self, controls: Mapping[str, Control], name: str) -> Iterator[tuple[Control, str]]:
        named = ((one, child_name(name, key)) for key, one in controls.items())
        return ((one, at) for one, at in named if self._is_set(one, at))

    def _said(self, control: Control, name: str) -> str:
        if isinstance(control, Group):
            inner = self._those_set(control.children, name)
            return ", ".join(f"{one.label.lower()} {self._said(one, at)}".strip() for one, at in inner)
        texts = self._texts.get(name, []) if isinstance(control, Text | Lines | Choice) else []
        labels = control.schema.get("x-labels", {})
        return ", ".join(line for text in texts for line in labels.get(text, text).splitlines())

    def _member(self, group: Group, key: str, name: str, *, bare: bool = False) -> SafeString:
        schema, at = group.children[key].schema, child_name(name, key)
        written = self._control(group.children[key], at, bare=bare)
        for sibling, values in schema.get("x-when", {}).items():
            written = self._when(child_name(name, sibling), values, written)
        if "x-for" in schema:
            sibling, values = schema["x-for"]
            values = [*values, *self._texts.get(f"{at}:under", ())]
            written = self._when(deciding_name(name, sibling), values, written) if values else NOTHING
        return tag("div", {"hidden": True}, written) if "x-hidden" in schema else written

    def _has_error(self, name: str) -> bool:
        return any(f"{at}.".startswith(f"{name}.") for at in self._errors)

    def _is_set(self, control: Control, name: str) -> bool:
        control.fill(MISSING, name, blank := Filling())
        differs = any(
            list(filter(None, self._texts.get(key, ()))) != list(filter(None, texts))
            for key, texts in blank.texts.items()
        )
        secrets = (key.removesuffix(".source") for key in blank.texts if key.endswith(".source"))
        kept = any(self._widgets.text(f"{key}.{how}") for key in secrets for how in ("kept", "carried"))
        opened = any(f"{at}:open" in self._texts and f"{at}:open" not in blank.texts for at in blank.parts)
        return differs or kept or opened or self._has_error(name)

    def _rows(self, rows: Rows, name: str) -> SafeString:
        written = joined(
            self.row(rows, f"{name}.{row}", name, row) for row in dict.fromkeys(self._texts.get(name, ()))
        )
        button = {"type": "button", "class": "button small", "data-add-row": self._shared.id_of(rows)}
        add = tag(
            "button",
            {**button, "data-rows": name},
            rows.schema.get("x-add") or f"Add to {rows.label.lower()}",
        )
        return div("lot", div("entries", written) + tag("div", {}, add))

    def row(self, rows: Rows, name: str, list_name: str, row: str) -> SafeString:
        inside = hidden(list_name, row)
        if isinstance(rows, Map):
            inside += div("key", self._widgets.field(rows.key, f"{name}.key", bare=True))
        inside += self._control(rows.item, f"{name}.value" if isinstance(rows, Map) else name, bare=True)
        remove = {"type": "button", "class": "button small quiet", "data-remove-row": True}
        inside += tag("button", {**remove, "aria-label": "Remove"}, "×")
        is_line = (
            not isinstance(rows.item, Group | Rows | Union | Part | Through) or "x-beside" in rows.item.schema
        )
        return div("entry" if is_line else "entry boxed", inside)


def _fold(label: str, inside: SafeString, is_open: bool) -> SafeString:
    return tag("details", {"open": is_open}, tag("summary", {}, label) + div("stack inset", inside))
