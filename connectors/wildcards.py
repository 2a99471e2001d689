"""Patterns in which `*` matches any run of characters and nothing else is special."""

from collections.abc import Iterable


def matches(pattern: str, text: str) -> bool:
    # Searching piece by piece stays linear where a regular expression would backtrack.
    if "*" not in pattern:
        return pattern == text
    first, *middle, last = pattern.split("*")
    position, end = len(first), len(text) - len(last)
    if position > end or not text.startswith(first) or not text.endswith(last):
        return False
    for piece in middle:
        position = text.find(piece, position, end)
        if position < 0:
            return False
        position += len(piece)
    return True


def matches_any(patterns: Iterable[str], text: str) -> bool:
    return any(matches(pattern, text) for pattern in patterns)
