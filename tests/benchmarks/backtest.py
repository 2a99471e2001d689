"""Times backtests on the history in REACH_HOME. It changes nothing there.

REACH_HOME=... python -m tests.benchmarks.history 1000000 --configure
REACH_HOME=... python -m tests.benchmarks.backtest
"""

from datetime import UTC, datetime
from functools import partial

from tests.benchmarks.audit_search import installation, timed


def main():
    with installation() as cpu:
        from reach_admin.config.actions import apply
        from reach_admin.config.export import export
        from reach_admin.gateway.backtest import backtest, unused_grants
        from reach_admin.people.actor import Actor

        actor, ever = Actor.command_line(), datetime(2000, 1, 1, tzinfo=UTC)
        agents = export(actor)["agents"]

        def adding(rule, *names):
            changed = {name: {**agents[name], "rules": [*agents[name]["rules"], rule]} for name in names}
            return partial(apply, actor, {"agents": changed})

        on_every_call = {"deny": "*.*", "when": "payload.city == '上海'"}
        changes = {
            "a condition on every call of the busiest agent": adding(on_every_call, "agent-0"),
            "a condition on its refunds": adding(
                {"hold": "*.refund_*", "when": "payload.amount > 100"}, "agent-0"
            ),
            "a condition on every call of a quiet agent": adding(on_every_call, "agent-999"),
        }
        for name, change in changes.items():
            wall, used, report = timed(cpu, backtest, actor, change, ever)
            counts = f"{report.changed:,} of {report.examined:,} change"
            print(f"{name}: {counts}; {wall:.0f} ms, {used:.0f} ms of CPU")
        wall, used, unused = timed(cpu, unused_grants, actor, "agent-0", ever)
        print(f"unused grants, from {unused.examined:,} calls: {wall:.0f} ms, {used:.0f} ms of CPU")


if __name__ == "__main__":
    main()
