"""One call's whole story: what was asked, who decided, under which rules, and what came of it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from uuid import UUID

from django.db.models import QuerySet

from connectors import JsonObject
from reach_admin.audit import history, reading, search, waterfall
from reach_admin.audit.models import Call
from reach_admin.audit.reading import Record
from reach_admin.audit.waterfall import Span
from reach_admin.people.actor import Actor

MOST_ENTRIES = 300
MOST_CHILDREN = 100
_ASKED = ("payload", "payload_bytes", "asked_for", "resources", "reason", "on_behalf_of")
_ANSWERED = ("result", "result_bytes", "given", "given_bytes", "error")


@dataclass
class Trace:
    actor: Actor
    call: Call

    @cached_property
    def entries(self) -> list[Record]:
        """Every move of the call; of its repeats and replays, which have no bound, the first few hundred."""
        entries = reading.of_calls([self.call.id])
        moves = list(reading.records(entries.exclude(status=None).order_by("-id"), MOST_ENTRIES))
        first = reading.records(entries, MOST_ENTRIES)
        return sorted({one.id: one for one in (*moves, *first)}.values(), key=lambda one: one.id)

    @cached_property
    def request(self) -> JsonObject:
        """What was asked. After an approver's edit, `payload` is what ran and `first_payload` the agent's."""
        first = self.entries[0].body if self.entries else {}
        asked = {name: first[name] for name in _ASKED if name in first}
        if edits := [one.body for one in self.edits if not one.erased]:
            edited = {name: edits[-1][name] for name in ("payload", "resources")}
            return {**asked, **edited, "first_payload": edits[0]["before"]}
        return asked

    @cached_property
    def outcome(self) -> JsonObject:
        """The upstream's `result`, with `given` if the agent got something else; or the `error`."""
        moves = [one for one in self.entries if one.status]
        body = moves[-1].body if moves else {}
        return {name: body[name] for name in _ANSWERED if name in body}

    @cached_property
    def judged(self) -> Record | None:
        """The entry that held the call, if any did; otherwise its last verdict."""
        verdicts = [one for one in self.entries if one.status and "verdict" in one.facts]
        held = [one for one in verdicts if one.status == "pending_approval"]
        denied = [one for one in verdicts if one.facts["verdict"] == "deny"]
        return (denied or held or verdicts)[-1] if verdicts else None

    @property
    def verdict(self) -> str | None:
        return self.judged.facts["verdict"] if self.judged else None

    @property
    def rules(self) -> list[str]:
        """Those that matched; or, for a call that no rule allowed, the allows whose conditions failed."""
        return self.judged.facts.get("rules", []) if self.judged else []

    @property
    def replay_of(self) -> str | None:
        return self.entries[0].facts.get("replay_of") if self.entries else None

    @property
    def edits(self) -> list[Record]:
        return [one for one in self.entries if one.event == "approval.edited"]

    @cached_property
    def decisions(self) -> list[Record]:
        return [one for one in self.entries if one.event.startswith("approval.")]

    @cached_property
    def rules_then(self) -> list[history.RulesThen]:
        call, judged = self.call, self.judged
        if not (judged and call.agent and call.team):
            return []
        return history.rules_then(self.actor, call.agent, call.team, judged.facts["config"])

    @property
    def erased(self) -> bool:
        return not self.entries or self.entries[0].erased

    @cached_property
    def children(self) -> list[Call]:
        """The calls made on its behalf, and on theirs, that the reader may see, oldest first."""
        family = Call.objects.visible_to(self.actor).defer("terms").filter(trace_id=self.call.trace_id)
        found: list[Call] = []
        parents = [self.call.id]
        while parents and len(found) < MOST_CHILDREN:
            generation = sorted(family.filter(parent_id__in=parents)[:1000], key=lambda call: call.id)
            found += generation[: MOST_CHILDREN - len(found)]
            parents = [call.id for call in generation]
        return found

    @cached_property
    def spans(self) -> list[Span]:
        """In the order of time, each child call followed by its own upstream time, waits and children."""
        entries = defaultdict(list, {self.call.id: self.entries})
        for entry in reading.records(reading.of_calls(one.id for one in self.children).exclude(status=None)):
            assert entry.call_id
            entries[entry.call_id].append(entry)
        return list(self._spans_of(self.call, entries, 0))

    def _spans_of(self, call: Call, entries: dict[UUID, list[Record]], depth: int) -> Iterator[Span]:
        origin, now = self.call.arrived_at, datetime.now(UTC)
        own = waterfall.spans(entries[call.id], origin, now)
        if depth:
            own = [span for span in own if span.kind not in ("stage", "upstream")]
        groups = [[replace(span, depth=span.depth + depth)] for span in own]
        for child in self.children:
            if child.parent_id == call.id and entries[child.id]:
                first, last = entries[child.id][0], entries[child.id][-1]
                start = waterfall.offset(first.at, origin) - first.facts.get("ms", 0)
                name, took = f"{child.connector}.{child.operation}", waterfall.offset(last.at, origin) - start
                detail = f"{child.purpose or 'child call'}, {child.status.replace('_', ' ')}"
                heading = Span("call", name, start, took, depth, detail, str(child.id))
                groups.append([heading, *self._spans_of(child, entries, depth + 1)])
        for group in sorted(groups, key=lambda group: group[0].start + group[0].depth):
            yield from group

    def session(self) -> QuerySet[Call]:
        """Its agent's calls in the same session, oldest first."""
        call = self.call
        calls: QuerySet[Call] = Call.objects.visible_to(self.actor).defer("terms").order_by("id")
        together = calls.filter(session_id=call.session_id, agent=call.agent, parent_id=None)
        return together if call.session_id else calls.none()

    def neighbours(self) -> tuple[Call | None, Call | None]:
        """The calls before and after it in its session."""
        return self.session().filter(id__lt=self.call.id).last(), self.session().filter(
            id__gt=self.call.id
        ).first()

    def shown(self) -> JsonObject:
        before, after = self.neighbours()
        return {
            **search.summary(self.call),
            "request": self.request,
            "outcome": self.outcome,
            "erased": self.erased,
            "verdict": self.verdict,
            "rules": self.rules,
            "replay_of": self.replay_of,
            "rules_then": [asdict(one) for one in self.rules_then],
            "decisions": [
                {"event": one.event, "by": one.actor, "at": one.at, "comment": one.body.get("comment")}
                for one in self.decisions
            ],
            "spans": [
                {**asdict(one), "start": round(one.start, 2), "ms": round(one.ms, 2)} for one in self.spans
            ],
            "children": [search.summary(one) for one in self.children],
            "previous_in_session": before and str(before.id),
            "next_in_session": after and str(after.id),
            "entries": [one.shown() for one in self.entries],
        }


def trace(actor: Actor, call_id: UUID | str) -> Trace:
    return Trace(actor, search.visible_call(actor, call_id))
