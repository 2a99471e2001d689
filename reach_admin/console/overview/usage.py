"""Calls, denials and tokens by agent or by tool, and agents that seem stuck in a loop."""

from typing import Any

from django.db.models import Count, F, Q, QuerySet, Sum

from connectors import JsonObject
from reach_admin.audit.ids import first_id_at
from reach_admin.audit.models import Call
from reach_admin.audit.proof.models import TRAFFIC, Rollup
from reach_admin.audit.proof.rollups import FAILED
from reach_admin.console.overview.window import Window

GROUPS = {"agent": ("agent",), "tool": ("connector", "operation")}
_GIVEN = ~Q(purpose="step")
FIGURES = {
    "calls": Sum("count"),
    "failed": Sum("count", filter=Q(status__in=FAILED), default=0),
    "denied": Sum("count", filter=Q(status="denied"), default=0),
    "used": Sum("tokens_after", filter=_GIVEN, default=0),
    "saved": Sum(F("tokens_before") - F("tokens_after"), filter=_GIVEN, default=0),
}
NEWEST_CALLS = 3000
FEWEST_REPEATS = 20


def ranked(window: Window, by: str, figure: str) -> QuerySet[Any, JsonObject]:
    """Not through `rollups`, which adds up a histogram for each group at several times the cost."""
    rows = Rollup.objects.visible_to(window.actor).filter(measure="calls", detailed=True, purpose__in=TRAFFIC)
    rows = rows.filter(seconds=window.range.period, start__gte=window.since, **window.filters)
    groups: QuerySet[Any, JsonObject] = rows.values(*GROUPS[by]).annotate(**FIGURES)
    return groups.filter(calls__gt=0).order_by(f"-{figure}", *GROUPS[by])


def repeats(window: Window) -> list[JsonObject]:
    """Among the newest calls. Those to one operation whose arguments have the same words count as one."""
    floor = Call.objects.order_by("-id").values_list("id", flat=True)[NEWEST_CALLS : NEWEST_CALLS + 1]
    newest = Call.objects.visible_to(window.actor).filter(id__gte=max([first_id_at(window.since), *floor]))
    asked = newest.filter(purpose=None, agent__isnull=False, connector__isnull=False, **window.filters)
    same = asked.values("agent", "connector", "operation", "terms").annotate(times=Count("*"))
    often = same.filter(times__gte=FEWEST_REPEATS).order_by("-times")
    return list(often.values("agent", "connector", "operation", "times")[:3])
