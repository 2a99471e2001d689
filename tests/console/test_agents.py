"""The Agents place: rules, roles, keys and access explained."""

import json
import re
from html import unescape

from django.utils import timezone
from playwright.sync_api import expect

from reach_admin.access.models import Key
from reach_admin.access.specs import DAYS
from tests.support.browser import confirm
from tests.support.forms import fields
from tests.support.gateway import Agent, unique

LIMITED = {
    "allow": "@.refund",
    "resources": ["order:*"],
    "window": {"days": ["tue", "mon"], "start": "09:00", "timezone": "Asia/Shanghai"},
    "networks": ["10.0.0.0/8"],
    "budget": {"limit": 1000, "sum": "amount"},
    "approval": {"quorum": 2},
}


def new_rule(pattern, when=""):
    """The fields that the script adds for a new row."""
    row = {"action": "allow", "pattern": pattern, "when": when, "window.days": list(DAYS)}
    return {"f.rules": "n", **{f"f.rules.n.{name}": value for name, value in row.items()}}


def submit(client, path, changes=None):
    return client.post(path, data=fields(client.get(path).text, changes))


def rules_of(gateway, agent):
    return gateway.admin.get(f"agents/{agent.name}").json()["definition"]["rules"]


def test_the_editor_changes_only_what_was_touched_and_marks_a_bad_rule(gateway, shop, web):
    made, client = shop(rules=[{"allow": "@.get_order"}, LIMITED]), web(gateway.admin)
    path, before = f"/agents/{made.agent.name}/rules", rules_of(gateway, made.agent)
    refused = submit(client, path, {"f.rules": ["1"], "f.rules.1.pattern": f"{made.name}.refnd"})
    assert refused.status_code == 422
    assert re.search(r'id="f.rules.1.pattern:notes">.*?is it .*?refund', refused.text)

    submit(client, path, {"f.rules.0.action": "deny"})
    assert rules_of(gateway, made.agent) == [{"deny": made.read}, before[1]]
    submit(client, path, {"f.rules.1.action": "hold"})
    assert "budget" not in rules_of(gateway, made.agent)[1]


def test_the_backtest_follows_the_editor_and_saves_nothing(gateway, shop, admin_page):
    made, page = shop(), admin_page
    for amount in (10, 200, 300):
        made.refund(amount)
    page.goto(f"/agents/{made.agent.name}/rules")
    page.get_by_role("button", name="Add a rule").click()
    page.get_by_label("Action").last.select_option("hold")
    expect(page.locator("#backtest")).to_contain_text("Rule 2: say which operations")
    page.get_by_label("Operations").last.fill(made.write)
    page.get_by_label("Condition").last.fill("payload.amount > 100")
    page.keyboard.press("Tab")
    expect(page.locator("#backtest")).to_contain_text("2 newly held")
    assert len(rules_of(gateway, made.agent)) == 1


def test_a_role_gives_its_rules_and_the_matrix_and_the_check_say_so(gateway, shop, web):
    made, client, role = shop(rules=[{"allow": "@.get_order"}]), web(gateway.admin), unique("refunder")
    rule = new_rule(made.write, "payload.amount < 50")
    assert submit(client, "/agents/-/new-role", {"f.name": role, **rule}).status_code == 302
    matrix = f"/agents/-/matrix?connector={made.name}&q={made.agent.name}"
    assert re.findall(r'\?call=.*?">(.*?)<', client.get(matrix).text) == ["Allowed", "No"]
    submit(client, f"/agents/{made.agent.name}/rules", {"f.roles": role})
    assert re.findall(r'\?call=.*?">(.*?)<', client.get(matrix).text) == ["Allowed", "With limits"]

    check, auditor = f"/agents/{made.agent.name}/check?call={made.write}", web(gateway.auditor)
    assert "<strong>Yes.</strong>" in submit(auditor, check, {"f.order_id": "1", "f.amount": "49"}).text
    denied = unescape(submit(auditor, check, {"f.order_id": "1", "f.amount": "50"}).text)
    assert "<strong>No.</strong>" in denied and "`payload.amount < 50` must hold" in denied
    assert client.post(f"/agents/-/roles/{role}/delete").status_code == 409
    assert made.upstream.count("POST") == 0


def test_a_narrow_key_comes_with_settings_that_work_for_mcp(gateway, shop, web):
    made = shop()
    page = submit(
        web(gateway.admin), f"/agents/{made.agent.name}/keys", {"f.scope": made.read, "f.expires_in": "86400"}
    )
    assert "no-store" in page.headers["Cache-Control"]
    settings = json.loads(unescape(re.search(r"<pre>(\{\s*&quot;mcpServers.*?)</pre>", page.text, re.S)[1]))
    server = settings["mcpServers"]["agent-reach"]
    headers = {**server["headers"], "Accept": "application/json, text/event-stream"}
    listed = gateway.http.post(
        server["url"], headers=headers, json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    )
    assert f"{made.name}__get_order" in listed.text and f"{made.name}__refund" not in listed.text


def test_rotating_overlaps_and_revoking_and_pausing_stop_calls(gateway, shop, admin_page):
    made, page = shop(), admin_page
    page.goto(f"/agents/{made.agent.name}")
    page.get_by_role("button", name="Rotate").click()
    page.get_by_role("button", name="Create the new key").click()
    successor = Agent(gateway, page.locator("#key").inner_text(), made.agent.name)
    expect(page.locator("main")).to_contain_text("works until")
    assert [one.call(made.read, {"order_id": "1"})["code"] for one in (made.agent, successor)] == [0, 0]

    page.get_by_role("link", name="Done").click()
    page.get_by_role("row", name=made.agent.token[:12]).get_by_role("button", name="Revoke").click()
    confirm(page)
    expect(page.locator("#toasts")).to_contain_text("revoked")
    page.get_by_role("button", name="Pause", exact=True).click()
    expect(page.locator("h1")).to_contain_text("Paused")
    gateway.settle()
    types = [one.call(made.read, {"order_id": "1"})["error"]["type"] for one in (made.agent, successor)]
    assert types == ["unauthenticated", "agent_paused"]


def test_a_teams_admin_cannot_grant_another_teams_connector(gateway, shop, web):
    made, team = shop(), unique("team")
    own = gateway.agent(team=team)
    client = web(gateway.person("admin", team=team))
    refused = submit(client, f"/agents/{own.name}/rules", new_rule(made.read))
    assert (refused.status_code, rules_of(gateway, own)) == (422, [])
    assert "here is no connector" in refused.text
    assert made.agent.name not in client.get("/agents").text
    assert client.get(f"/agents/{made.agent.name}").status_code == 404
    assert client.post(f"/agents/{own.name}/keys/{made.agent.token[:12]}/revoke").status_code == 404


def test_an_old_key_that_works_is_listed_however_many_have_ended_since(gateway, web):
    agent = gateway.agent()
    Key.objects.bulk_create(
        Key(prefix=unique("k")[:12], digest=unique("digest"), agent_id=agent.name, revoked_at=timezone.now())
        for _ in range(60)
    )
    assert f"/keys/{agent.token[:12]}/revoke" in web(gateway.admin).get(f"/agents/{agent.name}").text
