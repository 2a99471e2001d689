"""Paths under a connector's URL: their one canonical spelling, and which of them may be requested."""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from connectors import wildcards
from connectors.errors import Forbidden, InvalidArguments
from connectors.unicode import normalised

SAFE_IN_PATH = "/:@!$&'()*+,="
"""Besides letters, digits and `_.-~`."""

_PLAIN = re.compile(r"(?:/[A-Za-z0-9_-]+)+")
_AMBIGUOUS = re.compile(r"[\x00-\x1f\x7f/\\;]|%[0-9a-fA-F]{2}|%u[0-9a-fA-F]{4}|\A[. ]+\Z")
_ESCAPES = str.maketrans({"%": "%25", "?": "%3F", "#": "%23"})
_FORMAT_SUFFIX = re.compile(r"\.[a-z0-9]+\Z")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}")


def normalise(path: str) -> str:
    """Decoded, without empty or dot segments. What servers would read in different ways is refused."""
    if _PLAIN.fullmatch(path):
        return path
    if not path.startswith("/") or "#" in path:
        raise _invalid("starts with / and is relative to the connector's URL, with no host or #fragment")
    segments: list[str] = []
    for raw in path.split("/"):
        try:
            segment = unquote(raw, errors="strict")
        except UnicodeDecodeError:
            raise _invalid("must be UTF-8 once decoded") from None
        if segment == "..":
            if not segments:
                raise _invalid("may not climb out of the connector's URL with ..")
            segments.pop()
        elif segment not in ("", "."):
            if _AMBIGUOUS.search(normalised("NFKC", segment)):
                raise _invalid(
                    "may not hold a control character, a semicolon, a backslash, an encoded slash, "
                    "a segment of dots, or twice-encoded text"
                )
            segments.append(segment.translate(_ESCAPES))
    return "/" + "/".join(segments) + ("/" if segments and path.endswith("/") else "")


def encoded(path: str) -> str:
    return quote(path, safe=SAFE_IN_PATH + "%;")


def loosely(path: str) -> list[str]:
    """The segments as the most forgiving server would read them. Only refusals compare this form."""
    if _PLAIN.fullmatch(path):
        return path[1:].lower().split("/")
    text = normalised("NFKC", unquote(unquote(path))).upper().casefold().replace("\\", "/")
    segments = (segment.partition(";")[0].strip().rstrip(". ") for segment in text.split("/"))
    return [segment for segment in segments if segment]


def spellings(path: str) -> list[list[str]]:
    """The loose form, also without an ending such as `.json`, which many frameworks ignore."""
    segments = loosely(path)
    if segments and (bare := _FORMAT_SUFFIX.sub("", segments[-1])) != segments[-1]:
        return [segments, [*segments[:-1], bare] if bare else segments[:-1]]
    return [segments]


class Shape:
    """The paths that a template such as `/orders/{id}` stands for."""

    def __init__(self, template: str, *, spans: bool = False) -> None:
        self.segments = loosely(_PLACEHOLDER.sub("*", template.partition("?")[0]))
        self.spans = spans
        """Whether an argument may fill several segments."""

    def fits(self, segments: list[str]) -> bool:
        if self.spans:
            return wildcards.matches("/".join(self.segments), "/".join(segments))
        return len(segments) == len(self.segments) and all(
            map(wildcards.matches, self.segments, segments, strict=False)
        )


class PathLimits:
    def __init__(self, allowed: Iterable[str], forbidden: Iterable[str]) -> None:
        self._allowed = [unquote(pattern) for pattern in allowed]
        self._forbidden = ["/" + "/".join(loosely(pattern)) for pattern in forbidden]

    def allows(self, path: str) -> bool:
        path = unquote(path)
        return any(wildcards.matches_any(self._allowed, form) for form in (path, path.rstrip("/")))

    def require_allowed(self, path: str) -> None:
        if not self._allowed:
            raise Forbidden(
                "This connector has no allowed_paths, so only its declared operations can be called."
            )
        if not self.allows(path):
            raise Forbidden(
                f"The path {path} is outside the connector's allowed paths.", allowed_paths=self._allowed
            )

    def refuse_forbidden(self, path: str) -> None:
        if not self._forbidden:
            return
        for segments in spellings(path):
            loose = "/" + "/".join(segments)
            if any(wildcards.matches_any(self._forbidden, form) for form in (loose, loose + "/")):
                raise Forbidden(f"The path {path} is forbidden on this connector.")


def _invalid(rule: str) -> InvalidArguments:
    return InvalidArguments(f"The path {rule}.", argument="path")
