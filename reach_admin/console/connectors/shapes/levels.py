"""One level of a schema as a form shows it, and back. What lies deeper stays as it is until it is opened.

A keyword without a control of its own, or with a value that its control cannot hold, is among `other`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from connectors import Json, JsonObject
from reach_admin.console.connectors.shapes import keywords, names
from reach_admin.console.connectors.shapes.keywords import COMBINED, HOMES, LIMITS, VALUED
from reach_admin.console.schemaforms.alternatives import TYPES
from reach_admin.console.schemaforms.controls import MISSING
from reach_admin.errors import Invalid, Problem


class Entry(NamedTuple):
    """A field, or a named shape."""

    name: Json
    needed: bool
    schema: Json
    was: str | None


@dataclass(frozen=True)
class Level:
    starts_as: str
    """The kind of a new one."""
    is_whole: bool = False
    """The top of a schema, where its named shapes are."""
    offered: Mapping[str, tuple[str, ...]] = field(default_factory=lambda: keywords.OFFERED_FOR)

    def to_form(self, schema: Json) -> JsonObject:
        if not isinstance(schema, dict):
            return {"type": "any" if schema else "nothing"} if isinstance(schema, bool) else {}
        rest = dict(schema)
        kind, also = self._kind(rest)
        shown: JsonObject = {"type": kind}
        if isinstance(rest.get("description"), str):
            shown["description"] = rest.pop("description")
        if isinstance(rest.get("$ref"), str):
            shown["named"] = names.written(rest.pop("$ref"))
        more = {**_inside(rest, kind), **_limits(rest, kind), **({"also": also} if also else {})}
        for home in HOMES if self.is_whole else ():
            if isinstance(rest.get(home), dict):
                more[home] = _entries(rest.pop(home), [])
        return {**shown, "more": more | ({"other": rest} if rest else {})}

    def _kind(self, rest: JsonObject) -> tuple[str, list[str]]:
        types = rest["type"] if isinstance(rest.get("type"), list) else [rest.get("type")]
        if types and all(isinstance(one, str) and one in TYPES for one in types):
            del rest["type"]
            kind, *also = sorted(map(str, types), key=lambda one: one == "null")
            return kind, also
        if "properties" in rest or (self.is_whole and self.starts_as == "object"):
            return "object", []
        if isinstance(rest.get("$ref"), str):
            return "named", []
        return _combination(rest) or "any", []

    def from_form(self, entered: JsonObject, before: Json) -> Json:
        kind, shown = entered.get("type", self.starts_as), self.to_form(before)
        if kind == "nothing":
            return False
        old = before if isinstance(before, dict) else {}
        is_same, had = kind == shown.get("type"), {**shown, **shown.get("more", {})}
        # Whatever the form hides for this kind is not meant.
        given = {
            key: value
            for key, value in {**entered, **entered.get("more", {})}.items()
            if kind in self.offered.get(key, (kind,)) or (is_same and key in had)
        }
        schema: JsonObject = {}
        if is_same and given.get("also") == had.get("also"):
            schema |= {"type": old["type"]} if "type" in old.keys() - had.get("other", {}).keys() else {}
        elif kind in TYPES:
            also = [one for one in given.get("also", ()) if one != kind]
            schema["type"] = [kind, *also] if also else kind
        if "named" in given:
            schema["$ref"] = (
                old["$ref"] if given["named"] == had.get("named") else names.reference(given["named"])
            )
        elif kind == "named":
            raise Invalid(Problem(("named",), "say which named shape it has"))
        schema |= _simple(given) | _containing(given, kind, old if is_same else {})
        for keyword, value in given.get("other", {}).items():
            if keyword in schema:
                raise Invalid(Problem(("more", "other", keyword), "this is already set above"))
            schema[keyword] = value
        if self.is_whole and not (schema := _with_names(schema, given, old)):
            return MISSING
        return {**{key: None for key in old if key in schema}, **schema}

    def entry_to_form(self, entry: Entry) -> JsonObject:
        return (
            {}
            if entry is MISSING
            else {"name": entry.name, "needed": entry.needed, **self.to_form(entry.schema)}
        )

    def entry_from_form(self, entered: JsonObject, before: Entry) -> Entry:
        rest = {key: value for key, value in entered.items() if key not in ("name", "needed")}
        schema, was = (MISSING, None) if before is MISSING else (before.schema, before.was)
        if before is MISSING or rest != self.to_form(schema):
            schema = self.from_form(rest, schema)
        return Entry(entered.get("name"), bool(entered.get("needed")), schema, was)


FIELD, ITEM = Level("string"), Level("any")


def _with_names(schema: JsonObject, given: JsonObject, old: JsonObject) -> JsonObject:
    homes = [home for home in HOMES if home in given]
    schema |= {home: _by_name(given[home], home) for home in homes}
    for home in homes:
        schema = names.renamed(schema, home, {one.was: one.name for one in given[home]})
    if lost := names.undefined(schema) - names.undefined(old):
        cause = f"there is no named shape '{min(lost)}', though something has that shape"
        raise Invalid(Problem(("more", "$defs"), cause))
    return schema


def _combination(schema: JsonObject) -> str | None:
    return next((key for key in COMBINED if isinstance(schema.get(key), list) and schema[key]), None)


def _entries(schemas: JsonObject, needed: list[str]) -> list[Entry]:
    return [Entry(name, name in needed, one, name) for name, one in schemas.items()]


def _inside(rest: JsonObject, kind: str) -> JsonObject:
    """Takes what it shows out of `rest`, as does `_limits`."""
    more: JsonObject = {}
    is_listed = isinstance(rest.get("required"), list) and all(
        isinstance(one, str) for one in rest["required"]
    )
    needed = rest.pop("required") if is_listed else []
    if isinstance(rest.get("properties"), dict):
        more["fields"] = _entries(rest.pop("properties"), needed)
    declared = {one.name for one in more.get("fields", ())}
    if undeclared := [name for name in needed if name not in declared]:
        more["required"] = undeclared
    if isinstance(rest.get("items"), dict | bool):
        more["items"] = rest.pop("items")
    if isinstance(extra := rest.get("additionalProperties"), dict | bool):
        del rest["additionalProperties"]
        more |= {"extra": "shaped", "extra_shape": extra} if isinstance(extra, dict) else {"extra": extra}
    if how := _combination(rest):
        more |= {"shapes": rest.pop(how), **({} if how == kind else {"how": how})}
    return more


def _limits(rest: JsonObject, kind: str) -> JsonObject:
    held = [
        key
        for key, (_, control) in LIMITS.items()
        if key in rest and keywords.is_of(control["type"], rest[key])
    ]
    valued = [key for key in VALUED if key in rest and (key != "enum" or isinstance(rest[key], list))]
    return {key: rest.pop(key) for key in held} | {
        keywords.slot(key, kind, rest[key]): rest.pop(key) for key in valued
    }


def _simple(given: JsonObject) -> JsonObject:
    found = {key: given[key] for key in ("description", "items", *LIMITS) if key in given}
    return found | {
        keyword: given[slot]
        for keyword in VALUED
        for sort in reversed(keywords.SORTS)
        if (slot := f"{keyword}_{sort}") in given
    }


def _containing(given: JsonObject, kind: str, old: JsonObject) -> JsonObject:
    schema: JsonObject = {}
    if "fields" in given:
        schema["properties"] = _by_name(given["fields"], "fields")
    needed = dict.fromkeys(
        [*(one.name for one in given.get("fields", ()) if one.needed), *given.get("required", ())]
    )
    if needed or old.get("required") == []:
        order = old["required"] if isinstance(old.get("required"), list) else []
        schema["required"] = list({name: None for name in order if name in needed} | needed)
    if "extra" in given:
        schema["additionalProperties"] = (
            given.get("extra_shape", {}) if given["extra"] == "shaped" else given["extra"]
        )
    if given.get("shapes"):
        schema[kind if kind in COMBINED else given.get("how", "anyOf")] = given["shapes"]
    elif kind in COMBINED:
        raise Invalid(Problem(("more", "shapes"), "add at least one shape"))
    return schema


def _by_name(entries: list[Entry], key: str) -> JsonObject:
    found: JsonObject = {}
    for index, entry in enumerate(entries):
        if entry.name is None or entry.name in found:
            cause = "give it a name" if entry.name is None else "this name is used twice"
            raise Invalid(Problem(("more", key, index, "name"), cause))
        found[entry.name] = entry.schema
    return found
