"""Mistakes in a declared operation, found when an admin saves it."""

import re
from collections import Counter
from xml.parsers import expat

from connectors import placeholders
from connectors.http.binding import STYLES
from connectors.http.fields import is_agents_header
from connectors.http.route import Route
from connectors.jsontext import JsonObject

_GRAPHQL_NOISE = re.compile(r'"""[\s\S]*?"""|"(?:[^"\\\n]|\\.)*"?|#[^\n]*')
_GRAPHQL_MUTATION = re.compile(r"(?:\A|\})[\s,]*mutation\b\s*\w*\s*[({@]")
_MARK = "reach-placeholder"


def check(route: Route) -> None:
    binding, schema = route.binding, route.operation.input
    if route.operation.effect == "read" and binding.method in ("PUT", "PATCH", "DELETE"):
        raise ValueError(f"a {binding.method} request changes something, so its effect is write")
    if re.search(
        "[{}]", placeholders.fill(binding.path, dict.fromkeys(placeholders.names(binding.path), ""))
    ):
        raise ValueError("the path has a brace that is not part of a placeholder such as {order_id}")
    for name in (*route.path_names, *route.template_names):
        if not _is_required(name, schema):
            raise ValueError(f"the binding uses {{{name}}}, so the input schema must require that argument")
    for name in binding.arguments:
        if name not in schema.get("properties", {}) and name not in route.path_names:
            raise ValueError(
                f"the binding places the argument '{name}', which the input schema does not have"
            )
    _check_slots(route)
    _check_body(route)
    if binding.encoding == "xml":
        _check_xml(binding.template or "")
    elif binding.encoding == "graphql":
        _check_graphql(route)


def _is_required(name: str, schema: JsonObject) -> bool:
    for part in [name] if name in schema.get("properties", {}) else name.split("."):
        field = schema.get("properties", {}).get(part)
        field = field if isinstance(field, dict) else {}
        if part not in schema.get("required", ()) and "default" not in field:
            return False
        schema = field
    return True


def _check_slots(route: Route) -> None:
    used = {*route.path_names, *map(route.root, (*route.path_names, *route.template_names))}
    for argument, slot in route.slots.items():
        if slot.style not in STYLES[slot.to]:
            raise ValueError(
                f"'{argument}' goes to the {slot.to}, whose styles are {', '.join(STYLES[slot.to])}"
            )
        if slot.style == "file" and route.binding.encoding != "multipart":
            raise ValueError(f"'{argument}' is a file, which needs the encoding multipart")
        if slot.to == "path" and argument not in used:
            raise ValueError(f"'{argument}' goes to the path, which has no {{{argument}}}")
        if slot.to == "header" and not is_agents_header(slot.name):
            raise ValueError(f"an argument may not set the header '{slot.name}'")
    targets = Counter(
        (slot.to, slot.name.lower() if slot.to == "header" else slot.name) for slot in route.slots.values()
    )
    for (place, name), count in targets.items():
        if count > 1 and place != "path":
            raise ValueError(f"two arguments go to '{name}' in the {place}")


def _check_body(route: Route) -> None:
    places = Counter(slot.to for slot in route.slots.values())
    whole, fields, encoding = places["whole_body"], places["body"], route.binding.encoding
    if whole > 1 or (whole and fields):
        raise ValueError("an argument that is the whole body leaves no room for another in the body")
    if encoding in ("text", "binary") and not whole:
        raise ValueError(f"the encoding {encoding} needs one argument that goes to whole_body")
    if encoding == "xml" and (whole or fields):
        raise ValueError("arguments reach an XML body only through the template's placeholders")


def _check_xml(template: str) -> None:
    """Escaping protects a value in text and in a quoted attribute, and nowhere else."""
    names = placeholders.names(template)
    safe: list[str] = []
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda _, attributes: safe.extend(attributes.values())
    parser.CharacterDataHandler = safe.append
    marked = placeholders.fill(template, dict.fromkeys(names, _MARK))
    try:
        parser.Parse(re.sub(r"<!\[CDATA\[[\s\S]*?\]\]>", "", marked), True)
    except expat.ExpatError as error:
        raise ValueError(f"the template is not well-formed XML: {error}") from None
    if "".join(safe).count(_MARK) != len(names):
        raise ValueError(
            "a placeholder stands in text or an attribute's value, not in a name, comment or CDATA"
        )


def _check_graphql(route: Route) -> None:
    document = _GRAPHQL_NOISE.sub(" ", route.binding.template or "")
    if route.operation.effect == "read" and _GRAPHQL_MUTATION.search(document):
        raise ValueError("a GraphQL mutation changes something, so its effect is write")
    variables = set(re.findall(r"\$(\w+)", document))
    for argument, slot in route.slots.items():
        if slot.to == "body" and slot.name not in variables:
            raise ValueError(
                f"'{argument}' is sent as a GraphQL variable, but the template has no ${slot.name}"
            )
