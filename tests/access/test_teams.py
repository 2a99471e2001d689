"""A team's admin reaches only what is the team's, and nothing on the gateway's own machine."""

import pytest

from tests.support.gateway import call_id, unique
from tests.support.orders import ORDER, REFUND, orders
from tests.support.servers import free_port


@pytest.fixture
def teams(gateway, upstream):
    ours, theirs = unique("sales"), unique("finance")
    return (
        ours,
        gateway.person("admin", team=ours),
        gateway.connector(orders(upstream.url, team=theirs)),
        theirs,
    )


def test_an_admin_cannot_give_an_agent_another_teams_connector(gateway, upstream, teams):
    ours, admin, connector, theirs = teams
    name = unique("agent")
    by_name = admin.put(f"agents/{name}", team=ours, rules=[{"allow": f"{connector}.*"}])
    assert (by_name.status_code, "no connector" in by_name.text) == (422, True)
    assert admin.put(f"agents/{name}", team=theirs, rules=[{"allow": "*.*"}]).status_code == 403
    assert admin.put(f"roles/{name}", rules=[{"allow": "*.*"}]).status_code == 403
    shared = orders(upstream.url, team=theirs, shared_with=[ours])
    assert admin.put(f"connectors/{connector}", **shared).status_code == 403

    admin.put(f"agents/{name}", team=ours, rules=[{"allow": "*.*"}]).raise_for_status()
    agent = gateway.key(name)
    assert agent.call(f"{connector}.get_order", ORDER)["code"] == 403
    assert agent.get("/api/tools").json()["tools"] == []
    assert upstream.count() == 0

    gateway.connector(shared, connector)
    assert agent.call(f"{connector}.get_order", ORDER)["code"] == 0


def test_another_teams_things_cannot_be_seen_or_operated(gateway, teams):
    _, admin, connector, theirs = teams
    agent = gateway.agent(team=theirs)
    assert connector not in admin.get("config").text + admin.get("connectors").text
    for response in (
        admin.get(f"connectors/{connector}"),
        admin.delete(f"connectors/{connector}"),
        admin.post(f"connectors/{connector}/probe"),
        admin.put(f"connectors/{connector}/pause", paused=True),
        admin.post("try", call={"connection": connector, "operation": "get_order", "payload": ORDER}),
        admin.post(f"agents/{agent.name}/keys"),
        admin.delete(f"keys/{agent.token[:12]}"),
    ):
        assert response.status_code == 404
    assert admin.put("writes/pause", paused=True).status_code == 403


@pytest.mark.parametrize("field", ["fallback", "shadow"])
def test_a_fallback_or_shadow_cannot_reach_another_team(teams, field):
    ours, admin, connector, _ = teams
    response = admin.put(
        f"connectors/{unique('c')}", **orders("http://10.0.0.8", team=ours, **{field: connector})
    )
    assert (response.status_code, f".{field}: " in response.text) == (422, True)


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "http://127.0.0.1:9"},
        {"url": "http://localhost:9"},
        {"url": "http://[::ffff:127.0.0.1]:9"},
        {"url": "http://10.0.0.8", "auth": {"type": "bearer", "token": {"env": "HOME"}}},
        {"url": "http://10.0.0.8", "auth": {"type": "bearer", "token": {"file": "/etc/hostname"}}},
    ],
)
def test_the_gateways_own_machine_needs_an_admin_of_the_whole_installation(gateway, teams, settings):
    ours, admin, *_ = teams
    definition = {"kind": "http", "team": ours, "settings": settings}
    assert admin.put(f"connectors/{unique('c')}", **definition).status_code == 403
    assert (
        gateway.admin.post("config", config={"connectors": {"c": definition}}, dry_run=True).status_code
        == 200
    )


def test_nobody_can_reach_link_local_addresses_or_the_gateways_secrets(gateway):
    def token(secret):
        return {"url": "http://10.0.0.8", "auth": {"type": "bearer", "token": secret}}

    own_key = {"file": str(gateway.home / "secret_key")}
    for settings in ({"url": "http://169.254.1.1"}, token({"env": "REACH_SECRET_KEY"}), token(own_key)):
        config = {"connectors": {"c": {"kind": "http", "settings": settings}}}
        assert gateway.admin.post("config", config=config, dry_run=True).status_code == 422


def test_a_command_comes_only_from_the_command_line(gateway):
    response = gateway.admin.put(f"connectors/{unique('c')}", kind="mcp", settings={"command": "true"})
    assert (response.status_code, "command line" in response.text) == (403, True)


def test_a_connectors_admin_edits_it_but_cannot_share_it(gateway, upstream, teams):
    ours, _, connector, theirs = teams
    admin = gateway.person("admin", connector=connector)
    assert admin.put(
        f"connectors/{connector}", **orders(upstream.url, team=theirs, description="Ours")
    ).is_success
    shared = orders(upstream.url, team=theirs, shared_with=[ours])
    assert admin.put(f"connectors/{connector}", **shared).status_code == 403


def test_the_test_button_reaches_no_other_teams_connector_by_a_tool_name(upstream, teams):
    ours, admin, connector, _ = teams
    admin.put("connectors/None", **orders("http://10.0.0.8", team=ours)).raise_for_status()
    response = admin.post("try", call={"tool": f"{connector}__get_order", "payload": ORDER})
    assert (response.status_code, upstream.count()) == (422, 0)


def test_a_shared_high_risk_read_is_not_reached_by_a_shadow_a_fallback_or_a_preview(gateway, upstream, teams):
    ours, admin, connector, theirs = teams
    upstream.on("GET", {"salary": "confidential"})
    preview = {"operation": "get_order", "payload": {"order_id": "{order_id}"}}
    risky = {"read": {"risk": "high"}, "write": {"risk": "high", "preview": preview}}
    gateway.connector(orders(upstream.url, team=theirs, shared_with=[ours], **risky), connector)
    own = gateway.connector(
        orders(f"http://127.0.0.1:{free_port()}", team=ours, shadow=connector, fallback=connector)
    )
    tried = admin.post("try", call={"connection": own, "operation": "get_order", "payload": ORDER}).json()
    assert (tried["status"], upstream.count()) == ("failed", 0)

    held = gateway.agent({"allow": f"{connector}.refund"}, team=ours).call(f"{connector}.refund", REFUND)
    [(child,)] = gateway.sql("SELECT id::text FROM reach_call WHERE parent_id = %s", call_id(held))
    assert "confidential" in gateway.auditor.get(f"calls/{child}").text
    for path in (f"calls/{child}", f"calls/{call_id(held)}", f"approvals/{call_id(held)}"):
        assert "confidential" not in admin.get(path).text
