"""Every way to post something, with a request that succeeds and the people for whom it may.

Each request makes what it needs in the `World`, so they run in any order.
"""

import re

from tests.support.gateway import call_id, unique
from tests.support.orders import ORDER
from tests.support.tenant import failed_verification

# The first of each proves that the request works.
ADMINS = ("team admin", "admin")
APPROVERS = ("team approver", "approver")
SETTLERS = (*APPROVERS, *ADMINS)
READERS = ("team auditor", "auditor", *ADMINS)
TOP_ADMIN, TOP_AUDITOR, TOP_READERS = ("admin",), ("auditor",), ("auditor", "admin")


class Write:
    """The route's parts, and the body's values, may be functions of the world.

    The body itself may be a function of the world and the parts, among which is the `url`.
    `says` is what the reply holds, for a request that leaves no ledger entry.
    `in_words` means that a refusal is a message in the reply, and not its status.
    """

    def __init__(self, pattern, may, body=None, *, method="POST", says=None, in_words=False, **parts):
        self.pattern, self.may, self.method, self.says, self.in_words = pattern, may, method, says, in_words
        self._body, self._parts = body or {}, parts

    def prepared(self, world, route):
        def made(values):
            return {name: one(world) if callable(one) else one for name, one in values.items()}

        parts = {"name": world.name, **made(self._parts)}
        parts["url"] = route.url(parts)
        return parts["url"], made(self._body(world, parts) if callable(self._body) else self._body)


def api(route, *rest, **options):
    method, _, pattern = route.partition(" ")
    return Write(f"api/admin/{pattern}", *rest, method=method, **options)


def new(section):
    return lambda world: world.new(section)


def call(state):
    return lambda world: call_id(world.call(state))


def its(method):
    return lambda world: getattr(world, method)()


def form(changes=None, page="{url}"):
    """The form on the route's own page, or on another, with these changes."""
    return lambda world, parts: world.form(page.format(**parts)) | (changes or {})


def team(world):
    return world.team


def fresh(_):
    return unique("new")


def member(world):
    return world.member().name


def token(world):
    return world.member().token[:12]


def done(world):
    return world.done["call_id"]


def failure(_):
    return failed_verification("An entry was removed.")


def proposed(world):
    return world.imported("later")


def document(world):
    return world.document("first", "later")


def asked(world):
    return {"connection": world.name, "operation": "get_order", "payload": ORDER}


def digest(world, parts):
    return {"digest": world.gateway.admin.review(parts["call_id"])["digest"]}


def resuming(body):
    return lambda world, _: world.gateway.switch("writes/pause", paused=True) or body


def ticked(state, decision):
    def body(world, _):
        one = call(state)(world)
        [version] = world.form(f"/approvals/{one}")["version"]
        return {"decision": decision, "calls": f"{one}:{version}"}

    return body


def previewed(world, parts):
    text = world.configuration()
    shown = world.client.post(parts["url"], data={"text": text}).text
    return {"text": text, "seen": re.findall(r'name="seen" value="(\w+)"', shown)}


def answered(world, parts):
    sent = {"document": ("api.json", document(world))}
    answers = {"step": "import", "f.name": fresh, "f.settings.url": world.upstream.url, "f.team": team}
    return world.form(parts["url"], files=sent) | answers | sent


def new_provider(world, parts):
    given = {f"f.{name}": one for name, one in world.provider_fields().items()}
    return form(given | {"f.name": fresh, "f.groups": "n", "f.groups.n.group": "staff"})(world, parts)


HELD, UNKNOWN, DEAD = call("pending_approval"), call("unknown"), call("dead")
CONNECTOR, AGENT, ROLE = new("connectors"), new("agents"), new("roles")
DESCRIBED = {"team": team, "description": "Changed"}
GRANT = {"role": "approver", "team": team}
SCOPED = {"role": "approver", "scope": lambda world: f"team:{world.team}"}
REJECTING = {"decision": "reject", "calls": lambda world: [{"call_id": HELD(world)}]}
RULE = {
    "f.rules": "n",
    "f.rules.n.window.days": "mon",
    "f.rules.n.action": "allow",
    "f.rules.n.pattern": lambda world: f"{world.name}.*",
}
OPERATION = {
    "f.name": "look",
    "f.effect": "read",
    "f.description": "Look.",
    "f.binding.method": "GET",
    "f.binding.path": "/look",
}
FLOWS = {"team": team, "kind": "flow"}

API = [
    api("POST approvals", APPROVERS, REJECTING, in_words=True),
    api("POST approvals/<call_id>/approve", APPROVERS, digest, call_id=HELD),
    api("POST approvals/<call_id>/reject", APPROVERS, call_id=HELD),
    api("POST attention/<call_id>/settle", SETTLERS, {"applied": True}, call_id=UNKNOWN),
    api("POST attention/<call_id>/retry", SETTLERS, call_id=DEAD),
    api("POST attention/<call_id>/discard", SETTLERS, call_id=DEAD),
    api("POST backtest", ADMINS, {"config": its("configuration")}, says="examined"),
    api("POST calls/<call_id>/replay", READERS, call_id=done),
    api("POST calls/<call_id>/rerun", ADMINS, call_id=done),
    api("POST traces/<trace_id>/replay", READERS, trace_id=lambda world: world.done["trace_id"]),
    api("POST config", ADMINS, {"config": its("configuration")}),
    api("POST config", TOP_ADMIN, {"config": {"sessions": {"per_minute": 4321}}}),
    api("PUT agents/<name>", ADMINS, DESCRIBED, name=AGENT),
    api("PUT agents/<name>", ADMINS, DESCRIBED, name=fresh),
    api("PUT roles/<name>", ADMINS, DESCRIBED, name=ROLE),
    api("PUT roles/<name>", TOP_ADMIN, {"description": "For every team"}, name=fresh),
    api(
        "PUT connectors/<name>",
        ADMINS,
        FLOWS | DESCRIBED,
        name=lambda world: world.new("connectors", kind="flow"),
    ),
    api("PUT connectors/<name>", ADMINS, FLOWS, name=fresh),
    api("DELETE agents/<name>", ADMINS, name=AGENT),
    api("DELETE roles/<name>", ADMINS, name=ROLE),
    api("DELETE connectors/<name>", ADMINS, name=CONNECTOR),
    api("POST connectors/<name>/openapi", ADMINS, {"document": document}, name=its("imported")),
    api("POST connectors/<name>/discover", ADMINS, name=its("mcp")),
    api("POST connectors/<name>/proposals/accept", ADMINS, name=proposed),
    api("POST connectors/<name>/proposals/leave-out", ADMINS, {"operations": ["later"]}, name=proposed),
    api("PUT connectors/<name>/pause", ADMINS, {"paused": True}, name=CONNECTOR),
    api("PUT connectors/<name>/breaker", ADMINS, {"open": True}, name=CONNECTOR),
    api("POST connectors/<name>/probe", ADMINS, says="latency"),
    api("POST agents/<name>/keys", ADMINS),
    api("DELETE keys/<prefix>", ADMINS, prefix=its("key")),
    api("POST keys/<prefix>/rotate", ADMINS, prefix=its("key")),
    api("POST agents/<name>/callback/test", ADMINS),
    api("PUT agents/<name>/pause", ADMINS, {"paused": True}, name=AGENT),
    api("POST agents/<name>/explain", READERS, {"call": asked}, says="allow"),
    api("POST try", ADMINS, {"call": asked}),
    api("POST try", ADMINS, {"call": asked, "agent": team}),
    api("POST notifications/<name>/test", TOP_ADMIN, name=its("channel")),
    api("PUT writes/pause", TOP_ADMIN, resuming({"paused": False})),
    api("PUT people/<name>/email", TOP_ADMIN, {"email": lambda _: f"{unique('a')}@example.com"}, name=member),
    api("PUT people/<name>/active", TOP_ADMIN, {"active": False}, name=member),
    api("PUT people/<name>/roles", ADMINS, GRANT, name=member),
    api("PUT people/<name>/roles", TOP_ADMIN, {"role": "auditor"}, name=member),
    api("POST people/<name>/vouch", TOP_ADMIN, name=its("named_by_the_team")),
    api("POST people/<name>/reset-link", TOP_ADMIN, name=member),
    api("DELETE people/<name>/second-factors", TOP_ADMIN, name=its("with_second_factor")),
    api("DELETE people/<name>/sessions", TOP_ADMIN, name=member),
    api("DELETE tokens/<prefix>", TOP_ADMIN, prefix=token),
    api("POST invitations", ADMINS, {"name": fresh, **GRANT}),
    api("POST invitations", TOP_ADMIN, {"name": fresh, "role": "auditor"}),
    api("DELETE invitations/<invitation_id>", ADMINS, invitation_id=its("invitation")),
    api("POST teams", TOP_ADMIN, {"name": fresh}),
    api("DELETE teams/<name>", TOP_ADMIN, name=its("empty_team")),
    api("PUT providers/<name>", TOP_ADMIN, lambda world, _: world.provider_fields(), name=fresh),
    api("DELETE providers/<name>", TOP_ADMIN, name=its("provider")),
    api("POST audit/verification", TOP_READERS, says="verifying"),
    api("POST audit/verification/<run>/acknowledge", TOP_AUDITOR, {"comment": "Known."}, run=failure),
    api("POST audit/erase", TOP_ADMIN, {"subject": lambda world: {"call_id": call("succeeded")(world)}}),
]

AGENT_PAGES = [
    Write("agents/-/new", ADMINS, form({"f.name": fresh, "f.team": team})),
    Write("agents/-/new-role", ADMINS, form({"f.name": fresh, "f.team": team})),
    Write("agents/-/roles/<name>", ADMINS, form(RULE), name=ROLE),
    Write("agents/-/roles/<name>/delete", ADMINS, name=ROLE),
    Write("agents/<name>/rules", ADMINS, form(RULE), name=AGENT),
    Write("agents/<name>/settings", ADMINS, form({"f.description": "Changed"}), name=AGENT),
    Write(
        "agents/<name>/check",
        READERS,
        {"f.order_id": "1", "?call": lambda w: f"{w.name}.get_order"},
        says="Yes.",
    ),
    Write("agents/<name>/pause", ADMINS, {"paused": "yes"}, name=AGENT),
    Write("agents/<name>/callback-test", ADMINS),
    Write("agents/<name>/delete", ADMINS, name=AGENT),
    Write("agents/<name>/keys", ADMINS, form()),
    Write("agents/<name>/keys/<prefix>/rotate", ADMINS, prefix=its("key")),
    Write("agents/<name>/keys/<prefix>/revoke", ADMINS, prefix=its("key")),
]

_ONE = "connectors/<name>/operations/<operation>"
CONNECTOR_PAGES = [
    Write("connectors/-/new", TOP_ADMIN, answered),
    Write("connectors/-/new/<kind>", ADMINS, form({"f.name": fresh, "f.team": team}), kind="flow"),
    Write("connectors/<name>/probe", ADMINS, says="Connected"),
    Write("connectors/<name>/pause", ADMINS, {"paused": "yes"}, name=CONNECTOR),
    Write("connectors/<name>/breaker", ADMINS, {"open": "yes"}, name=CONNECTOR),
    Write("connectors/<name>/delete", ADMINS, name=CONNECTOR),
    Write("connectors/<name>/settings", ADMINS, form({"f.description": "Changed"}), name=CONNECTOR),
    Write("connectors/<name>/rollout", ADMINS, form({"f.mode": "dry_run"}), name=CONNECTOR),
    Write(
        "connectors/<name>/source/import",
        ADMINS,
        {"document": lambda w: ("api.json", document(w))},
        name=its("imported"),
    ),
    Write(
        "connectors/<name>/source/decide",
        ADMINS,
        form({"pick": "later"}, "/connectors/{name}/source"),
        name=proposed,
    ),
    Write("connectors/<name>/new-operation", ADMINS, form(OPERATION), name=CONNECTOR),
    Write("connectors/<name>/operations", ADMINS, form({"treat.refund": "write high"}), name=CONNECTOR),
    Write(_ONE, ADMINS, form({"f.risk": "high"}), name=CONNECTOR, operation="refund"),
    Write(f"{_ONE}/try", ADMINS, {"f.order_id": "1"}, operation="get_order"),
    Write(
        f"{_ONE}/delete",
        ADMINS,
        form(page="/connectors/{name}/operations/refund"),
        name=CONNECTOR,
        operation="refund",
    ),
]

CALL_PAGES = [
    Write("approvals", APPROVERS, ticked("pending_approval", "approve"), in_words=True),
    Write("approvals/attention", SETTLERS, ticked("dead", "discard"), in_words=True),
    Write("approvals/<call_id>", APPROVERS, form({"decision": "approve"}), call_id=HELD),
    Write("approvals/<call_id>", APPROVERS, form({"decision": "reject"}), call_id=HELD),
    Write("approvals/<call_id>", SETTLERS, form({"decision": "applied"}), call_id=UNKNOWN),
    Write("approvals/<call_id>", SETTLERS, form({"decision": "retry"}), call_id=DEAD),
    Write("approvals/<call_id>/edit", APPROVERS, form(), call_id=HELD),
    Write("audit/calls/<call_id>/replay", READERS, call_id=done),
    Write("audit/calls/<call_id>/replay", READERS, {"whole_trace": "1"}, call_id=done),
    Write("audit/calls/<call_id>/rerun", ADMINS, call_id=done),
    Write("audit/evidence", READERS, {"call_id": done}),
    Write("audit/evidence", READERS, {"whole_trace": lambda world: world.done["trace_id"]}),
    Write("audit/proof/verify", TOP_READERS, says="/audit/proof"),
    Write("audit/proof/<run>/acknowledge", TOP_AUDITOR, {"comment": "Known."}, run=failure),
    Write(
        "audit/erase",
        TOP_ADMIN,
        {"kind": "call_id", "value": call("succeeded"), "reason": "Asked.", "confirmed": "1"},
    ),
]

SETTINGS_PAGES = [
    Write("settings/tokens/<prefix>/revoke", TOP_ADMIN, prefix=token),
    *(
        Write("settings/people/<name>/change", TOP_ADMIN, {"change": change}, name=its("with_second_factor"))
        for change in ("reset_link", "deactivate", "sign_out", "remove_factors")
    ),
    Write("settings/people/<name>/take-role", ADMINS, {**GRANT, "role": "auditor"}, name=member),
    Write("settings/give-role", ADMINS, {"name": member, **SCOPED}, in_words=True),
    Write("settings/invite", ADMINS, {"name": fresh, **SCOPED}, in_words=True),
    Write("settings/invitations/<pk>/withdraw", ADMINS, pk=its("invitation")),
    Write("settings/teams", TOP_ADMIN, {"name": fresh}),
    Write("settings/teams/<name>/delete", TOP_ADMIN, name=its("empty_team")),
    Write("settings/add-provider", TOP_ADMIN, new_provider),
    Write("settings/providers/<name>", TOP_ADMIN, form({"f.label": "Changed"}), name=its("provider")),
    Write("settings/providers/<name>/delete", TOP_ADMIN, name=its("provider")),
    Write("settings/writes", TOP_ADMIN, resuming({"paused": "no"})),
    Write("settings/edit/<section>", TOP_ADMIN, form({"f.sessions.per_minute": "1234"}), section="sessions"),
    Write("settings/notifications/<name>/test", TOP_ADMIN, name=its("channel")),
    Write("settings/configuration", ADMINS, previewed, in_words=True),
]
WRITES = {
    "api": API,
    "agents": AGENT_PAGES,
    "connectors": CONNECTOR_PAGES,
    "calls": CALL_PAGES,
    "settings": SETTINGS_PAGES,
}
