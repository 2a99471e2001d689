"""What calls and probes say of a connector. Nothing here reads or writes the database."""

from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING

from reach_admin.gateway.monitoring.models import Health

if TYPE_CHECKING:
    from reach_admin.gateway.probing import Probed

FAULTS = (
    "upstream_error",
    "upstream_unreachable",
    "upstream_timeout",
    "upstream_bad_reply",
    "upstream_throttled",
    "connector_misconfigured",
    "breaker_open",
    "overloaded",
)
"""The errors that count against a connector. A caller's own mistake does not."""
FAULTS_FOR_DOWN = 5
PROBES_FOR_DOWN = 2
HALF_LIFE = 120
# The fewest faults and their share of calls. It takes less to stay degraded, so the state does not flicker.
BECOMES_DEGRADED = (4.5, 0.10)
STAYS_DEGRADED = (2, 0.05)


def count_calls(health: Health, successes: int, faults: int, now: datetime) -> None:
    """Takes the connector's totals of all time."""
    good, bad = max(0, successes - health.successes), max(0, faults - health.faults)
    health.successes, health.faults = successes, faults
    if good or bad:
        fading = _fading(health, now)
        health.recent_calls = health.recent_calls * fading + good + bad
        health.recent_faults = health.recent_faults * fading + bad
        health.faults_in_a_row = 0 if good else health.faults_in_a_row + bad
        health.probe_failures = 0 if good else health.probe_failures
        health.called_at = now


def count_probe(health: Health, probed: Probed, now: datetime) -> None:
    health.probe = {name: asdict(probed)[name] for name in ("ok", "latency_ms", "credential", "detail")}
    health.probed_at = now
    health.probe_failures = 0 if probed.ok else health.probe_failures + 1
    health.faults_in_a_row = 0 if probed.ok else health.faults_in_a_row


def judge(health: Health, breaker: str, now: datetime) -> tuple[str, str]:
    """The state and its cause, for a connector that nobody has paused."""
    if breaker == "open":
        # What succeeds now may be a fallback's doing, so only a later call or probe can clear it.
        health.faults_in_a_row = max(health.faults_in_a_row, 1)
        return "down", "Its circuit breaker opened."
    if health.faults_in_a_row >= FAULTS_FOR_DOWN:
        return "down", f"{health.faults_in_a_row} calls in a row failed."
    if health.probe_failures >= PROBES_FOR_DOWN:
        refused = health.probe and health.probe["credential"] == "refused"
        return "down", "Its credential was refused." if refused else "Its probes failed."
    if health.state == "down":
        # The outage has been told, and should not now be told again as an error rate.
        health.recent_faults = 0
    fewest, share = STAYS_DEGRADED if health.state == "degraded" else BECOMES_DEGRADED
    faults = health.recent_faults
    if faults * _fading(health, now) >= fewest and faults >= share * health.recent_calls:
        return "degraded", f"{faults / health.recent_calls:.0%} of its recent calls failed."
    if health.probe_failures or health.faults_in_a_row:
        # Too little to condemn it, and nothing to clear it.
        return (health.state, health.cause) if health.state != "paused" else ("unknown", "")
    return ("healthy", "") if health.called_at or health.probed_at else ("unknown", "")


def _fading(health: Health, now: datetime) -> float:
    age = (now - health.called_at).total_seconds() if health.called_at else 0
    return float(0.5 ** (max(0, age) / HALF_LIFE))
