"""Volume, errors, latency and waiting over a window."""

from collections import Counter
from datetime import datetime
from typing import Any

from connectors import JsonObject, jsontext
from reach_admin.audit.proof import rollups
from reach_admin.audit.proof.rollups import Totals
from reach_admin.console.overview.window import Window
from reach_admin.jobs.outcomes import ERROR_TYPES

MOST_CAUSES = 8


def summary(window: Window) -> JsonObject:
    actor, since = window.actor, window.since
    filters: dict[str, Any] = window.filters
    split = rollups.series(actor, since, step=window.range.step, **filters)
    points = [(at, Totals.of(parts.values())) for at, parts in split]
    outcomes = [(*outcome, one.count) for _, parts in split for outcome, one in parts.items()]
    return {
        "totals": Totals.of(one for _, one in points),
        "waits": rollups.totals(actor, since, of="waits", **filters),
        "failures": _causes(outcomes, failed=True),
        "refusals": _causes(outcomes, failed=False),
        "charts": _charts(window, points),
    }


def _causes(outcomes: list[tuple[str, str, int]], *, failed: bool) -> list[JsonObject]:
    counts = Counter[str]()
    for status, error, count in outcomes:
        if count and error and (status in rollups.FAILED) == failed:
            counts[error] += count
    return [
        {
            "error": error,
            "meaning": ERROR_TYPES[error].meaning if error in ERROR_TYPES else error,
            "count": count,
            "width": round(100 * count / counts.total()),
        }
        for error, count in counts.most_common(MOST_CAUSES)
    ]


def _charts(window: Window, points: list[tuple[datetime, Totals]]) -> dict[str, str]:
    """What charts.js draws. Each series is a label, a colour token and its values."""
    frame = {"times": [at.timestamp() for at, _ in points], "step": window.range.step, "link": window.calls}
    totals = [one for _, one in points]
    series = {
        "calls": [
            ("Succeeded", "series-1", [one.count - one.errors - one.refused for one in totals]),
            ("Refused", "series-3", [one.refused for one in totals]),
            ("Failed", "series-2", [one.errors for one in totals]),
        ],
        "errors": [("Failed", "series-2", [100 * one.error_rate if one.count else None for one in totals])],
        "latency": [
            ("p50", "series-4", [one.p50 for one in totals]),
            ("p95", "series-1", [one.p95 for one in totals]),
            ("p99", "series-3", [one.p99 for one in totals]),
        ],
    }
    frames = {"errors": {**frame, "link": f"{window.calls}&status={','.join(rollups.FAILED)}"}}
    return {
        kind: jsontext.as_text({**frames.get(kind, frame), "kind": kind, "series": lines})
        for kind, lines in series.items()
    }
