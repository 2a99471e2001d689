"""One process's circuit breaker and retry budget for one upstream."""

import time
from collections import deque

from reach_admin.registry.specs import Resilience

WINDOW_CALLS, WINDOW_SECONDS, FEWEST_FOR_A_RATE = 100, 60, 20


class Breaker:
    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._recent: deque[tuple[float, bool]] = deque(maxlen=WINDOW_CALLS)
        self._failures_in_a_row = 0
        self._open_until: float | None = None
        self._trying = False

    @property
    def state(self) -> str:
        if self._open_until is None:
            return "closed"
        return "open" if time.monotonic() < self._open_until else "half_open"

    def wait(self) -> float:
        """Seconds until a call could go through: 0 if one can now."""
        if self._open_until is None:
            return 0.0
        return 1.0 if self._trying else max(0.0, self._open_until - time.monotonic())

    def begin(self) -> bool:
        """For a call that is going through. Returns whether it is the one trial."""
        self._trying = self._open_until is not None
        return self._trying

    def end(self, healthy: bool | None, policy: Resilience, *, trial: bool) -> bool:
        """`healthy` is None if the call says nothing of the upstream. Returns whether this opened it."""
        now = time.monotonic()
        if trial:
            self._trying = False
            if healthy:
                self._reset()
        elif self._open_until is not None:
            return False
        if healthy is None:
            return False
        self._recent.append((now, healthy))
        self._failures_in_a_row = 0 if healthy else self._failures_in_a_row + 1
        if healthy or not (
            trial or self._failures_in_a_row >= policy.breaker_failures or self._mostly_failing(now)
        ):
            return False
        self._open_until = now + policy.breaker_cooldown
        return True

    def _mostly_failing(self, now: float) -> bool:
        results = [healthy for at, healthy in self._recent if at > now - WINDOW_SECONDS]
        return len(results) >= FEWEST_FOR_A_RATE and results.count(False) * 2 > len(results)


class RetryBudget:
    """Successes earn retries, so an upstream in trouble sees at most half as much again as it serves."""

    EARNED_BY_A_SUCCESS, AT_FIRST, MOST = 0.5, 30, 100

    def __init__(self) -> None:
        self._balance: float = self.AT_FIRST

    def earn(self) -> None:
        self._balance = min(self.MOST, self._balance + self.EARNED_BY_A_SUCCESS)

    def spend(self) -> bool:
        if self._balance < 1:
            return False
        self._balance -= 1
        return True
