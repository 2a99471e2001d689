"""Finds the declared operation that a path belongs to, so that no other way in escapes its rules."""

from collections import defaultdict
from collections.abc import Iterable

from connectors.base import Operation
from connectors.errors import Forbidden
from connectors.http import paths


def shape_of(operation: Operation) -> paths.Shape:
    spans = any(spec.slashes == "keep" for spec in operation.binding.arguments.values())
    return paths.Shape(operation.binding.path, spans=spans)


def _family(method: str) -> str:
    # Frameworks commonly route each of these pairs to one handler.
    return {"PATCH": "PUT", "HEAD": "GET"}.get(method, method)


class DeclaredPaths:
    def __init__(self, operations: Iterable[Operation]) -> None:
        self._shapes: dict[str, list[tuple[str, paths.Shape]]] = defaultdict(list)
        for operation in operations:
            if operation.binding is not None:
                self._shapes[_family(operation.binding.method)].append((operation.name, shape_of(operation)))
        for shapes in self._shapes.values():
            shapes.sort(key=lambda entry: "".join(entry[1].segments).count("*"))

    def of(self, method: str) -> list[tuple[str, paths.Shape]]:
        return self._shapes.get(_family(method), [])

    def narrower_than(self, operation: Operation) -> list[tuple[str, paths.Shape]]:
        """Those that its arguments could spell out, as `/users/{id}` could `/users/export`."""
        own = shape_of(operation)
        return [
            (name, shape)
            for name, shape in self.of(operation.binding.method)
            if own.fits(shape.segments) and not shape.fits(own.segments)
        ]


def refuse_any(
    shapes: list[tuple[str, paths.Shape]], method: str, path: str, spellings: list[list[str]]
) -> None:
    for segments in spellings:
        for name, shape in shapes:
            if shape.fits(segments):
                raise Forbidden(
                    f"{method} {path} belongs to the declared operation '{name}'. Call that instead.",
                    operation=name,
                )
