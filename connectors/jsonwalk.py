"""What a JSON value is made of. One loop costs a fraction of a function call for each of its parts."""

from typing import NamedTuple

from connectors.jsontext import Json

_ARRAYS = (list, tuple)


class Parts(NamedTuple):
    names: set[str]
    """Of the fields of every object in it."""
    leaves: list[Json]
    """Every value that is no object or array, the shallowest first."""
    depth: int
    """How many objects and arrays enclose one another at most."""


def parts(value: Json) -> Parts:
    names: set[str] = set()
    leaves: list[Json] = []
    level, depth = [value], 0
    while True:
        below: list[Json] = []
        count = len(leaves) + len(level)
        for one in level:
            if isinstance(one, dict):
                names.update(one)
                below += one.values()
            elif isinstance(one, _ARRAYS):
                below += one
            else:
                leaves.append(one)
        if len(leaves) == count:
            return Parts(names, leaves, depth)
        level, depth = below, depth + 1
