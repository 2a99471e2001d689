"""A declared operation, worked out once, that turns arguments into a request."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, unquote

from connectors import placeholders
from connectors.base import Operation
from connectors.errors import InvalidArguments
from connectors.http import bodies, paths, styles
from connectors.http.binding import STYLES, Argument, Binding, Place
from connectors.http.fields import CONTROL_CHARACTER
from connectors.http.plan import FixedNames, Plan, folded
from connectors.jsontext import Json, JsonObject, dumps
from connectors.unicode import normalised

_WITHOUT_BODY = ("GET", "HEAD", "DELETE", "OPTIONS")
_DOT_SEGMENT = re.compile(r"(?:\A|/)[. ]+(?:[/;]|\Z)")
_UNLISTED = Argument()


@dataclass(frozen=True, slots=True)
class Slot:
    """Where one argument goes, with the defaults filled in."""

    to: Place
    name: str
    style: str
    explode: bool
    spec: Argument


class Route:
    def __init__(self, operation: Operation, fixed: FixedNames) -> None:
        self.operation = operation
        self.binding: Binding = operation.binding
        path, _, self._query = self.binding.path.partition("?")
        self.path_names = placeholders.names(path)
        self._path = _split(path, self.path_names)
        templates = [self._query, self.binding.template if self.binding.encoding == "xml" else ""]
        self.template_names = placeholders.names(templates)
        self._properties = operation.input.get("properties", {})
        self._in_templates = {self.root(name) for name in (*self.path_names, *self.template_names)}
        has_body = self.binding.method not in _WITHOUT_BODY or self.binding.encoding != "json"
        whole = any(spec.to == "whole_body" for spec in self.binding.arguments.values())
        self._rest: Place = "body" if has_body and not whole and self.binding.encoding != "xml" else "query"
        declared = (*self._properties, *self.binding.arguments, *self.path_names, *self._in_templates)
        self.slots = {name: self._slot(name) for name in declared}
        self._has_fields = any(slot.to == "body" for slot in self.slots.values())
        self._fixed = fixed.plus(name for name, _ in parse_qsl(self._query, keep_blank_values=True))
        self._taken = {folded(slot.name) for slot in self.slots.values() if slot.to in ("query", "body")}

    def root(self, name: str) -> str:
        """The argument that a placeholder such as `customer.id` reads."""
        return name if name in self._properties else name.partition(".")[0]

    def plan(self, payload: JsonObject) -> Plan:
        plan = Plan(
            self.binding.method,
            self._fill_path(payload),
            headers=dict(self.binding.headers),
            server=self.binding.server,
        )
        query: list[tuple[str, str]] = []
        fields: list[tuple[Slot, Json]] = []
        for argument, value in payload.items():
            slot = self.slots.get(argument) or self._undeclared(argument)
            if slot.to == "query":
                query += self._pairs(slot, value)
            elif slot.to in ("body", "whole_body"):
                fields.append((slot, value))
            elif slot.to != "path" and value is not None:
                self._add_header(plan, slot, value)
        if query or self._query:
            own = placeholders.fill(self._query, payload, lambda value: styles.escape(styles.scalar(value)))
            plan.query = "&".join(filter(None, [quote(own, "%&=+,:/@$"), styles.joined(query)]))
        if fields or self.binding.template or (self._has_fields and self._rest == "body"):
            self._add_body(plan, fields, payload)
        return plan

    def _slot(self, argument: str) -> Slot:
        spec = self.binding.arguments.get(argument, _UNLISTED)
        in_template = argument in self._in_templates or argument in self.path_names
        to = spec.to or ("path" if in_template else self._rest)
        style = spec.style or STYLES[to][0]
        explode = style == "form" if spec.explode is None else spec.explode
        return Slot(to, spec.name or argument, style, explode, spec)

    def _undeclared(self, argument: str) -> Slot:
        self._refuse_alias(argument)
        return self._slot(argument)

    def _refuse_alias(self, name: str) -> None:
        """Rules judge declared arguments, so nothing else may reach the upstream under one of their names."""
        self._fixed.refuse(name)
        if folded(name) in self._taken or folded(name).partition("[")[0] in self._taken:
            raise InvalidArguments(f"'{name}' is the upstream's name for another argument.", argument=name)

    def _pairs(self, slot: Slot, value: Json, encode: styles.Escape = styles.escape) -> list[tuple[str, str]]:
        pairs = styles.pairs(slot.name, value, slot.style, slot.explode, encode)
        if isinstance(value, dict):
            for name, _ in pairs:
                if name == slot.name or name.startswith(slot.name + "["):
                    self._fixed.refuse(name)
                else:
                    self._refuse_alias(name)
        return pairs

    def _fill_path(self, payload: JsonObject) -> str:
        path = self._path[0]
        for name, literal in zip(self.path_names, self._path[1:], strict=True):
            path += _segment(name, self.slots[name], placeholders.lookup(name, payload)) + literal
        return path

    def _add_header(self, plan: Plan, slot: Slot, value: Json) -> None:
        assert plan.headers is not None
        if slot.to == "cookie":
            cookies = [f"{styles.escape(name)}={text}" for name, text in self._pairs(slot, value)]
            plan.headers["Cookie"] = "; ".join(filter(None, [plan.headers.get("Cookie"), *cookies]))
            return
        text = styles.single(slot.name, value, slot.style, slot.explode, str)
        if CONTROL_CHARACTER.search(text):
            raise InvalidArguments(
                f"The header '{slot.name}' cannot hold a line break or a control character."
            )
        plan.headers[slot.name] = text.strip()

    def _add_body(self, plan: Plan, fields: list[tuple[Slot, Json]], payload: JsonObject) -> None:
        assert plan.headers is not None
        encoding = self.binding.encoding
        content_type = self.binding.content_type or bodies.CONTENT_TYPES[encoding]
        whole = bool(fields) and fields[0][0].to == "whole_body"
        value = fields[0][1] if whole else {slot.name: item for slot, item in fields}
        if whole and encoding in ("form", "multipart"):
            if not isinstance(value, dict):
                raise InvalidArguments(f"The argument '{fields[0][0].name}' must be an object of fields.")
            for name in value:
                self._fixed.refuse(name)
            fields = [(Slot("body", name, "form", True, _UNLISTED), item) for name, item in value.items()]
        if encoding == "json":
            plan.body = dumps(value)
        elif encoding == "graphql":
            value = {"query": self.binding.template, "variables": value}
            plan.body = dumps(value)
        elif encoding == "form":
            plan.body = styles.joined([pair for field in fields for pair in self._pairs(*field)]).encode()
        elif encoding == "multipart":
            # Servers that stream an upload want the fields that describe it first.
            fields.sort(key=lambda field: field[0].style == "file")
            plan.body, boundary = bodies.multipart([part for field in fields for part in self._parts(*field)])
            content_type += f"; boundary={boundary}"
        elif encoding == "binary":
            plan.body = bodies.file_content(fields[0][0].name, value)
        else:
            value = (
                bodies.xml(self.binding.template, payload) if self.binding.template else styles.scalar(value)
            )
            plan.body = value.encode()
        plan.headers["Content-Type"] = content_type
        plan.shown_body = value

    def _parts(self, slot: Slot, value: Json) -> list[bytes]:
        if value is None:
            return []
        items = value if isinstance(value, list) else [value]
        if slot.style == "file":
            return [bodies.file_part(slot.name, item, slot.spec.content_type) for item in items]
        if slot.style == "json":
            return [bodies.part(slot.name, dumps(value), slot.spec.content_type or "application/json")]
        if slot.style == "form" and slot.explode:
            return [bodies.value_part(slot.name, item, slot.spec.content_type) for item in items]
        return [bodies.part(name, text.encode()) for name, text in self._pairs(slot, value, str)]


def _split(path: str, names: list[str]) -> list[str]:
    """The encoded text around the placeholders."""
    literals = []
    for name in names:
        literal, _, path = path.partition("{" + name + "}")
        literals.append(literal)
    return [paths.encoded(literal) for literal in (*literals, path)]


def _segment(argument: str, slot: Slot, value: Json) -> str:
    text = styles.single(slot.name, value, slot.style, slot.explode)
    if text.isalnum():
        return text
    # Some servers decode twice or fold Unicode before they route, so judge what they would see.
    seen = normalised("NFKC", unquote(unquote(text))).replace("\\", "/")
    if not seen.strip() or value is None or value == "":
        problem = "may not be empty"
    elif _DOT_SEGMENT.search(seen) or CONTROL_CHARACTER.search(seen):
        problem = "may not be . or .., nor hold a control character"
    elif slot.style != "matrix" and "/;" in f"/{seen}":
        problem = "may not start with a semicolon, which some servers read as an empty segment"
    elif "/" in seen and slot.spec.slashes == "refuse":
        problem = "is one segment of a path and may not hold a slash"
    elif "" in seen.split("/") and slot.spec.slashes == "keep":
        problem = "may not start or end with a slash, nor hold two in a row"
    else:
        return text.replace("%2F", "/") if slot.spec.slashes == "keep" else text
    raise InvalidArguments(f"The argument '{argument}' {problem}.", argument=argument)
