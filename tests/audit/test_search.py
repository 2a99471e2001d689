import csv
import io
import json
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reach_admin.audit import search, terms
from reach_admin.audit.filters import Filters
from reach_admin.people.actor import Actor
from reach_admin.people.models import User
from tests.support.gateway import call_id, unique
from tests.support.orders import Shop
from tests.support.upstream import Upstream

PREVIEW = {"operation": "get_order", "payload": {"order_id": "{order_id}"}}


class Story:
    """A team's agent reads an order, is denied another, meets a failure, and has a refund approved."""

    def __init__(self, gateway, upstream):
        self.team, self.order, self.session = unique("team"), uuid4().hex[:12], unique("session")
        self.reference = str(uuid4())
        upstream.on("GET", {"total": 149.5, "customer": {"phone": "13800138000"}})
        upstream.on("GET /orders/missing", 404)
        self.shop = shop = Shop(
            gateway,
            upstream,
            team=self.team,
            agent={"team": self.team, "on_behalf_of": ["*"]},
            rules=[
                {"allow": "@.*"},
                {"deny": "@.*", "resources": ["order:secret"]},
                {"hold": "@.refund", "when": "payload.amount > 100"},
            ],
            read={"sensitive": ["customer.phone"]},
            write={"preview": PREVIEW},
        )
        self.read = call_id(shop.get(self.order, session_id=self.session))
        self.denied = call_id(shop.get("secret", session_id=f"=1+1 {self.session}"))
        self.failed = call_id(shop.get("missing", on_behalf_of=f"customer-{self.order}"))
        self.midway = datetime.now(UTC)
        refund = {"order_id": self.order, "amount": 120, "note": f"商品破损，申请退款 ÉCRAN {self.reference}"}
        held = shop.agent.call(shop.write, refund, session_id=self.session, reason="It arrived broken.")
        self.refund, self.trace_id = call_id(held), held["meta"]["trace_id"]
        self.approver = gateway.person("approver")
        self.approver.approve(held, comment="Photo checked.").raise_for_status()
        assert shop.agent.outcome(held)["status"] == "succeeded"
        self.all = [self.refund, self.failed, self.denied, self.read]
        self.auditor = gateway.person("auditor", team=self.team)


@pytest.fixture(scope="module")
def story(gateway):
    with Upstream() as upstream:
        yield Story(gateway, upstream)


def found(person, **filters):
    return [one["call_id"] for one in person.get("calls", **filters).raise_for_status().json()["results"]]


def searches(story):
    shop = story.shop
    return [
        ({}, story.all),
        ({"agent": shop.agent.name}, story.all),
        ({"team": story.team}, story.all),
        ({"team": "another"}, []),
        ({"connection": shop.name, "operation": "refund"}, [story.refund]),
        ({"status": "denied"}, [story.denied]),
        ({"status": "denied,failed"}, [story.failed, story.denied]),
        ({"status": "pending_approval"}, []),
        ({"error": "upstream_rejected"}, [story.failed]),
        ({"resource": f"order:{story.order}"}, [story.refund, story.read]),
        ({"trace_id": story.trace_id}, [story.refund]),
        ({"session_id": story.session}, [story.refund, story.read]),
        ({"approver": story.approver.name}, [story.refund]),
        ({"on_behalf_of": f"customer-{story.order}"}, [story.failed]),
        ({"since": story.midway.isoformat()}, [story.refund]),
        ({"until": story.midway.isoformat(), "since": "1h"}, story.all[1:]),
        ({"q": story.order.upper()}, [story.refund, story.read]),
        ({"q": "退款"}, [story.refund]),
        ({"q": "破 écran １２０"}, [story.refund]),
        ({"q": "款退"}, []),
        ({"q": "broken", "status": "failed"}, []),
        ({"q": story.reference}, [story.refund]),
        ({"q": story.read}, [story.read]),
        ({"q": "'; --"}, []),
    ]


def test_each_filter(story):
    for filters, expected in searches(story):
        assert found(story.auditor, **filters) == expected, filters


@pytest.mark.parametrize("bounds", [(1, 0, 1000, 1000), (1, 0, 1, 1000), (1, 0, 1, 0)])
def test_every_plan_gives_the_same_pages(story, monkeypatch, bounds):
    for name, bound in zip(("FIRST_STEP", "WORTH_READING", "FEW", "MOST_READ"), bounds, strict=True):
        monkeypatch.setattr(search, name, bound)
    monkeypatch.setattr(search, "CALLS_A_BLOCK", 1)
    actor = Actor.of(User.objects.get(username=story.auditor.name))
    for filters, expected in searches(story):
        pages = search.each(actor, Filters.parse(filters), batch=2)
        assert [str(call.id) for page in pages for call in page] == expected, filters


def test_paging_neither_skips_nor_repeats_while_calls_arrive(gateway, shop):
    made = shop()
    calls = [call_id(made.get()) for _ in range(5)]
    page, seen = gateway.auditor.get("calls", agent=made.agent.name, limit=2).json(), []
    while True:
        seen += [one["call_id"] for one in page["results"]]
        if not page["next"]:
            break
        made.get()
        page = gateway.auditor.get(page["next"].partition("/api/admin/")[2]).json()
    assert seen == calls[::-1]


def test_the_gateways_own_reads_are_hidden_unless_asked_for(story):
    everything = story.auditor.get("calls", trace_id=story.trace_id, internal="true").json()["results"]
    assert [one["purpose"] for one in everything] == ["preview", "preview", None]
    assert len(found(story.auditor, purpose="preview")) == 2


def test_only_readers_of_the_team_or_connector_see_its_calls(gateway, story):
    assert found(gateway.person("auditor", connector=story.shop.name)) == story.all
    outsider = gateway.person("auditor", team="default")
    for filters in (
        {"q": story.order},
        {"q": story.read},
        {"team": story.team},
        {"trace_id": story.trace_id},
    ):
        assert found(outsider, **filters) == []
    assert outsider.get(f"calls/{story.refund}").status_code == 404
    assert story.team not in outsider.get("audit/export").text
    assert outsider.get("audit/history", subject=story.shop.name).json()["results"] == []
    for path in ("calls", f"calls/{story.refund}", "audit/export", "audit/history"):
        assert story.approver.get(path).status_code == 403


def test_a_redacted_value_cannot_be_searched_for(gateway, shop):
    made, card = shop(write={"sensitive": ["note"]}), uuid4().hex
    made.agent.call(made.write, {"order_id": "1", "amount": 1, "note": card})
    assert len(found(gateway.auditor, agent=made.agent.name)) == 1
    assert found(gateway.auditor, q=card) == []


@pytest.mark.parametrize(
    "name, value",
    [("since", "yesterday"), ("until", "9999-12-31"), ("status", "fine"), ("trace_id", "x"), ("after", "x")],
)
def test_a_bad_filter_is_named(gateway, name, value):
    response = gateway.auditor.get("calls", **{name: value})
    assert response.status_code == 422
    assert response.json()["error"]["problems"][0]["place"] == [name]


def test_times_as_people_write_them():
    noon = datetime(2027, 1, 2, 12, tzinfo=UTC)
    for text in ("2027-01-02T12:00", "2027-01-02T20:00:00+08:00", "2027-01-02T20:00:00 08:00", "1798891200"):
        assert Filters.parse({"since": text}).since == noon


@settings(derandomize=True, max_examples=200)
@given(st.text("退款订单破损", min_size=1), st.text(), st.text())
def test_chinese_is_found_inside_any_text(phrase, before, after):
    assert set(terms.sought(phrase)) <= set(terms.words([f"{before}{phrase}{after}"]))


def test_a_trace_says_who_approved_under_which_rule(gateway, story):
    name = story.shop.agent.name
    gateway.apply(agents={name: {"team": story.team, "rules": [{"allow": story.shop.read}]}})
    trace = story.auditor.get(f"calls/{story.refund}").json()
    assert (trace["agent"], trace["verdict"], trace["request"]["payload"]["amount"]) == (name, "hold", 120)
    assert f"agent {name} #3: hold {story.shop.write} when payload.amount > 100" in trace["rules"]
    assert [(one["by"], one["comment"]) for one in trace["decisions"]] == [
        (story.approver.name, "Photo checked.")
    ]
    assert [len(one["rules"]) for one in trace["rules_then"]] == [3]
    assert trace["previous_in_session"] == story.read
    kinds = [span["kind"] for span in trace["spans"] if span["kind"] != "stage"]
    assert kinds == ["call", "person", "queue", "call", "upstream"]
    assert story.auditor.get(f"calls/{story.read}").json()["outcome"]["result"]["customer"] == {
        "phone": "[redacted]"
    }
    of_the_connector = gateway.person("auditor", connector=story.shop.name)
    assert of_the_connector.get(f"calls/{story.refund}").json()["rules_then"] == []

    change = story.auditor.get("audit/history", subject=name).json()["results"][0]
    rules = next(one for one in change["body"]["changes"] if one["place"] == "rules")
    assert (change["actor"], len(rules["before"]), len(rules["after"])) == (gateway.admin.name, 3, 1)


def test_a_trace_shows_each_attempt_and_a_roles_rules_as_they_stood(gateway, shop, upstream):
    made, role, replies = shop(), unique("role"), iter([503, 503, {"id": 42}])
    upstream.on("GET", lambda _: next(replies))
    gateway.apply(roles={role: {"rules": [{"allow": made.read}]}})
    call = gateway.agent(roles=[role]).call(made.read, {"order_id": "42"})
    gateway.apply(roles={role: {"rules": []}})
    trace = gateway.auditor.get(f"calls/{call_id(call)}").json()
    kinds = [span["kind"] for span in trace["spans"] if span["kind"] != "stage"]
    assert kinds == ["upstream", "failed_attempt", "backoff", "failed_attempt", "backoff", "attempt"]
    assert [one["rules"] for one in trace["rules_then"]] == [[], [{"allow": made.read}]]


def test_an_export_has_every_entry_and_is_itself_recorded(story):
    text = story.auditor.get("audit/export").text
    lines = [json.loads(line) for line in text.splitlines()]
    assert all({"call_id", "event", "actor", "status"} <= line.keys() for line in lines)
    assert [line["event"] for line in lines if line["call_id"] == story.refund] == [
        *("call.held", "approval.granted", "call.intent", "call.finished")
    ]
    assert (lines[0]["event"], lines[-1]["event"]) == ("team.created", "audit.exported")
    assert lines[-1]["actor"] == story.auditor.name
    assert "13800138000" not in text


def test_a_csv_is_safe_in_a_spreadsheet(story):
    response = story.auditor.request(
        "GET", "audit/export?format=csv&status=denied,succeeded", headers={"Accept": "text/csv"}
    )
    rows = list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))
    assert {row["call_id"] for row in rows} == {story.read, story.denied, story.refund}
    assert f"'=1+1 {story.session}" in [row["session"] for row in rows]
    assert "申请退款" in json.loads(rows[0]["body"])["payload"]["note"]
    assert story.auditor.get("audit/export", format="xlsx").status_code == 422
