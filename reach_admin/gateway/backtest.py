"""Which recorded calls a change of configuration would decide differently, and which grants go unused."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from django.db.models import Count, Max, Q, QuerySet, TextField
from django.db.models.functions import Cast, Collate

from connectors import JsonObject
from reach_admin.access.decision import Verdict
from reach_admin.access.models import Agent
from reach_admin.access.rules import Rule
from reach_admin.audit import reading
from reach_admin.audit.ids import first_id_at
from reach_admin.audit.models import Call, arrival_of
from reach_admin.config.actions import rolled_back
from reach_admin.errors import NotFound
from reach_admin.gateway import snapshot
from reach_admin.gateway.backtest_judging import Bench, Judge, Unknowable
from reach_admin.gateway.runtime import Runtime
from reach_admin.people.actor import Actor
from reach_admin.registry.models import Installation

PERIOD = timedelta(days=30)
MOST_CALLS = 100_000
MOST_SAMPLES = 50
SAMPLES_OF_A_KIND = 10
_BATCH = 1000
_STOPPED_BEFORE_THE_RULES = (
    *("malformed", "too_large", "invalid_arguments", "unauthenticated", "agent_paused", "rate_limited"),
    "forbidden_target",
)


class Route(NamedTuple):
    agent: str
    connector: str
    operation: str


@dataclass
class Backtest[Made]:
    made: Made
    """What the change returned."""
    since: datetime
    """Later than was asked, if there were more calls than are examined at once."""
    complete: bool = True
    examined: int = 0
    unjudged: int = 0
    """Examined calls whose verdict depends on what is erased, redacted or was never recorded."""
    kinds: Counter[tuple[Route, str, str]] = field(default_factory=Counter)
    """How many calls on each route go from one verdict to another."""
    samples: list[JsonObject] = field(default_factory=list)

    @property
    def changed(self) -> int:
        return self.kinds.total()

    @property
    def newly(self) -> dict[str, int]:
        words = {"deny": "denied", "hold": "held", "allow": "allowed"}
        return {
            word: sum(count for (_, _, after), count in self.kinds.items() if after == verdict)
            for verdict, word in words.items()
        }

    @property
    def groups(self) -> list[JsonObject]:
        return [
            {**_named(route), "before": before, "after": after, "count": count}
            for (route, before, after), count in self.kinds.most_common(MOST_SAMPLES)
        ]

    def shown(self) -> JsonObject:
        counts = {"examined": self.examined, "changed": self.changed, "unjudged": self.unjudged}
        newly = {f"newly_{word}": count for word, count in self.newly.items()}
        period = {"since": self.since, "complete": self.complete}
        return {**counts, **newly, **period, "groups": self.groups, "samples": self.samples}

    def note(self, route: Route, entry: reading.Record, before: Verdict, after: Verdict) -> None:
        kind = (route, before.decision, after.decision)
        self.kinds[kind] += 1
        if self.kinds[kind] <= SAMPLES_OF_A_KIND and len(self.samples) < MOST_SAMPLES:
            self.samples.append(
                {
                    "call_id": str(entry.call_id),
                    "at": entry.at,
                    **_named(route),
                    "resources": entry.body.get("resources", []),
                    "recorded": entry.facts.get("verdict"),
                    "before": before.decision,
                    "after": after.decision,
                    "reason": after.reason or "A rule allows it, and none holds it.",
                    "rules": [rule.label for rule in after.rules],
                }
            )


@dataclass(frozen=True)
class Unused:
    since: datetime
    examined: int
    rules: list[Rule]
    """Allow rules that matched no call."""
    operations: list[str]
    """What the agent may call and has not."""

    def shown(self) -> JsonObject:
        return {**vars(self), "rules": [rule.label for rule in self.rules]}


def backtest[Made](actor: Actor, change: Callable[[], Made], since: datetime | None = None) -> Backtest[Made]:
    """Judges the actor's recorded calls under today's configuration and under the one that `change` makes.

    The change is rolled back, and the configuration's lock is released before any call is judged.
    """
    known = _current()
    with rolled_back():
        Installation.locked()
        today = snapshot.load(known)
        made = change()
        proposed = snapshot.load(today)
    report = Backtest(made, since or datetime.now(UTC) - PERIOD)
    calls = _calls(actor, report.since)
    if beyond := _first_beyond_the_limit(report.since):
        # Too many for one run, so it is spent on the agents and connectors that the change touches.
        agents, connectors = (
            _altered(today.callers, proposed.callers),
            _altered(today.listings, proposed.listings),
        )
        touched = Q(agent__in=agents) | Q(connector__in=connectors)
        calls = calls.filter(touched if agents or connectors else Q(id__gt=beyond))
    routes, cut_at = _by_route(calls)
    report.since, report.complete = cut_at or report.since, cut_at is None
    report.examined = sum(map(len, routes.values()))
    _compare(report, routes, Bench(today), Bench(proposed))
    return report


def unused_grants(actor: Actor, agent: str, since: datetime | None = None) -> Unused:
    """A rule that may have matched a call whose arguments are gone counts as used."""
    bench, since = Bench(_current()), since or datetime.now(UTC) - PERIOD
    caller = bench.snapshot.callers.get(agent)
    if caller is None or not Agent.objects.visible_to(actor).filter(name=agent).exists():
        raise NotFound(f"There is no agent '{agent}'.")
    ids = (
        Call.objects.filter(agent=agent, id__gte=first_id_at(since))
        .order_by("-id")
        .values_list("id", flat=True)
    )
    calls = _calls(actor, since).filter(agent=agent).exclude(error="forbidden", status="denied")
    if (edge := list(ids[MOST_CALLS - 1 : MOST_CALLS + 1]))[1:]:
        calls, since = calls.filter(id__gte=edge[0]), arrival_of(edge[0])
    newest = Max(Collate(Cast("id", TextField()), "C"))
    groups = list(calls.values_list(*Route._fields).annotate(count=Count("*"), newest=newest))
    judges = {Route(*group[:3]): Judge(bench, *group[:3]) for group in groups}
    unused = {rule: None for rule in caller.rules if rule.action == "allow"}

    # Each route's newest call settles most rules, so the others are read only for the rules that are left.
    routes = {UUID(group[4]): Route(*group[:3]) for group in groups}
    for latest in _entries(list(routes)):
        assert latest.call_id
        _strike_used(unused, judges[routes[latest.call_id]], latest)
    for route, judge in judges.items():
        entries = _entries_of(calls.filter(**route._asdict()))
        while any(rule in unused for rule in judge.rules) and (entry := next(entries, None)):
            _strike_used(unused, judge, entry)
    called = {f"{route.connector}.{route.operation}" for route in judges}
    uncalled = [
        one.full_name for one in bench.snapshot.offered_to(caller, None) if one.full_name not in called
    ]
    return Unused(since, sum(group[3] for group in groups), list(unused), sorted(uncalled))


def _strike_used(unused: dict[Rule, None], judge: Judge, entry: reading.Record) -> None:
    try:
        verdict = judge.verdict(entry)
        used = verdict.rules if verdict.decision != "deny" else ()
    except Unknowable:
        used = judge.rules
    for rule in used:
        unused.pop(rule, None)


def _current() -> snapshot.Snapshot:
    """A serving process has most of it compiled already."""
    return snapshot.load(Runtime.current.watcher.snapshot if Runtime.current else None)


def _compare[Made](
    report: Backtest[Made], routes: dict[Route, list[UUID]], today: Bench, proposed: Bench
) -> None:
    contested = {}
    for route, ids in routes.items():
        before, after = Judge(today, *route), Judge(proposed, *route)
        if after.contest(before):
            contested.update(dict.fromkeys(ids, (route, before, after)))
    for entry in _entries(sorted(contested, key=int, reverse=True)):
        assert entry.call_id
        route, before, after = contested[entry.call_id]
        try:
            was, would_be = before.verdict(entry), after.verdict(entry)
        except Unknowable:
            report.unjudged += 1
        else:
            if was.decision != would_be.decision:
                report.note(route, entry, was, would_be)


def _calls(actor: Actor, since: datetime) -> QuerySet[Call]:
    """Agents' own calls that came as far as the rules."""
    calls: QuerySet[Call] = Call.objects.visible_to(actor).filter(id__gte=first_id_at(since))
    own = calls.filter(Q(purpose=None) | Q(purpose="step"), agent__isnull=False, operation__isnull=False)
    return own.exclude(error__in=_STOPPED_BEFORE_THE_RULES)


def _first_beyond_the_limit(since: datetime) -> UUID | None:
    ids = Call.objects.filter(id__gte=first_id_at(since)).order_by("-id").values_list("id", flat=True)
    return next(iter(ids[MOST_CALLS : MOST_CALLS + 1]), None)


def _by_route(calls: QuerySet[Call]) -> tuple[dict[Route, list[UUID]], datetime | None]:
    """The newest calls' ids, and the time of the oldest if there are more."""
    rows = list(calls.order_by("-id").values_list("id", *Route._fields)[: MOST_CALLS + 1])
    routes: dict[Route, list[UUID]] = defaultdict(list)
    for call_id, *route in rows[:MOST_CALLS]:
        routes[Route(*route)].append(call_id)
    return routes, arrival_of(rows[MOST_CALLS - 1][0]) if len(rows) > MOST_CALLS else None


def _entries(ids: list[UUID]) -> Iterator[reading.Record]:
    for start in range(0, len(ids), _BATCH):
        yield from reading.first_entries(ids[start : start + _BATCH])


def _entries_of(calls: QuerySet[Call]) -> Iterator[reading.Record]:
    """It makes no query until the first is asked for."""
    yield from _entries(list(calls.order_by("-id").values_list("id", flat=True)))


def _altered(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    """A snapshot shares with the one before it whatever has not changed."""
    return [name for name in {*before, *after} if before.get(name) is not after.get(name)]


def _named(route: Route) -> JsonObject:
    return {"agent": route.agent, "connection": route.connector, "operation": route.operation}
