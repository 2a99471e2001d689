"""The Connectors place, in a browser where the script matters and over HTTP where it does not."""

import json
import re
import shlex
import sqlite3
import subprocess

from playwright.sync_api import expect

from tests.support.browser import open_page
from tests.support.forms import fields
from tests.support.gateway import PASSWORD, Agent, unique
from tests.support.mcp_on_upstream import serve_tools
from tests.support.orders import orders
from tests.support.servers import eventually, program

TOKEN = "upstream-token-31337"
BEARER = {"auth": {"type": "bearer", "token": TOKEN}}
ORDER_ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
DOCUMENT = {
    "openapi": "3.0.3",
    "info": {"title": "Corner Shop API"},
    "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    "paths": {
        "/orders/{id}": {
            "parameters": [ORDER_ID],
            "get": {"operationId": "getOrder"},
            "delete": {"operationId": "dropOrder"},
        },
        "/stock": {"get": {"operationId": "listStock"}},
    },
}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def submit(client, path, changes=None, page=None):
    return client.post(path, data=fields(page or client.get(path).text, changes))


def definition(gateway, name):
    return gateway.admin.get(f"connectors/{name}").json()["definition"]


def test_register_create_a_key_hold_a_refund_approve_it_and_find_it(gateway, upstream, admin_page, page_for):
    page, name, agent, order = admin_page, unique("orders"), unique("support"), unique("order")
    page.goto("/connectors")
    link(page, "Add a connector").click()
    page.get_by_role("link", name="HTTP API").click()
    page.locator("[name='f.name']").fill(name)
    page.locator("[name='f.settings.url']").fill("orders.example")
    page.get_by_label("Authentication", exact=True).select_option("bearer")
    page.get_by_role("textbox", name="Token", exact=True).fill(TOKEN)
    button(page, "Add and test the connection").click()
    assert TOKEN not in page.content()
    page.locator("[aria-invalid=true]").fill(upstream.url)
    button(page, "Add and test the connection").click()
    expect(page.locator("#probed")).to_contain_text("Connected")
    expect(page.locator("main")).to_contain_text("nothing to call")

    link(page, "Declare an operation").click()
    page.locator("[name='f.name']").fill("refund")
    page.get_by_label("Risk").select_option("low")
    page.get_by_label("Method").select_option("POST")
    page.get_by_label("Path", exact=True).fill("/orders/{order_id}/refunds")
    button(page, "Add an argument").click()
    page.keyboard.type("amount")
    page.get_by_role("combobox", name="Type").select_option("number")
    page.get_by_role("checkbox", name="Required").check()
    page.get_by_label("Resource").fill("order:{order_id}")
    button(page, "Save").click()

    link(page, "Agents").click()
    link(page, "Add an agent").click()
    page.locator("[name='f.name']").fill(agent)
    for action, condition in (("allow", ""), ("hold", "payload.amount > 100")):
        button(page, "Add a rule").click()
        page.get_by_label("Action").last.select_option(action)
        page.get_by_label("Operations").last.fill(f"{name}.refund")
        page.get_by_label("Condition").last.fill(condition)
    button(page, "Add the agent").click()
    caller = Agent(gateway, page.locator("#key").inner_text(), agent)
    link(page, "Done").click()
    assert caller.token not in page.content()

    held = caller.call(f"{name}.refund", {"order_id": order, "amount": 120})
    assert (held["status"], upstream.count("POST")) == ("pending_approval", 0)
    approver = page_for(gateway.person("approver", connector=name))
    approver.goto("/")
    approver.locator("[data-row] a").first.click()
    button(approver, "Approve").click()
    assert caller.outcome(held)["status"] == "succeeded"

    link(page, "Audit").click()
    page.get_by_label("Words in the arguments").fill(order)
    page.keyboard.press("Enter")
    expect(page.locator("#found [data-row]")).to_have_count(1)
    expect(page.locator(f"#found a[href*='{held['meta']['call_id']}']").first).to_be_visible()
    [sent] = upstream.requests("POST")
    assert (sent.path, sent.json) == (f"/orders/{order}/refunds", {"amount": 120})
    assert sent.headers["Authorization"] == f"Bearer {TOKEN}"


def test_at_most_ten_clicks_from_an_empty_installation_to_a_first_call(
    own_gateway, upstream, browser, tmp_path
):
    file = tmp_path / "shop.json"
    file.write_text(json.dumps({**DOCUMENT, "servers": [{"url": upstream.url}]}))
    own_gateway.start(workers=1).run("user", "create", "admin", "--role=admin")
    page, clicks = (
        open_page(browser, own_gateway.url, None, permissions=["clipboard-read", "clipboard-write"]),
        [],
    )
    page.goto("/")
    page.locator("[name=login]").fill("admin")
    page.locator("[name=password]").fill(PASSWORD)
    page.keyboard.press("Enter")

    def click(target):
        clicks.append(target)
        target.click()

    click(link(page, "Connectors").first)
    click(link(page, "Add a connector"))
    with page.expect_file_chooser() as chooser:
        click(page.get_by_label("Drop or choose a file"))
    chooser.value.set_files(file)
    click(page.get_by_role("textbox", name="Token", exact=True))
    page.keyboard.type(TOKEN)
    click(button(page, "Import and test the connection"))
    click(link(page, "Add an agent"))
    expect(page.locator("[name='f.name']")).to_be_focused()
    page.keyboard.type("assistant")
    click(button(page, "Add the agent"))
    click(page.locator("#curl").get_by_role("button", name="Copy").first)
    expect(page.locator("#toasts")).to_contain_text("Copied")

    command, *arguments = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    reply = json.loads(subprocess.run([program(command), *arguments], capture_output=True, check=True).stdout)
    assert (reply["status"], reply["meta"]["source"]) == ("succeeded", "corner-shop.listStock")
    assert upstream.requests("GET")[0].headers["Authorization"] == f"Bearer {TOKEN}"
    assert (len(clicks), page.faults) == (8, [])
    page.context.close()


def test_a_document_is_fetched_filtered_and_imported_by_keyboard(gateway, upstream, admin_page):
    upstream.on("GET /openapi.json", DOCUMENT)
    page, name = admin_page, unique("shop")
    page.goto("/connectors/-/new")
    page.get_by_label("Or fetch it").fill(f"{upstream.url}/openapi.json")
    button(page, "Read it").click()
    page.get_by_label("Filter operations").fill("DELETE")
    page.keyboard.press("Enter")
    page.get_by_label("Tick all that are shown").uncheck()
    page.locator("[name='f.name']").fill(name)
    page.get_by_label("Authentication", exact=True).select_option("")
    page.locator("[name='f.name']").press("Enter")
    expect(page.locator("#probed")).to_contain_text("Connected")
    assert list(definition(gateway, name)["operations"]) == ["getOrder", "listStock"]


def test_a_description_is_kept_exactly_and_shown_as_text(gateway, upstream, admin_page):
    said = "a | b; `c` <script>document.title = 'run'</script> <img src=x> {{ 7|add:7 }}"
    name = gateway.connector(orders(upstream.url))
    admin_page.goto(f"/connectors/{name}/operations/get_order")
    admin_page.locator("[name='f.description']").fill(said)
    button(admin_page, "Save").click()
    expect(admin_page.locator("tbody")).to_contain_text(said)
    assert definition(gateway, name)["operations"]["get_order"]["description"] == said
    admin_page.goto(f"/connectors/{name}/operations/get_order/try")
    expect(admin_page.locator("main")).to_contain_text(said)
    assert admin_page.locator("main img, main script").count() == 0


def test_editing_a_description_keeps_the_secret_and_a_new_address_does_not(gateway, shop, upstream, web):
    made, client = shop(settings=BEARER), web(gateway.admin)
    path, before = f"/connectors/{made.name}/settings", definition(gateway, made.name)
    assert submit(client, path, {"f.description": "Edited"}).status_code == 302
    assert definition(gateway, made.name) == {**before, "description": "Edited"}
    gateway.settle()
    made.get()
    assert upstream.requests("GET")[0].headers["Authorization"] == f"Bearer {TOKEN}"

    moved = submit(client, path, {"f.settings.url": f"{upstream.url}/other"})
    assert (moved.status_code, "enter its secrets again" in moved.text.lower()) == (422, True)


def test_two_admins_do_not_overwrite_each_other(gateway, upstream, web):
    name, client = gateway.connector(orders(upstream.url)), web(gateway.admin)
    path = f"/connectors/{name}/settings"
    opened = client.get(path).text
    submit(client, f"/connectors/{name}/operations/refund", {"f.risk": "high"})
    late = submit(client, path, {"f.description": "Typed late"}, page=opened)
    assert (late.status_code, "Typed late" in late.text) == (409, True)
    assert submit(client, path, page=late.text).status_code == 409
    assert definition(gateway, name)["operations"]["refund"]["risk"] == "high"


def test_no_page_shows_a_secret(gateway, upstream, web):
    upstream.on("GET", lambda seen: {"echo": [seen.headers["Authorization"], seen.headers["X-Note"]]})
    settings = {
        **BEARER,
        "headers": {"X-Note": {"secret": "header-31337"}},
        "params": {"api_key": "param-31337"},
    }
    name = gateway.connector(orders(upstream.url, settings=settings))
    database = gateway.connector(
        {
            "kind": "sql",
            "mode": "paused",
            "settings": {"url": "postgresql://shop:password-31337@127.0.0.1:1/shop"},
        }
    )
    callback = {"url": upstream.url, "secret": "c2lnbmluZy1zZWNyZXQtMzEzMzc="}
    agent, client = gateway.agent({"allow": f"{name}.*"}, callback=callback), web(gateway.admin)
    tabs = ("", "/operations", "/source", "/rollout", "/settings")
    paths = [f"/connectors/{one}{tab}" for one in (name, database) for tab in tabs]
    paths += [
        "/connectors",
        f"/connectors/{name}/operations/refund",
        "/agents",
        f"/agents/-/matrix?connector={name}",
    ]
    paths += [f"/agents/{agent.name}{tab}" for tab in ("", "/rules", "/settings", "/check", "/keys")]
    pages = [client.get(path).raise_for_status().text for path in paths]
    tried = submit(client, f"/connectors/{name}/operations/get_order/try", {"f.order_id": "1"})
    refused = submit(
        client,
        f"/connectors/{database}/settings",
        {"f.settings.url": "postgresql://a:typed-31337@127.0.0.1:1/x", "f.settings.max_rows": "many"},
    )
    assert "echo" in tried.text and refused.status_code == 422
    for text in [*pages, tried.text, refused.text, client.post(f"/connectors/{name}/probe").text]:
        assert not [secret for secret in ("-31337", callback["secret"], agent.token) if secret in text]


def test_trying_a_write_sends_nothing_unless_an_agent_may_and_it_is_asked_for(gateway, shop, upstream, web):
    made, client = (
        shop(rules=[{"allow": "@.*"}, {"hold": "@.refund", "when": "payload.amount > 100"}]),
        web(gateway.admin),
    )
    path, refund = f"/connectors/{made.name}/operations/refund/try", {"f.order_id": "42", "f.amount": "30"}
    as_agent = {**refund, "agent": made.agent.name}
    assert "Simulated" in submit(client, path, {**refund, "real": "on"}).text
    assert "Simulated" in submit(client, path, as_agent).text
    assert "Awaiting approval" in submit(client, path, {**as_agent, "real": "on", "f.amount": "300"}).text
    assert upstream.count("POST") == 0
    assert "Succeeded" in submit(client, path, {**as_agent, "real": "on"}).text
    assert upstream.count("POST") == 1


def test_risk_rollout_pause_and_breaker(gateway, shop, upstream, web):
    upstream.on("GET", lambda seen: {"total": len(seen.path)})
    made, client, successor = shop(), web(gateway.admin), gateway.connector(orders(f"{upstream.url}/v2"))
    base = f"/connectors/{made.name}"

    def after(path, changes):
        assert client.post(f"{base}/{path}", data=changes).status_code == 302
        gateway.settle()
        return made.refund()

    def edited(path, changes):
        return after(path, fields(client.get(f"{base}/{path}").text, changes))

    assert edited("rollout", {"f.mode": "dry_run", "f.shadow": successor})["status"] == "simulated"
    made.get()
    eventually(lambda: "result.total" in client.get(f"{base}/rollout").text)
    assert after("pause", {"paused": "yes"})["error"]["type"] == "paused"
    assert edited("rollout", {"f.mode": "live"})["error"]["type"] == "paused"
    assert after("pause", {"paused": "no"})["status"] == "succeeded"
    assert after("breaker", {"open": "yes"})["status"] == "failed"
    assert after("breaker", {"open": "no"})["status"] == "succeeded"
    assert edited("operations", {"treat.refund": "write high"})["status"] == "pending_approval"


def test_pick_operations_then_review_what_a_second_import_proposes(gateway, upstream, web):
    name, client = unique("shop"), web(gateway.admin)

    def sent(document):
        return {"document": ("shop.json", json.dumps(document))}

    read = client.post("/connectors/-/new", files=sent(DOCUMENT)).text
    answers = {"step": "import", "f.name": name, "f.settings.auth": "", "pick": ["getOrder", "listStock"]}
    assert (
        client.post("/connectors/-/new", files=sent(DOCUMENT), data=fields(read, answers)).status_code == 422
    )
    client.post(
        "/connectors/-/new",
        files=sent(DOCUMENT),
        data=fields(read, {**answers, "f.settings.url": upstream.url}),
    )
    assert list(definition(gateway, name)["operations"]) == ["getOrder", "listStock"]

    moved = json.loads(json.dumps(DOCUMENT).replace("/stock", "/inventory"))
    client.post(f"/connectors/{name}/source/import", files=sent(moved))
    page = client.get(f"/connectors/{name}/source").text
    assert "<ins>+ &quot;/inventory&quot;</ins>" in page and "dropOrder" in page
    client.post(
        f"/connectors/{name}/source/decide",
        data={"revision": fields(page)["revision"][0], "pick": "listStock"},
    )
    assert definition(gateway, name)["operations"]["listStock"]["binding"]["path"] == "/inventory"


def test_a_flow_is_built_from_rows(gateway, shop, upstream, web):
    made, client, name = shop(), web(gateway.admin), unique("desk")
    assert submit(client, "/connectors/-/new/flow", {"f.name": name}).status_code == 302
    step, value = "f.binding.steps.n.value", "f.binding.steps.n.value.payload.n"
    flow = {"f.name": "look", "f.effect": "read", "f.binding.steps": "n", "f.binding.steps.n.key": "order"}
    flow |= {
        f"{step}.call": made.read,
        f"{step}.payload": "n",
        f"{value}.key": "order_id",
        f"{value}.value": "0",
        f"{value}.value.0": "{id}",
    }
    flow |= {"f.input.more.fields": "n", "f.input.more.fields.n.name": "id"}
    assert submit(client, f"/connectors/{name}/new-operation", flow).status_code == 302
    agent = gateway.agent({"allow": f"{name}.*"}, {"allow": made.read})
    assert agent.call(f"{name}.look", {"id": "7"})["data"] == {"order": {"path": "/orders/7"}}


def test_a_database_offers_the_generic_operations_that_are_ticked(gateway, web, tmp_path):
    sqlite3.connect(tmp_path / "shop.db").executescript(
        "CREATE TABLE orders (id); INSERT INTO orders VALUES (7)"
    )
    name, client = unique("db"), web(gateway.admin)
    answers = {
        "f.name": name,
        "f.settings.url": f"sqlite:///{tmp_path}/shop.db",
        "f.builtins": ["sql.query", "sql.execute"],
    }
    assert submit(client, "/connectors/-/new/sql", answers).status_code == 302
    tried = submit(client, f"/connectors/{name}/operations/sql.query/try", {"f.sql": "SELECT id FROM orders"})
    assert "&quot;id&quot;: 7" in tried.text
    submit(client, f"/connectors/{name}/operations/sql.execute", {"f.approval.quorum": "2"})
    assert definition(gateway, name)["operations"] == {"sql.execute": {"approval": {"quorum": 2}}}
    assert submit(client, f"/connectors/{name}/settings", {"f.builtins": "sql.query"}).status_code == 302
    saved = definition(gateway, name)
    assert (saved["builtins"], saved.get("operations")) == (["sql.query"], None)


def test_an_mcp_servers_tools_are_listed_and_then_picked(gateway, upstream, web):
    serve_tools(upstream, "lookup", "wipe")[0]["annotations"] = {"readOnlyHint": True}
    name, client = unique("tools"), web(gateway.admin)
    submit(client, "/connectors/-/new/mcp", {"f.name": name, "f.settings.url": f"{upstream.url}/mcp"})
    listed = client.post(f"/connectors/{name}/source/import", follow_redirects=True).text
    assert fields(listed)["pick"] == ["lookup", "wipe"]
    assert "operations" not in definition(gateway, name)
    client.post(f"/connectors/{name}/source/decide", data=fields(listed, {"pick": "lookup"}))
    assert [(key, one["effect"]) for key, one in definition(gateway, name)["operations"].items()] == [
        ("lookup", "write")
    ]
    assert "calls it read-only" in client.get(f"/connectors/{name}/operations").text
    assert client.post(f"/connectors/{name}/delete").status_code == 302


def test_a_preset_brings_its_operations(gateway, upstream, web):
    name = unique("github")
    answers = {"f.name": name, "f.settings.url": upstream.url, "f.settings.auth.bearer.token": TOKEN}
    submit(
        web(gateway.admin),
        "/connectors/-/new/github-issues",
        {**answers, "f.settings.auth.bearer.token.source": "value"},
    )
    assert gateway.agent({"allow": f"{name}.*"}).call(f"{name}.list_repositories")["data"] == {
        "path": "/user/repos"
    }


def test_another_team_sees_and_changes_nothing(gateway, upstream, web):
    name, team = gateway.connector(orders(upstream.url)), unique("team")
    gateway.agent(team=team)
    stranger, auditor = web(gateway.person("admin", team=team)), web(gateway.auditor)
    for path in ("/connectors", "/agents/-/new", "/agents/-/matrix", "/agents/-/new-role"):
        assert name not in stranger.get(path).raise_for_status().text
    for tab in ("", "/operations", "/operations/refund", "/source", "/rollout"):
        assert stranger.get(f"/connectors/{name}{tab}").status_code == 404
        assert auditor.get(f"/connectors/{name}{tab}").status_code == 200
    assert "<strong>amount</strong>" in auditor.get(f"/connectors/{name}/operations/refund").text
    for tab in ("operations", "operations/refund", "rollout", "settings", "pause", "delete"):
        assert stranger.post(f"/connectors/{name}/{tab}").status_code == 404
        assert auditor.post(f"/connectors/{name}/{tab}").status_code == 403


def test_blank_boxes_show_what_is_inherited_and_a_certificate_has_room_for_its_lines(gateway, upstream, web):
    name, client = gateway.connector(orders(upstream.url, resilience={"timeout": 3.5})), web(gateway.admin)
    editor = client.get(f"/connectors/{name}/operations/refund").text
    assert re.search(r'name="f.resilience.timeout"[^>]* placeholder="3.5"', editor)
    for kind in ("queue", "redis"):
        assert '<textarea name="f.settings.ca_certificate"' in client.get(f"/connectors/-/new/{kind}").text
