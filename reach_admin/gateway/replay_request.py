"""A recorded call, made ready to run again by someone who may not see all of it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address

from connectors import Json, JsonObject
from connectors.wildcards import matches
from reach_admin.access.callers import callers, role_rules
from reach_admin.access.specs import RuleSpec
from reach_admin.audit import history
from reach_admin.audit.models import Body
from reach_admin.audit.redaction import REDACTED
from reach_admin.audit.search import INTERNAL
from reach_admin.audit.trace import Trace
from reach_admin.errors import Conflict
from reach_admin.gateway.ask import Ask
from reach_admin.gateway.call import Call, Origin
from reach_admin.gateway.past_calls import hidden_values
from reach_admin.gateway.runtime import Runtime
from reach_admin.people.actor import Actor

_READS_ARGUMENTS = (
    *("binding", "input", "resource", "summary", "preview", "prechecks", "choices", "reconcile"),
    "result.select",  # An upstream may echo them.
)
_ARGUMENT = re.compile(r"\bpayload\b(?:\.(\w+)\b(?!\s*\())?")
"""Gives the name in `payload.NAME`, and the empty text for any other use of the payload."""


@dataclass(frozen=True)
class Again:
    actor: Actor
    original: Trace
    ask: Ask
    secrets: list[Json]
    """The exact values that the ledger hides, which must stay hidden whatever is marked sensitive today."""
    hidden_fields: list[str]

    @classmethod
    def of(cls, actor: Actor, original: Trace, connector: str | None = None) -> Again:
        recorded, shown = original.call, original.request
        if recorded.purpose in INTERNAL:
            raise Conflict(
                f"The gateway made this call as a {recorded.purpose}. Replay the call that it served."
            )
        if not (recorded.connector and recorded.operation):
            raise Conflict("This call named no operation that existed, so there is nothing to replay.")
        exact = _exact_request(original)
        if "payload" not in exact:
            raise Conflict(
                "This call's arguments were erased or were too large to keep, so it cannot run again."
            )
        secrets = list(hidden_values(exact["payload"], shown["payload"]))
        if secrets:
            _keep_hidden(original, exact["payload"], connector)
        ask = Ask.model_construct(
            connection=connector or recorded.connector,
            operation=recorded.operation,
            payload=exact["payload"],
            session_id=recorded.session_id,
            on_behalf_of=exact.get("on_behalf_of"),
        )
        fields = set(_hidden_fields([shown["payload"], original.outcome.get("result")]))
        return cls(actor, original, ask, secrets, sorted(fields))

    def call(self, runtime: Runtime, purpose: str, trace_id: str = "") -> Call:
        """As its agent, from its address, and with its key's scope unless that key has been retired."""
        recorded, facts, snapshot = (
            self.original.call,
            self.original.entries[0].facts,
            runtime.watcher.snapshot,
        )
        caller = snapshot.callers.get(recorded.agent or "")
        key = caller.keys.get(facts.get("key_prefix", "")) if caller else None
        origin = Origin(
            "replay",
            agent=recorded.agent,
            key_prefix=key.prefix if key and key.state == "active" else None,
            started_by=self.actor.name,
            address=ip_address(facts["address"]) if "address" in facts else None,
            on_authority=recorded.agent is None,
        )
        listing = snapshot.listings.get(recorded.connector or "")
        tool = listing.defined.get(recorded.operation or "") if listing else None
        return Call(
            runtime,
            origin,
            self.ask.model_copy(),
            trace_id=trace_id,
            purpose=purpose,
            inherited_secrets=list(self.secrets),
            inherited_paths=[*self.hidden_fields, *(tool.spec.sensitive if tool else ())],
            read_untrusted="read_untrusted" in facts,
            extra_facts={"replay_of": str(recorded.id)},
        )


def _exact_request(original: Trace) -> JsonObject:
    """As the agent sent it, or as an approver edited it."""
    ids = [one.id for one in original.entries[:1] + original.edits[-1:]]
    bodies = list(Body.objects.filter(pk__in=ids).order_by("pk"))
    complete = len(bodies) == len(ids)
    return {name: value for body in bodies for name, value in body.unredacted().items()} if complete else {}


def _keep_hidden(original: Trace, payload: JsonObject, connector: str | None) -> None:
    """An admin could send redacted values to a server of their own, or guess at them with a new check."""
    if connector not in (None, original.call.connector) or _target_has_changed(original):
        raise Conflict(
            "This call has redacted arguments, which go only where they first went. "
            "That is not this connector as it is set up now."
        )
    shown = original.request
    plain = {name for name, value in shown["payload"].items() if name and payload.get(name) == value}
    hidden_resource = any(REDACTED in one for one in shown.get("resources", ()))
    for spec in _new_rules(original):
        when = spec.when or ""
        if not plain.issuperset(_ARGUMENT.findall(when)) or (
            hidden_resource and (spec.resources or "resources" in when)
        ):
            raise Conflict(
                "A rule made since this call could read its redacted arguments, so it cannot run again."
            )


def _new_rules(original: Trace) -> list[RuleSpec]:
    """The agent's rules for this operation that it did not have then."""
    call, version = original.call, original.entries[0].facts["config"]
    caller = callers(role_rules(), [call.agent or ""]).get(call.agent or "")
    if caller is None:
        return []
    sources = history.rules_then(Actor.system(), caller.name, caller.team, version)
    then = [RuleSpec.model_validate(rule) for source in sources for rule in source.rules or ()]
    about = (
        rule.spec for rule in caller.rules if matches(rule.spec.pattern, f"{call.connector}.{call.operation}")
    )
    return [spec for spec in about if spec not in then]


def _target_has_changed(original: Trace) -> bool:
    call = original.call
    guarded = [
        "address.",
        "settings.",
        *(f"operations.{call.operation}.{name}." for name in _READS_ARGUMENTS),
    ]
    for change in history.changes_after(
        "connector", call.connector or "", original.entries[0].facts["config"]
    ):
        places = [f"{one['place']}." for one in change.body.get("changes", ())]
        if change.erased or any(a.startswith(b) or b.startswith(a) for a in places for b in guarded):
            return True
    return False


def _hidden_fields(shown: Json) -> Iterator[str]:
    if isinstance(shown, dict):
        for name, value in shown.items():
            yield from [name] if value == REDACTED else _hidden_fields(value)
    elif isinstance(shown, list):
        for item in shown:
            yield from _hidden_fields(item)
