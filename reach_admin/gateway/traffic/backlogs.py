"""When to count an agent's waiting jobs. Counting at every call would cost the square of the backlog."""

SHARE_OF_THE_ROOM = 64


class Backlogs:
    """After a count, a process admits a small share of the room that was left before it counts again."""

    def __init__(self) -> None:
        self._uncounted: dict[tuple[str, str, int], int] = {}

    def to_count(self, agent: str, caps: dict[str, int]) -> dict[str, int]:
        return {state: cap for state, cap in caps.items() if self._uncounted.get((agent, state, cap), 0) <= 0}

    def admitted(self, agent: str, state: str, cap: int, room: int | None) -> None:
        """`room` is what the count found, if there was one."""
        key = (agent, state, cap)
        self._uncounted[key] = self._uncounted.get(key, 0) - 1 if room is None else room // SHARE_OF_THE_ROOM
