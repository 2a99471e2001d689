import json
from functools import partial

import pytest
import yaml

from reach_admin.audit.models import Body
from reach_admin.config import actions
from reach_admin.errors import Conflict
from reach_admin.gateway import backtest, replay
from reach_admin.people.actor import Actor
from tests.support.gateway import call_id, unique
from tests.support.orders import Shop, orders
from tests.support.upstream import Upstream


class History:
    """One team's agent has read two orders, made three refunds, and been denied two reads of stock."""

    def __init__(self, gateway, upstream):
        self.team, self.url = unique("team"), upstream.url
        stock = orders("")["operations"]["get_order"]
        self.definition = {
            "team": self.team,
            "write": {"sensitive": ["note"]},
            "operations": {"stock": stock},
        }
        rules = [{"allow": "@.get_order"}, {"allow": "@.refund"}]
        self.shop = shop = Shop(gateway, upstream, rules=rules, agent={"team": self.team}, **self.definition)
        self.rules = [{"allow": shop.read}, {"allow": shop.write}]
        self.reads = [call_id(shop.get(order)) for order in ("1", "2")]
        self.refunds = [call_id(shop.refund(amount)) for amount in (30, 120)]
        shop.agent.call(shop.write, {"order_id": "42", "amount": 5, "note": "card 4111"})
        for order in ("1", "2"):
            assert shop.agent.call(f"{shop.name}.stock", {"order_id": order})["status"] == "denied"
        assert shop.agent.call(shop.write, {"amount": "many"})["status"] == "invalid"
        self.admin = gateway.person("admin", team=self.team)

    def config(self, *rules):
        return {"agents": {self.shop.agent.name: {"team": self.team, "rules": list(rules)}}}

    def tried(self, *rules, config=None, **body):
        text = yaml.safe_dump(config or self.config(*rules))
        return self.admin.post("backtest", config=text, **body).raise_for_status().json()


@pytest.fixture(scope="module")
def past(gateway):
    with Upstream() as upstream:
        yield History(gateway, upstream)


def counts(report):
    return tuple(report[name] for name in ("newly_denied", "newly_held", "newly_allowed", "unjudged"))


def test_the_same_rules_change_nothing(past):
    report = past.tried(*past.rules)
    assert (report["examined"], report["changed"], report["samples"]) == (7, 0, [])


def test_newly_denied_held_and_allowed_and_nothing_is_saved(gateway, past):
    shop, entries = past.shop, gateway.sql("SELECT count(*) FROM reach_ledger WHERE team = %s", past.team)
    report = past.tried(
        {"allow": shop.write},
        {"hold": shop.write, "when": "payload.amount > 100"},
        {"allow": f"{shop.name}.stock", "resources": ["order:2"]},
    )
    assert (report["changed"], counts(report)) == (4, (2, 1, 1, 0))
    held = next(one for one in report["samples"] if one["after"] == "hold")
    assert (held["call_id"], held["before"]) == (past.refunds[1], "allow")
    assert "payload.amount > 100" in held["reason"]
    assert gateway.sql("SELECT count(*) FROM reach_ledger WHERE team = %s", past.team) == entries
    assert past.admin.get(f"agents/{shop.agent.name}").json()["definition"]["rules"] == past.rules


def test_networks_and_the_period_come_from_the_record(past):
    elsewhere, here = ({"allow": past.shop.read, "networks": [one]} for one in ("10.0.0.0/8", "127.0.0.0/8"))
    assert counts(past.tried(past.rules[1], elsewhere)) == (2, 0, 0, 0)
    assert past.tried(past.rules[1], here)["changed"] == 0
    assert past.tried(since="2999-01-01")["examined"] == 0


def test_raising_an_operations_risk_holds_its_calls(gateway, past):
    connector = orders(past.url, **{**past.definition, "write": {"sensitive": ["note"], "risk": "high"}})
    assert counts(past.tried(config={"connectors": {past.shop.name: connector}})) == (0, 3, 0, 0)


def test_whom_an_agent_may_act_for(gateway, shop):
    made = shop(agent={"on_behalf_of": ["customer-1"]})
    assert [made.get(on_behalf_of=f"customer-{n}")["status"] for n in (1, 2)] == ["succeeded", "denied"]

    def tried(people, **rule):
        agent = {"on_behalf_of": people, "rules": [{"allow": made.read, **rule}]}
        return counts(gateway.admin.post("backtest", config={"agents": {made.agent.name: agent}}).json())

    assert tried(["customer-2"]) == (1, 0, 1, 0)
    assert tried(["customer-1"], when="payload.order_id == '7'") == (1, 0, 0, 0)
    assert tried(["customer-1"], when="!read_untrusted") == (0, 0, 0, 2)


def test_a_condition_cannot_be_used_to_guess_a_redacted_value(past):
    right, wrong = (
        past.tried(
            *past.rules, {"deny": past.shop.write, "when": f"has(payload.note) && payload.note == '{guess}'"}
        )
        for guess in ("card 4111", "card 5555")
    )
    assert counts(right) == counts(wrong) == (0, 0, 0, 1)


def test_calls_whose_arguments_are_gone_are_counted_apart(gateway, shop):
    made = shop()
    gone, _ = made.refund(500), made.refund(600)
    actor, rules = Actor.command_line(), [{"allow": made.write, "when": "payload.amount < 100"}]
    with actions.rolled_back():
        Body.objects.filter(entry__call_id=call_id(gone)).delete()
        change = partial(actions.save_item, actor, "agents", made.agent.name, {"rules": rules})
        report = backtest.backtest(actor, change).shown()
        with pytest.raises(Conflict, match="erased"):
            replay.replay(actor, call_id(gone))
    assert counts(report) == (1, 0, 0, 1)


def test_past_the_limit_the_newest_calls_that_the_change_touches_are_examined(past, monkeypatch):
    monkeypatch.setattr(backtest, "MOST_CALLS", 4)
    actor = Actor.command_line()
    report = backtest.backtest(actor, lambda: actions.apply(actor, past.config()))
    assert (report.examined, report.changed, report.complete) == (4, 2, False)


def test_it_needs_an_admin_of_what_it_changes_and_a_valid_file(gateway, past):
    for person in (gateway.auditor, gateway.person("admin", team="default")):
        assert person.post("backtest", config=past.config()).status_code == 403
    refused = past.admin.post("backtest", config=past.config({"allow": "nothing.here"}))
    assert (refused.status_code, "rules[0]" in refused.text) == (422, True)


def test_a_dry_run_prints_the_backtest(gateway, past, tmp_path):
    file = tmp_path / "reach.json"
    file.write_text(json.dumps(past.config(past.rules[1])))
    printed = gateway.run("apply", file, "--dry-run").stdout
    assert "would go differently: 2 newly denied." in printed
    assert f"2 by {past.shop.agent.name} to {past.shop.read}: allow -> deny" in printed


def test_unused_grants(gateway, shop):
    small, large = ({"allow": "@.get_order", "resources": [f"order:{n}*"]} for n in (1, 2))
    made = shop(rules=[small, large, {"allow": "@.refund"}])
    assert [made.get(order)["status"] for order in ("10", "30")] == ["succeeded", "denied"]
    unused = gateway.auditor.get(f"agents/{made.agent.name}/unused-grants").json()
    assert [label.split(":")[0][-2:] for label in unused["rules"]] == ["#2", "#3"]
    assert unused["operations"] == [made.write]
    outsider = gateway.person("auditor", connector=made.name)
    assert outsider.get(f"agents/{made.agent.name}/unused-grants").status_code == 404
