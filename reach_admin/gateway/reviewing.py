"""What approvers are asked to approve, and its digest."""

import hmac
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from connectors import Driver, DriverError, Json, JsonObject, jsontext, selectors
from reach_admin import keyring
from reach_admin.access.rules import Rule
from reach_admin.gateway import children, records
from reach_admin.gateway.call import Call
from reach_admin.jobs import quorum, summaries
from reach_admin.jobs.outcomes import Failure
from reach_admin.registry.changes import differences

# Changing these alters neither what is sent nor what an approver was shown.
_NOT_PART_OF_THE_DEFINITION = (
    "description",
    "resilience",
    "route",
    "output",
    "result",
    "save_as",
    "approval",
)


@dataclass(frozen=True)
class Hold:
    reason: str
    rules: Sequence[Rule]

    @classmethod
    def of_all(cls, holds: Iterable[Hold | None]) -> Hold:
        given = [hold for hold in holds if hold]
        reasons = dict.fromkeys(hold.reason for hold in given)
        return cls(" ".join(reasons), list(dict.fromkeys(rule for hold in given for rule in hold.rules)))

    def requirements(self, call: Call) -> list[quorum.Requirement]:
        assert call.caller
        # Whoever asks for a rerun is not the person that it is made for.
        person = call.ask.on_behalf_of or (None if call.purpose == "rerun" else call.origin.started_by)
        return quorum.requirements(call.tool, call.caller.team, self.rules, person)


class Review:
    def __init__(self, call: Call, preview: Json, preview_error: str | None) -> None:
        self._call, self.preview, self.preview_error = call, preview, preview_error
        tool, listing = call.tool, call.tool.listing
        self.basis = {
            "payload": call.payload,
            "on_behalf_of": call.ask.on_behalf_of,
            "definition": {k: v for k, v in tool.definition.items() if k not in _NOT_PART_OF_THE_DEFINITION},
            "address": listing.row.address,
            "settings": listing.row.definition["settings"],
            "preview": {"unavailable": True} if preview_error else _selected(call, preview),
        }
        # Through JSON and back, so that it compares equal to a stored one.
        self.basis = jsontext.loads(jsontext.dumps(self.basis))

    def changes_since(self, earlier: JsonObject) -> list[JsonObject]:
        return list(differences(earlier["basis"], self.basis))

    def document(self, hold: Hold, changes: Sequence[JsonObject] = ()) -> JsonObject:
        call = self._call
        redacted = records.redacted_body(call, {"payload": call.payload, "reason": call.ask.reason})
        return {
            "basis": self.basis,
            "summary": _summary(call, call.payload),
            "redacted": {**redacted, "summary": _summary(call, redacted["payload"])},
            "held_because": hold.reason,
            "rules": [rule.label for rule in hold.rules],
            "preview": self.preview,
            "preview_error": self.preview_error,
            "changes": list(changes),
        }

    def terms(self, hold: Hold) -> JsonObject:
        """The job's fields that say what is to be approved, and by whom."""
        required = hold.requirements(self._call)
        # Keyed, because the digest is in the ledger for ever and the arguments may be easy to guess.
        covered = jsontext.dumps([self._call.id, self.basis], sort_keys=True)
        return {
            "digest": hmac.digest(keyring.current().derive("approval"), covered, "sha256").hex(),
            "requirements": required,
            "deciders": sorted({label for one in required for label in one["deciders"]}),
        }

    def job_fields(self, hold: Hold, changes: Sequence[JsonObject] = ()) -> JsonObject:
        terms, now = self.terms(hold), datetime.now(UTC)
        lifetime = timedelta(seconds=quorum.lifetime(self._call.tool, hold.rules))
        return {
            **terms,
            "state": "pending_approval",
            "sealed_review": sealed(self.document(hold, changes)),
            "waiting_for": f"approval by {quorum.in_words(terms['requirements'])}",
            "expires_at": now + lifetime,
            "remind_at": now + lifetime / 2,
            "approved": False,
        }


def sealed(value: Json) -> str:
    """Encrypted, as Postgres reads a bytea from JSON."""
    return f"\\x{keyring.encrypt(value).hex()}"


async def review(call: Call) -> Review:
    """Look at the target now, through the operation's preview read or else the driver."""
    try:
        if call.tool.spec.preview:
            looking = children.read_call(call, "preview", call.tool.spec.preview)
        elif call.is_write and type(call.upstream.driver).preview is not Driver.preview:
            tool = call.tool
            looking = children.child(
                call, "preview", tool.listing.name, tool.name, call.payload, on_authority=True
            )
        else:
            return Review(call, None, None)
    except (DriverError, Failure) as error:
        return Review(call, None, error.message)
    outcome = await call.runtime.run(looking)
    if outcome.error:
        hidden = records.redacted_body(call, {"message": outcome.error["message"]})
        return Review(call, None, hidden["message"])
    return Review(call, outcome.data, None)


def _selected(call: Call, preview: Json) -> Json:
    spec = call.tool.spec.preview
    try:
        return selectors.select(spec.select, preview) if spec and spec.select else preview
    except ValueError:
        return preview


def _summary(call: Call, payload: JsonObject) -> str:
    return summaries.filled(call.tool.spec.summary or f"Run {call.tool.full_name}", payload)
