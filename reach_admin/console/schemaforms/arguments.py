"""A call's arguments as a form: to try a call, to ask about one, or to edit one before approving it."""

from collections.abc import Iterator
from itertools import islice

from django.http import HttpRequest

from connectors import Json, JsonObject
from reach_admin.console.schemaforms.building import ArgumentsBuilder
from reach_admin.console.schemaforms.controls import Pasted
from reach_admin.console.schemaforms.form import SchemaForm, asked_part, posted

MOST_VALUES = 1000
"""With more, a form is harder to work in than JSON."""


class ArgumentsForm(SchemaForm):
    """What nobody touches comes back exactly as it was. With `?json` it is one box to paste into."""

    def __init__(self, request: HttpRequest, schema: JsonObject, payload: JsonObject | None = None) -> None:
        self.is_too_large = any(True for _ in islice(_values(payload), MOST_VALUES, None))
        self.as_json = self.is_too_large or "json" in request.GET
        root = (
            Pasted({"x-multiline": "code"}, "Arguments", True)
            if self.as_json
            else ArgumentsBuilder(schema).root()
        )
        super().__init__(root, payload, posted(request), part=asked_part(request))


def _values(value: Json) -> Iterator[Json]:
    yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _values(item)
