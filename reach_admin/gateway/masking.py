"""Hides the fields that an operation masks, in results and in an upstream's errors."""

from contextlib import suppress

from connectors import Json, jsontext
from reach_admin.audit.redaction import Paths, Scrubber, compile_paths, texts_in
from reach_admin.jobs.outcomes import Failure

MASKED = "[masked]"
_NESTED = (dict, list, tuple)
_IN_THE_UPSTREAMS_WORDS = ("upstream_rejected", "upstream_error", "upstream_throttled", "upstream_bad_reply")
_WITHHELD = "The upstream's own words are withheld, because this operation masks fields."


class Mask:
    """A path matches at any depth, through arrays with or without an index, and in JSON carried as text."""

    def __init__(self, paths: list[str]) -> None:
        self._root = compile_paths(paths)
        self._names = {name for path in paths for name in path.split(".")}
        self._any_name = "*" in self._names
        self._any_index = self._any_name or any(name.isdigit() for name in self._names)
        self.removed: list[Json] = []

    def over(self, value: Json) -> Json:
        return self._masked(value, [self._root]) if self._root else value

    def _masked(self, value: Json, active: list[Paths]) -> Json:
        if isinstance(value, dict):
            copy, from_root = dict(value), [self._root]
            for name, item in value.items():
                if self._any_name or name in self._names:
                    copy[name] = self._field(name, item, active, from_root)
                elif ("{" in item or "[" in item) if isinstance(item, str) else isinstance(item, _NESTED):
                    copy[name] = self._masked(item, from_root)
            return copy
        if isinstance(value, _NESTED):
            if self._any_index:
                return [self._field(str(index), item, active, active) for index, item in enumerate(value)]
            return [self._masked(item, active) for item in value]
        if isinstance(value, str) and value != MASKED and value.lstrip().startswith(("{", "[")):
            with suppress(ValueError):
                before = len(self.removed)
                inner = self._masked(jsontext.loads(value.encode()), active)
                return jsontext.as_text(inner) if len(self.removed) > before else value
        return value

    def _field(self, name: str, value: Json, active: list[Paths], carried: list[Paths]) -> Json:
        below = [tree[step] for tree in active for step in (name, "*") if step in tree]
        if None in below:
            self.removed.append(value)
            return MASKED
        # Each tree once, or nested lists would multiply them.
        return self._masked(value, list({id(tree): tree for tree in (*below, *carried) if tree}.values()))


def conceal(failure: Failure, paths: list[str]) -> None:
    """A JSON explanation is masked like a result. Any other could quote a field, and is withheld."""
    if failure.type not in _IN_THE_UPSTREAMS_WORDS:
        return
    body = failure.details.get("upstream_body", "")
    if body is None or isinstance(body, dict | list):
        mask = Mask(paths)
        masked = mask.over(body)
        failure.details["upstream_body"] = Scrubber(texts_in(mask.removed)).scrub(masked)
        return
    failure.message = f"The upstream refused the request or failed. {_WITHHELD}"
    failure.details = {
        name: value for name, value in failure.details.items() if name in ("upstream_status", "upstream_code")
    }
