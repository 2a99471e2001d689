"""The approver's whole job, in a browser where the script matters and over HTTP where it does not."""

import sqlite3
from html import escape

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, confirm, overflows
from tests.support.gateway import call_id, unique
from tests.support.servers import eventually

HELD = {"risk": "high"}
PREVIEWED = {**HELD, "preview": {"operation": "get_order", "payload": {"order_id": "{order_id}"}}}


def url(call):
    return f"/approvals/{call_id(call)}"


def approver_of(gateway, made):
    return gateway.person("approver", connector=made.name)


def version_on(client, call):
    return client.get(url(call)).text.partition('name="version" value="')[2].partition('"')[0]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_reads_approves_rejects_and_edits_on_a_phone(gateway, shop, upstream, page_for):
    upstream.on("GET", {"status": "delivered", "items": [{"name": "Kettle", "price": 120}]})
    made = shop(write=PREVIEWED)
    made.get(session_id="ticket")
    first = made.refund(120, session_id="ticket", reason="It arrived broken.")
    second, third = made.refund(130, order_id="华东大区旗舰店" * 12), made.refund(140)
    page = page_for(approver_of(gateway, made), viewport=PHONE)

    page.goto("/")
    expect(page.locator("#waiting-count")).to_have_text("3")
    assert not overflows(page)
    page.get_by_role("link", name="Refund 120 on order 42").click()
    expect(page.locator("figure")).to_contain_text("It arrived broken. The agent’s own words.")
    expect(page.locator("#preview").get_by_role("cell", name="Kettle")).to_be_visible()
    expect(page.locator(".context")).to_contain_text(made.read)
    expect(page.locator(".context")).to_contain_text("is high-risk")
    expect(button(page, "Approve")).to_be_in_viewport()
    button(page, "Approve").click()
    assert made.agent.outcome(first)["status"] == "succeeded"
    expect(page.locator("#standing")).to_contain_text("Succeeded")

    page.get_by_role("link", name="Next call").click()
    page.get_by_label("Comment").fill("Ask for a photo first.")
    assert not overflows(page)
    button(page, "Reject").click()
    assert made.agent.outcome(second)["error"]["details"]["comment"] == "Ask for a photo first."

    page.get_by_role("link", name="Next call").click()
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("amount").fill("half")
    button(page, "Approve this version").click()
    expect(page.get_by_text("This should be a number")).to_be_visible()
    page.get_by_label("amount").fill("70")
    page.get_by_label("note").fill("Half only")
    button(page, "Approve this version").click()
    expect(page.locator(".differences")).to_contain_text("amount 140 70")
    assert made.agent.outcome(third)["meta"]["edited"]
    sent = [seen.json for seen in upstream.requests("POST")]
    assert sent == [{"amount": 120}, {"amount": 70, "note": "Half only"}]


def test_the_live_inbox_keeps_ticks_focus_and_text_and_works_by_keyboard(gateway, shop, upstream, page_for):
    made = shop(write=HELD)
    gone, edited, kept, spared = (made.refund(amount) for amount in (1, 2, 3, 4))
    page = page_for(approver_of(gateway, made))
    page.goto("/approvals")
    for key in "jjxjxc":
        page.keyboard.press(key)
    page.keyboard.type("just a rule")
    expect(page.locator(".decide")).to_contain_text("2 ticked")

    made.agent.post(f"/api/calls/{call_id(gone)}/cancel")
    gateway.sql("UPDATE reach_job SET digest = 'another' WHERE id = %s", call_id(edited))
    made.refund(5)
    expect(page.get_by_role("link", name="Refund 5 on")).to_be_visible()
    expect(page.get_by_label("Comment")).to_be_focused()
    expect(page.get_by_label("Comment")).to_have_value("just a rule")
    expect(page.locator(".decide")).to_contain_text("1 ticked")
    expect(page.get_by_label("Tick: Refund 3 on")).to_be_checked()

    for key in ("Escape", "a", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#toasts")).to_contain_text("Approved 1 call.")
    assert made.agent.outcome(kept)["status"] == "succeeded"
    assert made.agent.state(spared)["status"] == "pending_approval"

    page.get_by_label("Tick all").check()
    button(page, "Reject").click()
    confirm(page)
    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    assert [seen.json for seen in upstream.requests("POST")] == [{"amount": 3}]


def test_a_quorum_and_a_call_that_changes_while_it_is_read(gateway, shop, upstream, page_for):
    upstream.on("GET", {"status": "delivered"})
    made = shop(write={**PREVIEWED, "approval": {"quorum": 2}})
    held, page = made.refund(), page_for(approver_of(gateway, made))
    page.goto(url(held))
    page.keyboard.press("a")
    expect(button(page, "Approve")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#standing")).to_contain_text("1 of 2")
    expect(page.locator("#waiting-count")).to_have_text("")

    upstream.on("GET", {"status": "refunded"})
    gateway.approver.approve(held, comment="Checked with the warehouse.")
    page.get_by_role("link", name="Read it again").click()
    expect(page.locator(".differences")).to_contain_text("preview.status delivered refunded")
    expect(page.locator("#standing")).to_contain_text("Checked with the warehouse.")
    expect(page.locator("#standing")).to_contain_text("0 of 2")
    assert upstream.count("POST") == 0


def test_someone_with_no_role_confirms_a_call_that_is_made_for_them(gateway, shop, page_for):
    person = gateway.person()
    made = shop(write={**HELD, "approval": {"self": True}}, agent={"on_behalf_of": ["*"]})
    held, _ = made.refund(on_behalf_of=person.name), made.refund(1, on_behalf_of="someone-else")
    page = page_for(person, viewport=PHONE)
    page.goto("/")
    expect(page.locator("#waiting-count")).to_have_text("1")
    page.get_by_role("link", name="Refund 30").click()
    button(page, "Approve").click()
    assert made.agent.outcome(held)["status"] == "succeeded"


def test_settles_unknown_writes(gateway, shop, upstream, page_for):
    upstream.on("POST", 502)
    made = shop()
    applied, lost, resent = (made.refund(order_id=order) for order in "123")
    upstream.on("POST", {})
    page = page_for(gateway.person("admin", connector=made.name))
    for order, choice in enumerate(("It was applied", "It was not applied", "Send again"), 1):
        page.goto("/approvals/attention")
        page.get_by_role("row").filter(has_text=f"order_id: {order}").locator(".name").click()
        expect(page.locator(".request")).to_contain_text(f"order_id{order}")
        button(page, choice).click()
        confirm(page)
        expect(page.locator(".history")).to_be_visible()
    statuses = [made.agent.outcome(call)["status"] for call in (applied, lost, resent)]
    assert (statuses, upstream.count("POST")) == (["succeeded", "failed", "succeeded"], 4)


def test_a_page_left_open_cannot_resend_a_write_again(gateway, shop, upstream, web):
    upstream.on("POST", 502)
    made, client = shop(), web(gateway.approver)
    call = made.refund()
    form = {"decision": "retry", "version": version_on(client, call)}
    assert client.post(url(call), data=form).status_code == 302
    eventually(lambda: upstream.count("POST") == 2 and made.agent.state(call)["status"] == "unknown")
    assert client.post(url(call), data=form).status_code == 409
    assert made.agent.state(call)["status"] == "unknown"


def test_retries_and_discards_dead_letters_together(gateway, shop, upstream, page_for):
    upstream.on("GET", 500)
    made = shop(route="queue", resilience={"retries": 0, "breaker_failures": 1000})
    calls = [made.get(order, wait=30) for order in "12"]
    assert [call["status"] for call in calls] == ["dead", "dead"]
    upstream.on("GET", {})
    page = page_for(approver_of(gateway, made))
    page.goto("/approvals/attention")
    for choice, told in (("Retry", "Requeued 1 call."), ("Discard", "Discarded 1 call.")):
        page.locator("[name=calls]").first.check()
        button(page, choice).click()
        confirm(page)
        expect(page.locator("#toasts")).to_contain_text(told)
    assert [made.agent.outcome(call)["status"] for call in calls] == ["succeeded", "cancelled"]


@pytest.mark.parametrize(
    ("switch", "field", "cause"),
    [
        ("connectors/{name}/pause", "paused", "an admin to resume the connector {name}"),
        ("connectors/{name}/breaker", "open", "an admin to reset the breaker of {name}"),
        ("agents/{agent}/pause", "paused", "an admin to resume the agent {agent}"),
        ("writes/pause", "paused", "an admin to resume all writes"),
    ],
)
def test_people_and_the_agent_hear_what_a_call_waits_for(gateway, shop, web, restored, switch, field, cause):
    made, client = shop(write=HELD), web(gateway.approver)
    switch, cause = (text.format(name=made.name, agent=made.agent.name) for text in (switch, cause))
    held = made.refund()
    gateway.switch(switch, **{field: True})
    assert gateway.approver.approve(held).json()["waiting_for"] == cause
    assert cause[1:] in client.get("/approvals/queued", params={"connection": made.name}).text
    assert cause in made.agent.state(held)["message"]
    assert cause in made.agent.outcome(held, wait=0.05)["message"]


def test_a_write_that_was_never_held_has_its_summary(gateway, shop, upstream, web):
    upstream.on("POST", 502)
    made = shop(write={"summary": "Refund {amount} for {note}", "sensitive": ["note"]})
    lost = made.agent.call(made.write, {"order_id": "42", "amount": 5, "note": "private-words"})
    for role, exact in (("approver", True), ("auditor", False)):
        person = gateway.person(role, connector=made.name)
        [listed], details = (
            person.get("attention").json()["results"],
            person.get(f"attention/{call_id(lost)}"),
        )
        assert details.json()["payload"]["amount"] == 5
        for text in (listed["summary"], details.text, web(person).get("/approvals/attention").text):
            assert ("Refund 5 for" in text, "private-words" in text) == (True, exact)


def test_a_member_of_the_deciding_team_cannot_approve_their_own_call(gateway, shop, web):
    team = unique("finance")
    asker, colleague = gateway.person("approver", team=team), gateway.person("approver", team=team)
    made = shop(write={**HELD, "approval": {"team": team}}, agent={"on_behalf_of": ["*"]})
    held, client = made.refund(on_behalf_of=asker.name.upper()), web(asker)
    assert "someone else must approve" in client.get(url(held)).text
    form = {"decision": "approve", "version": colleague.review(held)["digest"]}
    edited = {"order_id": "42", "amount": 1}
    refused = client.post(url(held), data=form), asker.approve(held), asker.approve(held, payload=edited)
    assert [reply.status_code for reply in refused] == [403] * 3
    colleague.approve(held).raise_for_status()
    assert made.agent.outcome(held)["status"] == "succeeded"


def test_a_stale_decision_changes_nothing_and_keeps_the_comment(gateway, shop, web):
    made, client = shop(write=HELD), web(gateway.approver)
    held, other = made.refund(1), made.refund(2)
    reply = client.post(url(held), data={"decision": "approve", "version": "old", "comment": "My reasons"})
    assert reply.status_code == 409
    assert "has changed since you read it" in reply.text and "My reasons" in reply.text

    calls = [f"{call_id(held)}:old", f"{call_id(other)}:{version_on(client, other)}"]
    told = client.post("/approvals", data={"decision": "approve", "calls": calls}, follow_redirects=True).text
    assert "Approved 1 call." in told and "1 call left undecided" in told
    assert made.agent.state(held)["status"] == "pending_approval"
    for form in ({}, {"decision": "approve"}, {"decision": "approve", "calls": "x"}, {"comment": "\0"}):
        assert client.post("/approvals", data=form).status_code == 400


def test_only_those_who_decide_see_exact_values_or_may_decide(gateway, shop, web):
    made = shop(write={**HELD, "sensitive": ["note"]})
    held = made.agent.call(made.write, {"order_id": "42", "amount": 5, "note": "private-words"})
    approver, auditor = web(gateway.approver), web(gateway.auditor)
    for address in (url(held), f"/approvals?connection={made.name}"):
        assert "private-words" in approver.get(address).text
        seen = auditor.get(address).text
        assert "Refund 5" in seen and "private-words" not in seen
    form = {"decision": "approve", "version": version_on(approver, held)}
    assert auditor.post(url(held), data=form).status_code == 403
    assert auditor.get(f"{url(held)}/edit").status_code == 403


def test_text_stays_text_and_nothing_is_invisible(gateway, shop, upstream, web):
    text = "a|b;`c` <script>alert(1)</script> \u202egnp\u200b"
    upstream.on("GET", {text: [{text: text}]})
    note = {"type": "string", "description": text}
    schema = {"type": "object", "properties": {"order_id": {"type": "string"}, "note": note}}
    schema["required"] = ["order_id", "note"]
    made = shop(write={**PREVIEWED, "input": schema, "summary": "Note {note}"}, agent={"on_behalf_of": ["*"]})
    held = made.agent.call(
        made.write, {"order_id": "42", "note": text}, reason=text, session_id=text, on_behalf_of=text
    )
    client = web(approver_of(gateway, made))
    for address in ("/approvals", url(held), f"{url(held)}/edit", f"{url(held)}/edit?json"):
        html = client.get(address).text
        assert escape(text[:-5]) in html and "⟦U+202E⟧" in html
        assert not any(part in html for part in ("<script>alert", "\u202e", "\u200b"))


@pytest.fixture
def stores(gateway, tmp_path):
    with sqlite3.connect(tmp_path / "shop.db") as database:
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, city TEXT, status TEXT)")
        database.executemany("INSERT INTO orders VALUES (?, '上海', 'paid')", zip(range(60)))
    (tmp_path / "files").mkdir()
    (tmp_path / "files/policy.md").write_text("Within 14 days.\n-- Support\n")
    sql, files = unique("db"), unique("files")
    gateway.apply(
        connectors={
            sql: {
                "kind": "sql",
                "settings": {"url": f"sqlite:///{tmp_path}/shop.db"},
                "builtins": ["sql.execute"],
            },
            files: {
                "kind": "file",
                "settings": {"root": str(tmp_path / "files")},
                "builtins": ["file.write"],
            },
        }
    )
    return gateway.agent({"allow": f"{sql}.*"}, {"allow": f"{files}.*"}), sql, files


def test_previews_are_tables_and_diffs(stores, approver_page):
    (agent, sql, files), preview = stores, approver_page.locator("#preview")
    approver_page.goto(
        url(agent.call(f"{sql}.sql.execute", {"sql": "UPDATE orders SET status = 'void' WHERE id >= 0"}))
    )
    expect(preview).to_contain_text("It changes 60 rows of orders")
    expect(preview.get_by_role("row").nth(1)).to_have_text("0paid → void上海")
    expect(preview).to_contain_text("10 more rows are affected and not shown.")

    approver_page.goto(url(agent.call(f"{sql}.sql.execute", {"sql": "DELETE FROM orders WHERE id = 7"})))
    expect(preview).to_contain_text("It deletes 1 row of orders")

    approver_page.goto(
        url(agent.call(f"{files}.file.write", {"path": "policy.md", "content": "Within 30 days.\n"}))
    )
    expect(preview.locator("del")).to_have_text(["-Within 14 days.", "--- Support"])
    expect(preview.locator("ins")).to_have_text(["+Within 30 days."])
