"""CEL conditions, for rules, pre-checks and reconcile reads."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from connectors import Json, JsonObject

LONGEST = 4096
_INT64 = 2**63
_STRING = r"""[rR]?(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_STEP = rf"\s*\.\s*(\w+)\b(?!\s*\()|\s*\[\s*({_STRING})\s*\]"
_PAYLOAD_PATH = re.compile(rf"{_STRING}|(?<![\w.])payload(?P<steps>(?:{_STEP})+)")


@cache
def _environment(variables: tuple[str, ...]) -> cel.Env:
    declared = dict.fromkeys(variables, cel.Type.DYN)
    return cel.NewEnv(variables=declared, extensions=[ext_strings.ExtStrings()])


class Condition:
    def __init__(self, text: str, variables: tuple[str, ...]) -> None:
        """Raises ValueError if the text does not compile."""
        self.text = text
        if len(text) > LONGEST:
            raise ValueError(f"a condition may have at most {LONGEST} characters")
        try:
            self._expression = _environment(variables).compile(text)
        except RuntimeError as error:
            cause = str(error).splitlines()[0].partition("<input>:")[2].partition(" (in container")[0]
            raise ValueError(f"not a CEL condition on {', '.join(variables)}: at {cause}") from None
        if self._expression.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise ValueError("a condition must be true or false")

    def holds(self, values: JsonObject) -> bool | None:
        """None if it cannot be evaluated, which the caller counts against whoever is asking."""
        answer = self._evaluate(values)
        return self._evaluate(_within_64_bits(values)) if answer is None else answer

    def _evaluate(self, values: JsonObject) -> bool | None:
        try:
            answer = self._expression.eval(data=values).value()
        except RuntimeError, ValueError:
            return None
        return answer if isinstance(answer, bool) else None

    def payload_paths(self) -> list[list[str]]:
        """The arguments that it reads: `payload.customer.id` gives ["customer", "id"]."""
        return [
            [name or quoted.lstrip("rR")[1:-1] for name, quoted in re.findall(_STEP, match["steps"])]
            for match in _PAYLOAD_PATH.finditer(self.text)
            if match["steps"]
        ]


@lru_cache(maxsize=4096)
def condition(text: str, variables: tuple[str, ...]) -> Condition:
    return Condition(text, variables)


def on_result(text: str) -> Condition:
    return condition(text, ("payload", "result", "call_id"))


def _within_64_bits(value: Json) -> Json:
    # One 25-digit id makes CEL refuse the whole payload; as a float it still compares in the right order.
    if isinstance(value, dict):
        return {name: _within_64_bits(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_within_64_bits(item) for item in value]
    return float(value) if type(value) is int and _INT64 <= abs(value) < 10**300 else value


def unknown_path(paths: Iterable[list[str]], schemas: list[JsonObject]) -> str | None:
    """The first path that none of the schemas has room for."""
    for path in paths:
        if not any(_has_room(schema, path, top=True) for schema in schemas):
            return ".".join(path)
    return None


def _has_room(schema: Json, path: list[str], *, top: bool) -> bool:
    if not path or not isinstance(schema, dict):
        return True
    if path[0] in schema.get("properties", {}):
        return _has_room(schema["properties"][path[0]], path[1:], top=False)
    open_ended = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref")
    if any(schema.get(keyword, False) is not False for keyword in open_ended):
        return True
    types = schema.get("type", "object")
    return not top and "properties" not in schema and "object" in types
