import json
import re
import sqlite3
import subprocess
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from reach_admin.audit.proof.sealing import seal
from reach_admin.gateway.monitoring.notifications.outbox import tell_agent
from reach_admin.jobs.actions import settling
from reach_admin.people.actor import Actor
from tests.support.gateway import Client, at_once, call_id, unique
from tests.support.servers import eventually, program

DASHBOARD = json.loads((Path(__file__).parents[2] / "deploy/grafana.json").read_text())


def scrape(person):
    seal()
    # What Prometheus accepts, less its final */*.
    accept = {"Accept": "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5"}
    return Client(person.gateway, person.token, person.name).request("GET", "/metrics", headers=accept)


def samples(person):
    text = scrape(person).raise_for_status().text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total(found, name, **labels):
    return sum(one.value for one in found if one.name == name and one.labels.items() >= labels.items())


def test_counters_cover_every_worker_never_fall_and_are_scoped(gateway, team, team_shop, shop, upstream):
    made, other, auditor = team_shop(), shop(), gateway.person("auditor", team=team)
    upstream.on("POST", 500)
    at_once(20, lambda _: made.get())
    unknown = made.refund()
    other.get()

    for found in at_once(4, lambda _: samples(auditor)):
        assert total(found, "reach_calls_total", operation="get_order", status="succeeded") == 20
        assert total(found, "reach_call_duration_seconds_count") == 21
        assert total(found, "reach_jobs", state="unknown") == 1
    text = scrape(auditor).text
    assert other.name not in text and other.agent.name not in text and "reach_processes" not in text

    settling.settle(Actor.command_line(), call_id(unknown), applied=True)
    found = samples(auditor)
    assert total(found, "reach_calls_total", status="unknown") == 1
    assert total(found, "reach_jobs", state="unknown") == 0


def test_only_admins_and_auditors_may_scrape(gateway):
    assert gateway.http.get(f"{gateway.url}/metrics").status_code == 401
    asking = (gateway.agent(), gateway.approver, gateway.auditor, gateway.admin)
    assert [scrape(one).status_code for one in asking] == [401, 403, 200, 200]


def test_promtool_accepts_the_metrics_and_every_dashboard_query_finds_data(
    gateway, shop, upstream, hook, tmp_path
):
    promtool = program("promtool")
    made = shop(write={"risk": "high"}, agent={"callback": hook.callback()})
    made.get(7)
    gateway.approver.approve(made.refund())
    tell_agent(made.agent.name, "sample", {})
    sqlite3.connect(tmp_path / "shop.db").execute("CREATE TABLE orders (id)").connection.close()
    settings = {"url": f"sqlite:///{tmp_path}/shop.db"}
    database = gateway.connector(
        {"kind": "sql", "settings": settings, "builtins": ["sql.query"]}, unique("订单库")
    )
    gateway.agent({"allow": f"{database}.*"}).call(f"{database}.sql.query", {"sql": "SELECT id FROM orders"})
    eventually(lambda: total(samples(gateway.auditor), "reach_pool_size", connector=database))

    subprocess.run([promtool, "check", "metrics"], input=scrape(gateway.auditor).content, check=True)

    found = [
        one
        for one in samples(gateway.auditor)
        if one.labels.get("connector", made.name) in (made.name, database)
    ]
    targets = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]
    for target in targets:
        names = re.findall(r"reach_\w+", target["expr"])
        assert set(names) <= {one.name for one in found}
        served = {label for one in found if one.name in names for label in one.labels}
        named = re.findall(
            r"by \((.*?)\)|(\w+)=~?\"|{{(\w+)}}", target["expr"] + target.get("legendFormat", "")
        )
        assert {label for groups in named for label in "".join(groups).split(", ")} <= served
    (tmp_path / "test.yaml").write_text(yaml.safe_dump(_evaluation(found, targets)))
    subprocess.run([promtool, "test", "rules", tmp_path / "test.yaml"], check=True)


def _evaluation(found, targets):
    """A promtool test in which each served series grows steadily, and each query must have a result."""

    def series(sample):
        labels = ",".join(f'{name}="{value}"' for name, value in sample.labels.items())
        return {"series": f"{sample.name}{{{labels}}}", "values": f"0+{sample.value}x5"}

    def has_a_result(target):
        query = target["expr"].replace("$connector", ".*").replace("$__rate_interval", "5m")
        return {"expr": f"count({query}) > bool 0", "eval_time": "5m", "exp_samples": [{"value": 1}]}

    test = {"interval": "1m", "input_series": list(map(series, found))}
    return {"tests": [{**test, "promql_expr_test": list(map(has_a_result, targets))}]}
