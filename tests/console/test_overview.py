"""The dashboards, the frame around every page, and the search box."""

import re
from datetime import timedelta
from html import unescape

import pytest
from django.db import OperationalError, connection, transaction
from django.test import Client
from django.utils import timezone
from playwright.sync_api import expect

from reach_admin.audit.proof.sealing import seal
from reach_admin.console.overview.health import with_history
from reach_admin.gateway.monitoring.models import HealthChange
from tests.support.browser import session_cookies
from tests.support.gateway import call_id, unique
from tests.support.orders import ORDER, orders
from tests.support.servers import eventually


def words(reply):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", reply.text)).split())


@pytest.mark.parametrize(
    ("role", "place", "places"),
    [
        ("admin", "/overview", 6),
        ("auditor", "/audit", 6),
        ("approver", "/approvals", 2),
        (None, "/approvals", 2),
    ],
)
def test_each_role_lands_on_its_place_and_sees_only_its_own(gateway, web, role, place, places):
    reply = web(gateway.person(*filter(None, [role]))).get("/", follow_redirects=True)
    assert reply.url.path == place
    assert reply.text.partition('class="places"')[2].partition("</nav>")[0].count("<a ") == places


def test_figures_are_live_and_lead_to_their_calls(gateway, shop, upstream, page_for):
    upstream.on("GET /orders/bad", 404)
    made = shop(rules=[{"allow": "@.get_order"}])
    failed = made.get("bad")
    made.get(), made.get(), made.refund()
    seal()
    page = page_for(gateway.person("auditor", connector=made.name))
    page.goto("/overview?range=1h")
    expect(page.locator("#totals")).to_contain_text(re.compile(r"Calls4.*Error rate25%.*Refused1", re.S))
    expect(page.locator("#charts canvas")).to_have_count(3)

    for _ in range(20):
        made.get("again")
    seal()
    page.evaluate("htmx.ajax('GET', location.href, {source: '#figures'})")
    expect(page.locator("#findings")).to_contain_text(f"made one call to {made.read} 20 times")
    expect(page.locator("#totals")).to_contain_text("Calls24")
    expect(page.locator("#charts canvas")).to_have_count(3)

    page.locator("#calls-chart .u-over").click()
    expect(page).to_have_url(re.compile(r"/audit\?since=.*&until="))
    page.go_back()
    page.get_by_role("link", name="The upstream refused it").click()
    expect(page.locator("main tbody tr")).to_have_count(1)
    expect(page.locator(f"main a[href*='{call_id(failed)}']").first).to_be_visible()


@pytest.mark.parametrize("span", ["1h", "24h", "7d", "30d"])
def test_tables_by_connector_agent_and_tool(tenant, web, span):
    client, name = web(tenant.person), tenant.name
    assert re.search(rf"{name} [A-Za-z ]+ 3 33.3%", words(client.get(f"/overview/connectors?range={span}")))
    assert re.search(rf"{name} 3 1 0 [1-9]", words(client.get(f"/overview/agents?range={span}")))
    by_tool = words(client.get(f"/overview/tools?range={span}&sort=used"))
    assert re.search(rf"{name}.get_order 1 0 0 .* {name}.refund 2 1 0", by_tool)


def test_bad_addresses_say_what_is_wrong(gateway, web):
    client = web(gateway.admin)
    for query, cause in (
        ("range=x", "range must be"),
        ("sort=x", "sorted by"),
        ("from=-1", "number of rows"),
    ):
        reply = client.get(f"/overview/tools?{query}")
        assert (reply.status_code, cause in reply.text) == (400, True)


def test_a_short_outage_shows_in_the_history(gateway, upstream):
    name, now = gateway.connector(orders(upstream.url)), timezone.now()
    for minutes, state in ((500, "healthy"), (51, "down"), (50.5, "healthy")):
        HealthChange.objects.create(connector_id=name, at=now - timedelta(minutes=minutes), state=state)
    [row] = with_history([{"connection": name}], now - timedelta(minutes=100))
    assert [(one["tone"], one["width"]) for one in row["stretches"]] == [
        ("good", 48),
        ("bad", 2),
        ("good", 50),
    ]


def test_the_checklist_follows_the_first_steps(gateway, upstream, web):
    team = unique("team")
    client = web(gateway.person("admin", team=team))
    assert "Add a connector" in words(client.get("/overview"))
    name = gateway.connector(orders(upstream.url, team=team))
    assert "Done: Connect a system" in words(client.get("/overview"))
    agent = gateway.agent({"allow": f"{name}.*"}, team=team)
    gateway.person("approver", team=team)
    assert words(client.get("/overview")).count("Done:") == 3
    agent.call(f"{name}.get_order", ORDER)
    eventually(lambda: "first call" not in words(client.get("/overview")))


def test_ids_lead_straight_to_what_they_name(tenant, web):
    client, held, read = web(tenant.person), call_id(tenant.held), call_id(tenant.read)
    trace = tenant.parts["trace_id"]
    for sought, end in (
        (held, f"/approvals/{held}"),
        (f" {read.upper()} ", f"/{read}"),
        (trace, f"/audit?trace_id={trace}"),
        (tenant.words, f"/audit?session_id={tenant.words}"),
        (tenant.parts["prefix"], f"/agents/{tenant.name}"),
    ):
        assert client.get("/find", params={"q": sought}).headers["Location"].endswith(end)


def test_a_session_id_does_not_hide_what_else_goes_by_it(gateway, shop, web):
    made, order, client = shop(), unique("order").replace("-", ""), web(gateway.admin)
    made.refund(order_id=order)
    for taken, hidden in ((order, made.write), (made.name, f"Connectors {made.name}")):
        made.get(session_id=taken)
        found = words(client.get("/find", params={"q": taken}))
        assert (hidden in found, f"Sessions {taken}" in found) == (True, True)


def test_names_and_words_are_found(gateway, tenant, web):
    client, name = web(tenant.person), tenant.name
    assert re.search(f"Connectors {name} .* Agents {name} ", words(client.get("/find", params={"q": name})))
    assert f"Operations {name}.get_order" in words(client.get("/find?q=get_ord"))
    assert f"Calls {name}." in words(client.get("/find?q=浦东"))
    found = words(web(gateway.person("approver", team=name)).get("/find?q=浦东"))
    assert "Refund 120 on order" in found and "Calls" not in found
    assert "<b>" not in client.get("/find", params={"q": "<b>%_\\"}).text


def test_descriptions_stay_text(gateway, upstream, admin_page):
    text = "a|b;`c` <script>document.title = 'run'</script>"
    admin_page.goto(f"/find?q={gateway.connector(orders(upstream.url, description=text))}")
    expect(admin_page.get_by_text(text)).to_be_visible()


@pytest.fixture
def in_process(gateway):
    def signed_in(person):
        client = Client()
        client.cookies.load(session_cookies(person))
        return client

    return signed_in


def test_banners_say_when_nothing_can_run(gateway, in_process):
    client = in_process(gateway.approver)
    assert "notice" not in client.get("/status").text
    # Never committed, so that the shared installation goes on.
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("DELETE FROM reach_process; UPDATE registry_installation SET writes_paused = true")
        shown = client.get("/status").text
        transaction.set_rollback(True)
    assert "No worker is running" in shown and "All writes are paused" in shown


def test_a_lost_database_gives_a_clean_page(gateway, in_process):
    def refuse(*_):
        raise OperationalError("the connection is lost")

    client = in_process(gateway.admin)
    with connection.execute_wrapper(refuse):
        page, poll = client.get("/overview"), client.get("/status", headers={"HX-Request": "true"})
    assert (page.status_code, poll.status_code) == (503, 503)
    assert "The database is not answering" in page.text and "connection is lost" not in page.text
