"""Adds an invented day of traffic to the charts of the throwaway demo in REACH_HOME, for make.py."""

import math
import random
from datetime import UTC, datetime, timedelta

from reach_admin.cli.installation import opened

MINUTES = 24 * 60
OUTAGE = range(430, 470)
"""Minutes ago."""
# The connector, operation, agent, share of the calls, and median milliseconds.
TOOLS = (
    ("orders", "get_order", "support-agent", 10, 18),
    ("orders", "track_parcel", "support-agent", 3, 110),
    ("orders", "refund", "support-agent", 2, 45),
    ("order-db", "sql.query", "reporting-agent", 3, 12),
)
# Each outcome's share, usually and during the outage.
OUTCOMES = {
    ("succeeded", None): (955, 700),
    ("denied", "forbidden"): (22, 22),
    ("invalid", "invalid_arguments"): (12, 12),
    ("failed", "upstream_rejected"): (7, 7),
    ("failed", "upstream_error"): (2, 260),
}


def calls(now):
    chance = random.Random(0)
    for ago in range(1, MINUTES):
        at = (now - timedelta(minutes=ago)).isoformat()
        busy = (14 + 9 * math.cos((ago - 240) / MINUTES * math.tau)) * chance.uniform(0.6, 1.4)
        for connector, operation, agent, _, ms in chance.choices(
            TOOLS, [one[3] for one in TOOLS], k=int(busy)
        ):
            troubled = ago in OUTAGE and connector == "orders"
            [(status, error)] = chance.choices(list(OUTCOMES), [one[troubled] for one in OUTCOMES.values()])
            tokens = chance.randint(40, 160) * (status == "succeeded")
            yield {
                "event": "call.finished",
                "at": at,
                "call": "00000000-0000-0000-0000-000000000000",
                "team": "default",
                "owner": "default",
                "status": status,
                "error": error,
                "connector": connector,
                "operation": operation,
                "agent": agent,
                "tokens_before": tokens,
                "tokens_after": tokens,
                "ms": ms * chance.lognormvariate(troubled, 0.45),
            }


def main():
    with opened():
        from django.db import transaction

        from reach_admin.audit.proof import counting
        from reach_admin.audit.proof.models import Log
        from reach_admin.gateway.monitoring.models import HealthChange

        now = datetime.now(UTC)
        with transaction.atomic():
            Log.objects.select_for_update().get()
            counting.count(list(calls(now)))
        for connector, ago, state in (
            ("order-db", MINUTES, "healthy"),
            ("orders", MINUTES, "healthy"),
            ("orders", OUTAGE.stop, "degraded"),
            ("orders", OUTAGE.start, "healthy"),
        ):
            HealthChange.objects.create(connector_id=connector, at=now - timedelta(minutes=ago), state=state)


if __name__ == "__main__":
    main()
