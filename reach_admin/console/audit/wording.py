"""The ledger's names, as people would say them."""

from collections.abc import Iterator, Sequence

from connectors import JsonObject, jsontext
from reach_admin.access.rules import Rule
from reach_admin.access.specs import RuleSpec
from reach_admin.audit.history import RulesThen
from reach_admin.audit.reading import Record

_EVENTS = {
    "call.held": "Held for approval",
    "call.returned": "Sent back for approval",
    "call.queued": "Queued",
    "call.claimed": "Took its locks",
    "call.intent": "About to send",
    "call.finished": "Finished",
    "call.finished_late": "Finished after it was given up on",
    "call.repeated": "Asked again with the same idempotency key",
    "call.joined": "Asked again while it waited",
    "call.recovered": "Recovered from a process that stopped",
    "call.compared": "Compared with its shadow",
    "call.rerun": "Asked to run again",
    "calls.refused": "Flood of refusals",
    "approval.granted": "Approved",
    "approval.rejected": "Rejected",
    "approval.edited": "Edited",
    "audit.exported": "Ledger exported",
    "ledger.acknowledged": "Damage to the ledger acknowledged",
    "person.signed_in": "Signed in",
    "person.signed_out": "Signed out",
    "person.sign_in_failed": "Sign-in failed",
    "person.sign_ins_failed": "Many sign-ins failed",
    "person.granted": "Role granted",
    "person.revoked": "Role revoked",
}
_PLUMBING = {
    "v",
    "key",
    "writer",
    "n",
    "at",
    "event",
    "actor",
    "actor_kind",
    "body",
    "erased",
    "archived",
    "subject",
    "findings",
}


def event(name: str) -> str:
    return _EVENTS.get(name) or name.removeprefix("call.").replace(".", " ").replace("_", " ").capitalize()


def status(names: str) -> str:
    return names.replace("pending_approval", "awaiting approval").replace(",", ", ").capitalize()


def remarks(entry: Record) -> list[str]:
    """What one of a call's entries adds to its story."""
    return list(_remarks(entry.body))


def particulars(entry: Record) -> JsonObject:
    """The facts of an entry that its heading does not already give."""
    return {name: value for name, value in entry.facts.items() if name not in _PLUMBING}


def rules(
    sources: Sequence[RulesThen], cited: Sequence[str]
) -> list[tuple[str, list[tuple[Rule, bool]] | None]]:
    """Each source's rules, and whether the verdict cited them."""
    numbers = {label.partition(": ")[0] for label in cited}

    def compiled(source: str, specs: list[JsonObject]) -> list[tuple[Rule, bool]]:
        return [
            (Rule(RuleSpec.model_validate(spec), source, number), f"{source} #{number}" in numbers)
            for number, spec in enumerate(specs, 1)
        ]

    return [(one.source, None if one.rules is None else compiled(one.source, one.rules)) for one in sources]


def _remarks(body: JsonObject) -> Iterator[str]:
    yield from (body[name] for name in ("held_because", "comment") if body.get(name))
    if waiting_for := body.get("waiting_for"):
        yield f"Waiting for {waiting_for}."
    if changed := body.get("changed"):
        yield f"Changed since it was approved: {', '.join(changed)}."
    for action in body.get("actions", ()):
        if action["action"] not in ("attempt_failed", "retry"):
            details = [
                f"{name} {jsontext.as_text(one)}"
                for name, one in action.items()
                if name not in ("action", "at")
            ]
            yield ", ".join([event(action["action"]), *details])
