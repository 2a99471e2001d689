"""The unified diff that an approver reads before a file changes."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import Match, SequenceMatcher

from connectors.file.store import Piece

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_EFFORT = 3_000_000


class _Matcher(SequenceMatcher[str]):
    """difflib is quadratic or worse. Past a budget, the rest shows as replaced: longer, and still exact."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new, autojunk=False)
        self._old, self._new = old, new
        self._counts = Counter(new)
        self._effort = _EFFORT

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        assert ahi is not None and bhi is not None
        old, new, most = self._old, self._new, min(ahi - alo, bhi - blo)
        # Most edits leave both ends alone, and matching those costs next to nothing.
        if size := next((i for i in range(most) if old[alo + i] != new[blo + i]), most):
            return Match(alo, blo, size)
        if size := next((i for i in range(most) if old[ahi - 1 - i] != new[bhi - 1 - i]), most):
            return Match(ahi - size, bhi - size, size)
        if self._effort > 0:
            self._effort -= sum(1 + self._counts[line] for line in old[alo:ahi])
        return super().find_longest_match(alo, ahi, blo, bhi) if self._effort > 0 else Match(alo, blo, 0)


def unified(path: str, before: Piece | None, after: bytes | None) -> str:
    """None stands for no file. Content that cannot be shown is summed up in a line."""
    if before is None and after is None:
        return ""
    too_large = before and len(before.data) < before.size
    old, new = None if too_large else _lines(before.data if before else b""), _lines(after or b"")
    if old is not None and new is not None:
        return _header(path, before, after) + _hunks(old, new)
    if old is None:
        old = [f"[{before and before.size} bytes, {'too large to show' if too_large else 'not text'}]\n"]
    if new is None:
        new = [f"[{len(after or b'')} bytes, not text]\n"]
    return _header(path, before, after) + _hunk(old, new, [("replace", 0, len(old), 0, len(new))])


def _lines(data: bytes) -> list[str] | None:
    try:
        return None if b"\0" in data else _LINE.findall(data.decode())
    except UnicodeDecodeError:
        return None


def _header(path: str, before: Piece | None, after: bytes | None) -> str:
    return (
        f"--- {f'a/{path}' if before else '/dev/null'}\n+++ {'/dev/null' if after is None else f'b/{path}'}\n"
    )


def _hunks(old: list[str], new: list[str]) -> str:
    return "".join(_hunk(old, new, group) for group in _Matcher(old, new).get_grouped_opcodes())


def _hunk(old: list[str], new: list[str], changes: Sequence[tuple[str, int, int, int, int]]) -> str:
    lines = [f"@@ -{_span(changes[0][1], changes[-1][2])} +{_span(changes[0][3], changes[-1][4])} @@\n"]
    for kind, old_start, old_end, new_start, new_end in changes:
        lines += (f"{' ' if kind == 'equal' else '-'}{line}" for line in old[old_start:old_end])
        if kind != "equal":
            lines += (f"+{line}" for line in new[new_start:new_end])
    return "".join(line if line[-1] == "\n" else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _span(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"
