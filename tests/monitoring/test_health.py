from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from reach_admin.audit.proof.sealing import seal
from reach_admin.gateway.monitoring import health, probes, stats, verdicts
from reach_admin.gateway.monitoring.models import Health
from reach_admin.gateway.runtime import on_runtime
from reach_admin.people.actor import Actor
from tests.support.gateway import at_once
from tests.support.servers import eventually

STEADY = {"retries": 0, "breaker_failures": 1000}


def checked(gateway, name):
    """The state after two checks at once, as two schedulers would cause."""

    def check(_):
        health.assess()
        connection.close()

    seal()
    at_once(2, check)
    return gateway.auditor.get(f"connectors/{name}/health").json()


def test_an_outage_and_its_end_are_each_told_once(gateway, team_shop, upstream, channel, hook):
    channel(hook.channel(topics=["health"]))
    made = team_shop(resilience=STEADY)
    assert checked(gateway, made.name)["state"] == "unknown"

    made.get()
    upstream.on("GET", 404)
    at_once(8, lambda _: made.get())
    assert checked(gateway, made.name)["state"] == "healthy"

    upstream.on("GET", 500)
    at_once(6, lambda _: made.get())
    assert checked(gateway, made.name)["state"] == "down"

    upstream.on("GET", {})
    made.get()
    history = checked(gateway, made.name)["history"]
    assert [one["state"] for one in history] == ["healthy", "down", "healthy"]
    eventually(lambda: hook.events("connector.recovered"))
    assert sorted(one["type"] for one in hook.events()) == ["connector.down", "connector.recovered"]
    assert hook.events()[0]["data"]["url"] == f"{gateway.url}/connectors/{made.name}"


def test_a_flows_steps_count_for_their_connector(gateway, shop, upstream):
    made = shop(resilience=STEADY)
    steps = {"order": {"call": made.read, "payload": {"order_id": "42"}}}
    desk = gateway.connector(
        {"kind": "flow", "operations": {"go": {"effect": "read", "binding": {"steps": steps}}}}
    )
    agent = gateway.agent({"allow": f"{desk}.go"}, {"allow": made.read})
    upstream.on("GET", 500)
    at_once(5, lambda _: agent.call(f"{desk}.go"))
    assert checked(gateway, made.name)["state"] == "down"
    assert gateway.auditor.get("stats", connection=made.name).json()["results"][0]["errors"] == 5


def test_a_jump_in_errors_is_told(gateway, team_shop, upstream, channel, hook):
    channel(hook.channel())
    made = team_shop(resilience=STEADY)
    upstream.on("GET /orders/bad", 503)
    for order in ("bad", "good") * 6:
        made.get(order)

    assert checked(gateway, made.name)["state"] == "degraded"
    assert (
        "of its recent calls failed"
        in eventually(lambda: hook.events("connector.degraded"))[0]["data"]["text"]
    )


def test_a_dead_letter_is_told(team_shop, upstream, channel, hook):
    channel(hook.channel(topics=["attention"]))
    upstream.on("POST", 429)
    made = team_shop(route="queue", resilience={"attempts": 1, "retries": 0})
    dead = made.agent.outcome(made.refund())
    assert eventually(hook.events)[0]["type"] == "call.dead"
    assert hook.events()[0]["data"]["call_id"] == dead["meta"]["call_id"]


@pytest.fixture
def probe_round(gateway):
    """One scheduled round, a month after all that has happened to one connector. Says if it was probed."""

    def run(name, *, idle=True):
        seal()
        health.assess()
        known, long_ago = Health.objects.filter(pk=name), timezone.now() - timedelta(days=30)
        called_at = known.get().called_at
        known.update(probe_due_at=None, called_at=called_at and long_ago if idle else called_at)
        # No other connector has been idle for so long.
        every = timedelta(days=1)
        due = [one for one in probes.take_due(every) if one.pk == name]
        assert name not in [one.pk for one in probes.take_due(every)]
        known.update(called_at=called_at)
        on_runtime(lambda runtime: probes.probe_all(runtime, due, every))
        return bool(due)

    return run


def test_probes_watch_an_idle_connector_and_leave_an_unused_busy_or_paused_one_alone(
    gateway, shop, upstream, probe_round
):
    made = shop()
    assert not probe_round(made.name)
    made.get()
    assert not probe_round(made.name, idle=False)
    upstream.on("HEAD", 401)
    assert probe_round(made.name) and checked(gateway, made.name)["state"] == "healthy"
    assert probe_round(made.name)
    found = checked(gateway, made.name)
    assert (found["state"], found["cause"]) == ("down", "Its credential was refused.")

    gateway.switch(f"connectors/{made.name}/pause", paused=True)
    assert not probe_round(made.name) and checked(gateway, made.name)["state"] == "paused"
    gateway.switch(f"connectors/{made.name}/pause", paused=False)
    upstream.on("HEAD", 200)
    assert probe_round(made.name) and checked(gateway, made.name)["state"] == "healthy"
    assert upstream.count("HEAD") == 3


def test_a_probe_read_has_the_last_word_without_flooding_the_ledger(gateway, shop, upstream, probe_round):
    made = shop(probe={"operation": "get_order", "payload": {"order_id": "1"}}, resilience=STEADY)
    made.get()
    upstream.on("HEAD", 500)
    for _ in range(5):
        probe_round(made.name)
    assert checked(gateway, made.name)["state"] == "healthy"
    assert gateway.sql("SELECT count(*) FROM reach_call WHERE connector = %s", made.name) == [(2,)]

    upstream.on("HEAD", 200)
    probe_round(made.name)
    assert (upstream.count("HEAD"), upstream.count("GET")) == (6, 3)


def test_a_high_error_rate_fades_and_a_breaker_outweighs_a_fallback():
    now, known = timezone.now(), Health()
    verdicts.count_calls(known, 990, 10, now)
    assert verdicts.judge(known, "closed", now)[0] == "healthy"
    known.state, known.cause = verdicts.judge(known, "open", now)
    assert verdicts.judge(known, "half_open", now) == ("down", "Its circuit breaker opened.")
    # A process that has no calls to try stays half open, while the others have recovered.
    verdicts.count_calls(known, 991, 10, now)
    known.state, _ = verdicts.judge(known, "half_open", now)
    assert known.state == "healthy"

    now += timedelta(hours=1)
    verdicts.count_calls(known, 1001, 20, now)
    known.state, cause = verdicts.judge(known, "closed", now)
    assert (known.state, cause) == ("degraded", "50% of its recent calls failed.")
    assert verdicts.judge(known, "closed", now + timedelta(minutes=3))[0] == "degraded"
    assert verdicts.judge(known, "closed", now + timedelta(minutes=6))[0] == "healthy"


def test_stats_are_right_scoped_and_take_few_queries(gateway, team, team_shop, shop, upstream):
    made, other = team_shop(write={"risk": "high"}, resilience={"retries": 0}), shop()
    upstream.on("GET /orders/bad", 500)
    made.get(), made.get(), made.get("bad"), made.get(7), made.refund()
    gateway.switch(f"connectors/{made.name}/breaker", open=True)
    seal()

    auditor = gateway.person("auditor", team=team)
    [row] = auditor.get("stats").json()["results"]
    assert (row["connection"], row["calls"], row["errors"], row["refused"]) == (made.name, 4, 1, 1)
    assert (row["error_rate"], row["breaker"], row["jobs"]["pending_approval"]) == (0.25, "open", 1)
    assert 0 < row["latency_ms"]["p50"] <= row["latency_ms"]["p95"]
    assert auditor.get("stats", connection=other.name).status_code == 404
    assert auditor.get(f"connectors/{other.name}/health").status_code == 404
    assert auditor.get("stats", window=0).status_code == 422
    assert gateway.approver.get("stats").status_code == 403
    with CaptureQueriesContext(connection) as queries:
        assert len(stats.stats(Actor.system())) > 1
    assert len(queries) == 4
