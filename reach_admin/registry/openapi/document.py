"""A parsed document, read forgivingly: vendors publish many that are not quite valid."""

from urllib.parse import unquote

from connectors.jsontext import Json, JsonObject

_ALLOWANCE = 60_000_000
_GROWTH = 20
_BYTES_PER_STEP = 100


class Unusable(Exception):
    """Why one operation is left out."""


class Document:
    def __init__(self, root: Json, size: int) -> None:
        if not isinstance(root, dict) or not ("openapi" in root or "swagger" in root):
            raise ValueError("this is not an OpenAPI document: it has no 'openapi' or 'swagger' field")
        version = str(root.get("openapi") or root.get("swagger"))
        if version.partition(".")[0] not in ("2", "3"):
            raise ValueError(f"version {version[:20]} is not supported: Swagger 2.0 and OpenAPI 3 are")
        self.root: JsonObject = root
        self.swagger = version.startswith("2")
        self.refs_stand_alone = self.swagger or version.startswith("3.0")
        """Before 3.1, a constraint beside a `$ref` means nothing."""
        self._targets: dict[str, Json] = {}
        self._allowance = max(_ALLOWANCE, _GROWTH * size)

    def spend(self, size: int = _BYTES_PER_STEP) -> None:
        """Counts the work done, in bytes, since a small document can refer to a large schema very often."""
        self._allowance -= size
        if self._allowance < 0:
            raise ValueError("the document's references expand to far more than its own size")

    def target(self, ref: str) -> Json:
        if ref not in self._targets:
            self._targets[ref] = self._find(ref)
        return self._targets[ref]

    def follow(self, node: Json) -> JsonObject:
        """What a chain of references leads to, with any description given on the way."""
        self.spend()
        found = mapping(node)
        for _ in range(32):
            if not isinstance(ref := found.get("$ref"), str):
                return found
            found = mapping(self.target(ref)) | {key: value for key, value in found.items() if key != "$ref"}
        raise Unusable(f"the reference {text(ref, 200)} leads back to itself")

    def _find(self, ref: str) -> Json:
        if not ref.startswith("#"):
            raise Unusable(f"the reference {text(ref, 200)} is to another document, which is never fetched")
        node: Json = self.root
        steps = [step.replace("~1", "/").replace("~0", "~") for step in ref.split("/")[1:]]
        for position, step in enumerate(steps):
            if isinstance(node, list) and step.isdecimal() and int(step[:9]) < len(node):
                node = node[int(step[:9])]
            elif (key := unquote(step)) in mapping(node) or (key := step) in mapping(node):
                node = node[key]
            # Generators forget to escape the slashes in a name.
            elif (rest := unquote("/".join(steps[position:]))) in mapping(node):
                return node[rest]
            else:
                break
        else:
            if steps:
                return node
        raise Unusable(f"the reference {text(ref, 200)} leads nowhere")


def mapping(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def strings(value: Json) -> list[str]:
    return [item for item in listed(value) if isinstance(item, str)]


def text(value: Json, limit: int = 4000) -> str:
    """Text that Postgres can store. YAML reads a name such as 404 as a number."""
    if not isinstance(value, str | int | float):
        return ""
    found = str(value)[: 2 * limit].replace("\0", "").strip()
    return found if len(found) <= limit else found[: limit - 1] + "…"


def is_true(value: Json) -> bool:
    return value is True or value == "true"
