"""Judging a recorded call again, under any configuration, from what the ledger shows of it.

Redacted values are never decrypted for this: an admin could read them out, a guess at a time, from the
counts that their conditions give.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from ipaddress import ip_address
from typing import Any

from connectors import Driver, DriverError, Json, JsonObject
from connectors.wildcards import matches_any
from reach_admin.access.decision import Verdict, decide, offered
from reach_admin.access.rules import Question
from reach_admin.audit.reading import Record
from reach_admin.audit.redaction import REDACTED
from reach_admin.gateway.snapshot import Snapshot
from reach_admin.gateway.stages.admission import resources
from reach_admin.jobs.outcomes import Failure

_address = lru_cache(maxsize=1024)(ip_address)


class Unknowable(Exception):
    """The verdict depends on something that the ledger does not show."""


@dataclass
class Bench:
    """One configuration."""

    snapshot: Snapshot

    def __post_init__(self) -> None:
        self._drivers: dict[str, Driver[Any]] = {}

    def driver(self, connector: str) -> Driver[Any]:
        """Only to prepare requests. It never connects."""
        if connector not in self._drivers:
            self._drivers[connector] = self.snapshot.listings[connector].build_driver()
        return self._drivers[connector]


class Judge:
    """Of one agent's calls to one operation."""

    def __init__(self, bench: Bench, agent: str, connector: str, operation: str) -> None:
        self.bench = bench
        self.caller = bench.snapshot.callers.get(agent)
        listing = bench.snapshot.listings.get(connector)
        self.tool = listing.defined.get(operation) if listing else None
        self.rules = self.caller.rules_about(self.tool) if self.caller and self.tool else []
        self._new_target = self._new_people = False
        self._asked_of_taint = True
        """Whether an agent has read untrusted content is recorded only if one of its rules asks."""

    @cached_property
    def target(self) -> Json:
        """What decides a call's canonical arguments and resources."""
        return self.tool and (self.tool.definition, self.tool.listing.row.definition["settings"])

    @cached_property
    def people(self) -> list[str]:
        return self.caller.spec.on_behalf_of if self.caller else []

    def contest(self, today: Judge) -> bool:
        """Whether it could ever differ from today's judge. Both then look again at whatever has changed."""
        self._asked_of_taint = bool(today.caller and today.caller.minds_untrusted)
        self._new_target = today._new_target = self.target != today.target
        self._new_people = today._new_people = self.people != today.people
        if self._refuses_all or today._refuses_all:
            return self._refuses_all != today._refuses_all
        specs = [[rule.spec for rule in judge.rules] for judge in (self, today)]
        teams = {judge.caller.team for judge in (self, today) if judge.caller}
        return self._new_target or self._new_people or specs[0] != specs[1] or len(teams) > 1

    def verdict(self, entry: Record) -> Verdict:
        """`entry` is the call's first. Raises Unknowable."""
        caller, tool, facts = self.caller, self.tool, entry.facts
        if caller is None or tool is None:
            return Verdict("deny", reason=f"There is no such {'operation' if caller else 'agent'}.")
        key, address = caller.keys.get(facts.get("key_prefix", "")), facts.get("address")
        question = Question(caller.name, caller.team, tool, {}, (), entry.at)
        question.address, question.scope = address and _address(address), key.scope if key else None
        question.session_id, question.read_untrusted = facts.get("session"), "read_untrusted" in facts
        if self._refuses_all:
            return decide(question, self.rules)
        if "read_untrusted" in self._conditions and not self._asked_of_taint:
            raise Unknowable
        # A call that was denied may have been recorded as it came, before validation.
        unprepared = self._new_target or facts.get("verdict", "deny") == "deny"
        if self._new_people or "verdict" not in facts:
            person = _asked(entry).get("on_behalf_of")
            if person and not matches_any(self.people, person):
                return Verdict("deny", reason="This agent may not act for that person.")
        if (unprepared or self._reads_arguments) and (
            refusal := self._fill(question, _asked(entry), unprepared=unprepared)
        ):
            return Verdict("deny", reason=refusal)
        return decide(question, self.rules)

    @cached_property
    def _refuses_all(self) -> bool:
        return not (self.caller and self.tool and offered(self.tool, self.caller.team, None, self.rules))

    @cached_property
    def _conditions(self) -> str:
        return " ".join(rule.spec.when or "" for rule in self.rules)

    @cached_property
    def _reads_resources(self) -> bool:
        return "resources" in self._conditions or any(rule.spec.resources for rule in self.rules)

    @cached_property
    def _reads_arguments(self) -> bool:
        tagged = self.tool and self.tool.tagged_when and any(rule.spec.tags for rule in self.rules)
        return bool(self._conditions.strip() or self._reads_resources or tagged)

    def _fill(self, question: Question, body: JsonObject, *, unprepared: bool) -> str | None:
        """Puts the call's arguments in the question, or says why they would be refused."""
        question.payload, question.resources = body["payload"], tuple(body.get("resources", ()))
        question.on_behalf_of = body.get("on_behalf_of")
        hidden = list(_redacted_names(question.payload))
        if unprepared and (refusal := self._prepare(question)):
            if hidden or "$session" in str(body["payload"]):
                raise Unknowable
            return refusal
        if any(name in self._conditions for name in hidden):
            raise Unknowable
        if self._reads_resources and any(REDACTED in resource for resource in question.resources):
            raise Unknowable
        return None

    def _prepare(self, question: Question) -> str | None:
        tool = question.tool
        try:
            payload = tool.arguments.canonical(question.payload)
            if tool.arguments.problems(payload):
                return f"The arguments do not fit {tool.full_name}."
            request = self.bench.driver(tool.listing.name).prepare(tool.operation, payload)
        except (DriverError, Failure) as error:
            return error.message
        question.payload = request.payload
        question.resources = resources(tool, request.payload, request.resources)
        return None


def _asked(entry: Record) -> JsonObject:
    if "payload" not in entry.body:
        raise Unknowable
    return entry.body


def _redacted_names(value: Json, under: str = "payload") -> Iterator[str]:
    if type(value) is str and REDACTED in value:
        yield under
    elif type(value) is dict:
        for name, item in value.items():
            yield from _redacted_names(item, name)
    elif type(value) is list:
        for item in value:
            yield from _redacted_names(item, under)
