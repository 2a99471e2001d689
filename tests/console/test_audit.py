import re
from uuid import uuid4

from playwright.sync_api import expect

from reach_admin.audit.waterfall import Span
from reach_admin.console.audit import drawing
from tests.support.browser import confirm
from tests.support.gateway import call_id
from tests.support.tenant import failed_verification

HOLD = [{"allow": "@.*"}, {"hold": "@.refund", "when": "payload.amount > 100"}]


def test_who_refunded_an_order_who_approved_it_under_which_rule_and_the_proof(gateway, shop, auditor_page):
    made, order, page = shop(rules=HOLD), uuid4().hex[:10], auditor_page
    made.get(order, session_id="complaint")
    held = made.refund(120, order, session_id="complaint", reason="商品破损")
    gateway.approver.approve(held, comment="Photo checked.").raise_for_status()
    made.agent.outcome(held)
    gateway.apply(agents={made.agent.name: {"rules": [{"allow": made.read}]}})

    page.goto("/audit")
    page.get_by_label("Words in the arguments").fill(f"{order} 破损")
    page.keyboard.press("Enter")
    expect(page.locator("#found tbody tr")).to_have_count(1)
    expect(page.locator("#found")).to_contain_text(f"decided by {gateway.approver.name}")
    assert order in page.url
    with page.expect_download() as exported:
        page.get_by_role("button", name="CSV").click()
    assert exported.value.path().read_text().count(call_id(held)) == 4

    page.get_by_role("link", name=made.write).click()
    expect(page.locator(".page-head")).to_contain_text(f"Called by {made.agent.name}")
    expect(page.locator(".page-head")).to_contain_text(f"Approved by {gateway.approver.name}")
    expect(page.locator(".waterfall .person")).to_contain_text("waiting for approval")
    page.get_by_text("All of its rules as they stood").click()
    expect(page.locator("#rules ol li").last).to_have_text(
        f"hold {made.write} when payload.amount > 100 Cited"
    )

    with page.expect_download() as saved:
        page.get_by_role("button", name="Evidence").click()
    bundle = saved.value.path()
    page.get_by_role("link", name="check it offline").click()
    key = page.locator("#public-key code").inner_text()
    gateway.run("audit", "verify-evidence", bundle, "--key", key)
    bundle.write_text(bundle.read_text().replace(gateway.approver.name, "someone-else"))
    assert gateway.run("audit", "verify-evidence", bundle, "--key", key, check=False).returncode != 0
    page.get_by_role("button", name="Verify now").click()
    expect(page.locator("#standing h2").first).to_contain_text("Verified")

    page.goto(f"/audit/calls/{call_id(held)}")
    page.get_by_role("link", name="Previous").click()
    expect(page.locator("h1")).to_contain_text(made.read)
    page.get_by_role("button", name="Replay this call").click()
    expect(page.locator("h1")).to_contain_text("Same")
    expect(page.get_by_text("compared and not kept")).to_be_visible()


def test_an_auditor_acknowledges_a_failed_verification(gateway, auditor_page, web):
    page, admin, problem = auditor_page, web(gateway.admin), f"Entry {uuid4().int} was removed."
    failed_verification(problem)
    assert "until an auditor" in admin.get("/audit/proof").text
    page.goto("/overview")
    page.get_by_role("link", name="See what was found").click()
    expect(page.get_by_role("listitem")).to_have_text(problem)
    page.get_by_label("What you found out").fill("A mistake in maintenance.")
    page.get_by_role("button", name="Acknowledge").click()
    confirm(page)
    page.get_by_role("link", name=gateway.auditor.name).click()
    page.get_by_role("link", name="Damage to the ledger acknowledged").first.click()
    expect(page.locator("main")).to_contain_text(re.compile(f"A mistake in maintenance.*{problem}"))
    assert "failed its last verification" not in admin.get("/overview").text
    assert gateway.admin.get("audit/verification").json()["unacknowledged"] is None


def test_what_agents_and_upstreams_write_stays_text(gateway, shop, upstream, web):
    markup = "<img src=x>"
    upstream.on("GET", {markup: markup})
    made, client = shop(read={"result": {"select": "values(@)"}}), web(gateway.admin)
    path = f"/audit/calls/{call_id(made.get(markup, session_id=markup, reason=markup))}"
    replayed = client.post(f"{path}/replay", data={"whole_trace": ""}).headers["location"]
    for url in (f"/audit?q={markup}", path, f"{path}/session", replayed):
        text = client.get(url).raise_for_status().text
        assert markup not in text and "&lt;img src=x&gt;" in text, url
    assert "Given to the agent" in client.get(path).text


def test_refused_calls_have_pages_too(gateway, shop, web):
    made, client = shop(rules=[{"allow": "@.refund"}]), web(gateway.auditor)
    for call in (made.get(), made.agent.call("no.such"), made.refund("many")):
        assert call["error"]["type"] in client.get(f"/audit/calls/{call_id(call)}").raise_for_status().text


def test_a_bad_filter_keeps_the_form(gateway, web):
    for path in ("/audit", "/audit/history"):
        response = web(gateway.auditor).get(path, params={"since": "last week"})
        assert (response.status_code, 'value="last week"' in response.text) == (422, True)


def test_a_change_is_shown_before_and_after(gateway, shop, web):
    made, client = shop(rules=HOLD), web(gateway.auditor)
    rules = [{"allow": f"{made.name}.*"}, {"hold": made.write, "when": "payload.amount > 500"}]
    gateway.apply(agents={made.agent.name: {"rules": rules}})
    listed = client.get("/audit/history", params={"subject": made.agent.name}).text
    changed, created = (client.get(url).text for url in re.findall(r"/audit/history/\d+", listed))
    assert re.search(r'class="removed">\s*when: payload.amount &gt; 100', changed)
    assert re.search(r'class="added">\s*when: payload.amount &gt; 500', changed)
    assert 'class="removed"' not in created and gateway.admin.name in created
    assert made.write in client.get(f"/audit/unused/{made.agent.name}").text


def test_another_team_sees_none_of_it(gateway, shop, web):
    made, elsewhere = shop(), shop()
    path, client = (
        f"/audit/calls/{call_id(made.refund())}",
        web(gateway.person("admin", connector=elsewhere.name)),
    )
    entry = gateway.auditor.get("audit/history", subject=made.name).json()["results"][0]["id"]
    for url in (path, f"{path}/session", f"/audit/history/{entry}", f"/audit/unused/{made.agent.name}"):
        assert client.get(url).status_code == 404, url
    assert [client.post(f"{path}/{verb}").status_code for verb in ("replay", "rerun")] == [404, 404]
    for response in (client.get("/audit"), client.post("/audit/export", data={"format": "jsonl"})):
        assert made.name not in response.raise_for_status().text


def test_erasing_is_rehearsed_and_needs_an_admin_of_the_installation(gateway, shop, web):
    made, order, client = shop(), uuid4().hex, web(gateway.admin)
    path = f"/audit/calls/{call_id(made.get(order))}"
    form = {"kind": "resource", "value": f"order:{order}", "reason": "The customer asked."}
    for person in (gateway.auditor, gateway.person("admin", team="default")):
        assert web(person).post("/audit/erase", data={**form, "confirmed": "1"}).status_code == 403
    assert client.post("/audit/erase", data={**form, "kind": "call_id"}).status_code == 422
    assert "1 bodies of 1 calls" in client.post("/audit/erase", data=form).text
    assert order in client.get(path).text
    assert client.post("/audit/erase", data={**form, "confirmed": "1"}).status_code == 302
    erased = client.get(path).text
    assert order not in erased and "have been erased" in erased
    entry = re.search(r"/audit/history/\d+", client.get("/audit/events", params={"event": "bodies."}).text)[0]
    assert "The customer asked." in client.get(entry).text
    assert "\n\n— " in client.get("/audit/proof/checkpoint").text


def test_a_long_wait_leaves_room_for_the_work():
    hour = 3_600_000
    spans = [
        Span("stage", "decide", 0, 10),
        Span("person", "wait", 10, hour),
        Span("upstream", "run", hour + 10, 90),
    ]
    assert [round(float(bar.width)) for bar in drawing.bars(spans)] == [9, 13, 78]
