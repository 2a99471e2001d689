"""What an action raises for a person to read. Views, the admin API and commands each render these."""

from typing import ClassVar, NamedTuple


class ActionError(Exception):
    http_status: ClassVar[int] = 400
    type: ClassVar[str] = "invalid"


class NotAllowed(ActionError):
    http_status = 403
    type = "not_allowed"


class NotFound(ActionError):
    http_status = 404
    type = "not_found"


class Conflict(ActionError):
    http_status = 409
    type = "conflict"


class Unavailable(ActionError):
    http_status = 503
    type = "unavailable"


class Problem(NamedTuple):
    place: tuple[str | int, ...]
    cause: str

    def __str__(self) -> str:
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.place)
        return f"{path.removeprefix('.')}: {self.cause}" if path else self.cause


class Invalid(ActionError):
    """One or more problems, each with its place in the document or form."""

    http_status = 422

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = [Problem((), one) if isinstance(one, str) else one for one in problems]
        more = f"; and {len(problems) - 10} more" if len(problems) > 10 else ""
        super().__init__("; ".join(map(str, self.problems[:10])) + more)

    def under(self, *place: str | int) -> Invalid:
        return Invalid(*(Problem((*place, *one.place), one.cause) for one in self.problems))
