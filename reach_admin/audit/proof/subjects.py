"""Whom or what an erasure is about, and the entries that concern it."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Annotated, Self
from uuid import UUID

from django.db.models import Max, Min, Q
from pydantic import Field, model_validator

from connectors import Json, JsonObject, Model, jsontext
from reach_admin.audit import terms
from reach_admin.audit.models import Body, Call, LedgerEntry
from reach_admin.audit.redaction import REDACTED

SHORTEST_TEXT = 2
_SPAN, _OPENED_AT_ONCE = 20_000, 100
Text = Annotated[str, Field(min_length=1, max_length=400, pattern=r"^[^\x00]*[^\x00\s][^\x00]*$")]


class Subject(Model):
    on_behalf_of: Text | None = None
    """The calls made for this person."""
    resource: Text | None = None
    """The calls that touched this resource, such as order:42."""
    session_id: Text | None = None
    """The calls of every session with this id."""
    call_id: UUID | None = None
    """One call."""
    containing: Annotated[Text, Field(min_length=SHORTEST_TEXT)] | None = None
    """Whatever holds this text, such as an email address, in any argument or result, sensitive or not."""

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError(f"give exactly one of {', '.join(type(self).model_fields)}")
        return self

    @property
    def kind(self) -> str:
        return next(iter(self.model_dump(exclude_none=True)))

    @property
    def text(self) -> str | None:
        return self.on_behalf_of or self.resource or self.containing

    def is_in(self, value: Json) -> bool:
        """Free text is found inside a longer one. A name must be a whole value."""
        if isinstance(value, dict):
            return any(map(self.is_in, (*value.values(), *(value if self._may_be_a_key else ()))))
        if isinstance(value, list):
            return any(map(self.is_in, value))
        text = "" if value is None or isinstance(value, bool) else jsontext.as_text(value)
        return bool(self._pattern.search(text)) if self.containing else text == self.text

    def left_out_of(self, reason: str) -> str:
        return self._pattern.sub("[erased]", reason) if self.text else reason

    def find(self) -> tuple[set[UUID], list[int]]:
        """The calls, and the entries that belong to no call."""
        if self.containing:
            found = self._everywhere()
            return {call for _, call in found if call}, [entry for entry, call in found if not call]
        if self.text:
            wanted = Q(terms__contains=[terms.exact(self.kind, self.text)])
        else:
            wanted = Q(id=self.call_id) if self.call_id else Q(session_id=self.session_id)
        # An export's record keeps what was searched for.
        exports = Body.objects.filter(entry__call_id=None, entry__event="audit.exported") if self.text else ()
        calls = set(Call.objects.filter(wanted).values_list("id", flat=True)) | self._redacted_in()
        return calls, [body.entry_id for body in exports if self.is_in(body.redacted)]

    @cached_property
    def _may_be_a_key(self) -> bool:
        """Results can be keyed by an address or a number. A plain word there is some field's name."""
        return not re.fullmatch("[A-Za-z_]*", self.text or "")

    @cached_property
    def _escaped(self) -> str:
        """As JSON that is carried in a string may spell it."""
        return json.dumps(self.text)[1:-1]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """As whole words, so that ann@example.com does not take joann@example.com with it."""
        text, joined = self.text or "", "[0-9A-Za-z\u00c0-\u052f]"
        before = f"(?<!{joined})(?<!{joined}[._+-])" if re.match(joined, text[:1]) else ""
        after = f"(?![._-]?{joined})" if re.match(joined, text[-1:]) else ""
        return re.compile(f"{before}(?:{re.escape(text)}|{re.escape(self._escaped)}){after}", re.IGNORECASE)

    def _everywhere(self) -> list[tuple[int, UUID | None]]:
        """Results are not indexed, so this reads every body."""
        possible = Q(exact__isnull=False)
        for spelling in {self.containing, self._escaped}:
            possible |= Q(text__icontains=jsontext.dumps(spelling).decode()[1:-1])
        return list(_entries_whose_body(possible, self.is_in))

    def _redacted_in(self) -> set[UUID]:
        """A sensitive name is not among the terms by which its call is found."""
        if self.text is None:
            return set()
        part = "resources" if self.resource else "on_behalf_of"
        # A text, or a list of texts, with something redacted in it. Opening every sensitive body is slow.
        redacted = rf'"{part}":\[?"(\\.|[^"\\]|",")*{re.escape(REDACTED)}'
        possible = Q(exact__isnull=False, text__regex=redacted)
        found = _entries_whose_body(possible, lambda body: self.is_in(body.get(part)))
        return {call for _, call in found if call}


def _entries_whose_body(
    possible: Q, holds: Callable[[JsonObject], bool]
) -> Iterator[tuple[int, UUID | None]]:
    """Each entry's id and call. Only the bodies that are `possible` are opened."""
    first, last = Body.objects.aggregate(Min("pk"), Max("pk")).values()
    for start in range(first or 0, (last or 0) + 1, _SPAN):
        span = Body.objects.filter(possible, pk__gte=start, pk__lt=start + _SPAN)
        ids = list(span.values_list("pk", flat=True))
        for index in range(0, len(ids), _OPENED_AT_ONCE):
            bodies = Body.objects.filter(pk__in=ids[index : index + _OPENED_AT_ONCE])
            holding = [body.pk for body in bodies if holds(body.unredacted())]
            yield from LedgerEntry.objects.filter(id__in=holding).values_list("id", "call_id")
