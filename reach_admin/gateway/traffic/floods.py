"""Past a cap, 401s and 429s are counted, so that a flood of them cannot fill the disk."""

import time
from collections import Counter

from reach_admin.audit.entries import Entry

RECORDED_A_MINUTE = 30
_MOST_ADDRESSES = 20


class Floods:
    def __init__(self) -> None:
        self._began_at = time.monotonic()
        self._seen: Counter[tuple[str, str | None, str | None]] = Counter()
        self._addresses: dict[tuple[str, str | None, str | None], Counter[str]] = {}

    def absorbs(self, error: str, team: str | None, agent: str | None, address: str) -> bool:
        """Whether this refusal is only counted."""
        kind = (error, team, agent)
        self._seen[kind] += 1
        if self._seen[kind] <= RECORDED_A_MINUTE:
            return False
        addresses = self._addresses.setdefault(kind, Counter())
        addresses[address if address in addresses or len(addresses) < _MOST_ADDRESSES else "others"] += 1
        return True

    def counted(self, *, closing: bool = False) -> list[Entry]:
        """One entry for each flood, once its minute is over."""
        if time.monotonic() - self._began_at < 60 and not closing:
            return []
        floods, self._addresses, self._seen = self._addresses, {}, Counter()
        self._began_at = time.monotonic()
        return [
            Entry(
                "calls.refused",
                agent or "unknown",
                {
                    "status": "denied",
                    "error": error,
                    "team": team,
                    "agent": agent,
                    "count": addresses.total(),
                },
                {"addresses": dict(addresses)},
            )
            for (error, team, agent), addresses in floods.items()
        ]
