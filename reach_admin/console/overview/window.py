"""The stretch of time and the calls that a dashboard covers."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import NamedTuple, Self
from urllib.parse import urlencode

from django.urls import reverse
from django.utils import timezone

from reach_admin.audit.ids import first_id_at
from reach_admin.audit.models import Call
from reach_admin.audit.proof.counting import DAY, HOUR, MINUTE
from reach_admin.console.pages import Request
from reach_admin.errors import ActionError
from reach_admin.people.actor import Actor


class Range(NamedTuple):
    seconds: int
    step: int
    """Between a chart's points."""
    period: int
    """The range begins on a whole one of these, so that one size of rollup covers it."""
    words: str


RANGES = {
    "15m": Range(15 * MINUTE, MINUTE, MINUTE, "15 minutes"),
    "1h": Range(HOUR, MINUTE, MINUTE, "hour"),
    "24h": Range(DAY, HOUR, HOUR, "24 hours"),
    "7d": Range(7 * DAY, 6 * HOUR, DAY, "7 days"),
    "30d": Range(30 * DAY, DAY, DAY, "30 days"),
}


@dataclass
class Window:
    actor: Actor
    name: str
    connection: str | None
    agent: str | None

    @classmethod
    def asked(cls, request: Request) -> Self:
        name = request.GET.get("range") or _fitting()
        if name not in RANGES:
            raise ActionError(f"The range must be one of {', '.join(RANGES)}.")
        return cls(
            request.actor, name, request.GET.get("connection") or None, request.GET.get("agent") or None
        )

    @property
    def range(self) -> Range:
        return RANGES[self.name]

    @cached_property
    def since(self) -> datetime:
        seconds, period = self.range.seconds, self.range.period
        return datetime.fromtimestamp((timezone.now().timestamp() // period + 1) * period - seconds, UTC)

    @property
    def filters(self) -> dict[str, str]:
        """By the names that rollups, calls and jobs share."""
        return {name: one for name, one in (("connector", self.connection), ("agent", self.agent)) if one}

    @property
    def refreshed_every(self) -> int:
        return 60 if self.range.period == DAY else 10

    @cached_property
    def narrowing(self) -> str:
        """The same, as a query string."""
        return urlencode({name: one for name in ("connection", "agent") if (one := getattr(self, name))})

    @cached_property
    def calls(self) -> str:
        """The address of these calls, to which `&filter=value` may be added."""
        return f"{reverse('audit')}?since={self.since:%Y-%m-%dT%H:%MZ}&{self.narrowing}".rstrip("&")


def _fitting() -> str:
    """A day, except in a new installation, whose whole history would be one bar of that chart."""
    for name in ("15m", "1h"):
        start = timezone.now() - timedelta(seconds=RANGES[name].seconds)
        if not Call.objects.filter(id__lt=first_id_at(start)).order_by("id").values("id")[:1]:
            return name
    return "24h"
