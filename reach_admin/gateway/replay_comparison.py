"""A replay beside the call that it repeats, read from the ledger like any other call."""

from collections.abc import Iterator
from dataclasses import dataclass
from uuid import UUID

from connectors import Json, JsonObject
from reach_admin.audit import search
from reach_admin.audit.trace import Trace, trace
from reach_admin.errors import NotFound
from reach_admin.people.actor import Actor


@dataclass(frozen=True)
class Comparison:
    original: Trace
    replay: Trace

    @property
    def differences(self) -> list[str] | None:
        """The places in the result that differ. None unless both calls have one."""
        places: list[str] | None = self.replay.entries[0].body.get("differences")
        return places

    @property
    def withheld(self) -> bool:
        """Whether the replay's result was compared and then dropped."""
        return "withheld" in self.replay.entries[0].facts

    @property
    def same_verdict(self) -> bool:
        return self.original.verdict == self.replay.verdict

    @property
    def same(self) -> bool:
        """A simulated write is the same if it would be sent on the same terms."""
        then, now = self.original.call, self.replay.call
        same_ending = now.status == "simulated" or (now.status, now.error) == (then.status, then.error)
        return self.same_verdict and same_ending and not self.differences

    def shown(self) -> JsonObject:
        def side(one: Trace) -> JsonObject:
            return {
                **search.summary(one.call),
                "verdict": one.verdict,
                "rules": one.rules,
                "outcome": one.outcome,
            }

        return {
            "call_id": str(self.replay.call.id),
            "status": self.replay.call.status,
            "same": self.same,
            "differences": self.differences,
            "withheld": self.withheld,
            "original": side(self.original),
            "replay": side(self.replay),
        }


def comparison(actor: Actor, replay_id: UUID | str) -> Comparison:
    replay = trace(actor, replay_id)
    if replay.call.purpose != "replay" or not replay.replay_of:
        raise NotFound(f"The call {replay_id} is not a replay.")
    return Comparison(trace(actor, replay.replay_of), replay)


def differing_places(then: Json, now: Json, place: str = "result") -> Iterator[str]:
    """Named only by what the recorded result has, since a new key may itself be live data."""
    if isinstance(then, dict) and isinstance(now, dict):
        if now.keys() - then.keys():
            yield place
        for name, value in then.items():
            inner = f"{place}.{name}"
            yield from differing_places(value, now[name], inner) if name in now else [inner]
    elif isinstance(then, list) and isinstance(now, list):
        if len(then) != len(now):
            yield place
        for index, pair in enumerate(zip(then, now, strict=False)):
            yield from differing_places(*pair, f"{place}[{index}]")
    elif then != now or isinstance(then, bool) != isinstance(now, bool):
        yield place
