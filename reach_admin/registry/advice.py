"""What would help a model to pick the right tool and call it correctly."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from typing import NamedTuple

from django.utils import timezone

from connectors import Json
from reach_admin.audit.proof import rollups
from reach_admin.people.actor import Actor
from reach_admin.registry.catalog import Tool
from reach_admin.registry.toolformats import PORTABLE_ARGUMENT, description_of, schema_of
from reach_admin.registry.toolsearch.words import is_unspaced, name_words, terms

KINDS = ("failing", "missing", "duplicate", "vague", "unportable", "required", "abbreviated", "undocumented")
"""Most serious first."""
MOST_REQUIRED = 5
FEWEST_CALLS, OFTEN, RECENTLY = 10, 0.2, timedelta(days=7)
_ALIKE = 0.8
_RAREST_TERMS, _COMPARED_PER_TERM = 4, 8
_MOST_NAMED = 5
_SAYS_NOTHING = frozenset(
    terms("api endpoint tool function operation method call handle process data info stuff thing todo tbd")
) | {"接口", "数据", "处理", "工具"}
_ABBREVIATION = re.compile(
    r"[a-z]|[b-df-hj-np-tv-xz]{2,5}|qty|amt|addr|acct|cust|usr|val|ord|idx|amnt|desc|arg"
)
_WELL_KNOWN = frozenset(
    {"sql", "http", "https", "html", "xml", "css", "csv", "pdf", "sms", "dns", "ssl", "tls", "ssh", "jwt"}
    | {"ttl", "cc", "bcc", "ms", "db", "x", "y", "z", "v", "s", "tcp", "smtp", "mms", "md", "vpc"}
)


class Advice(NamedTuple):
    tool: Tool
    kind: str
    text: str

    def __str__(self) -> str:
        return f"{self.tool.full_name}: {self.text}"


def advise(tools: Iterable[Tool], invalid: Mapping[str, float] | None = None) -> list[Advice]:
    """Most serious first. `invalid` is from `invalid_shares`."""
    found, described = [], []
    for tool in tools:
        if (share := (invalid or {}).get(tool.full_name, 0)) >= OFTEN:
            text = f"{share:.0%} of its recent calls had invalid arguments. Explain them, with examples."
            found.append(Advice(tool, "failing", text))
        if not tool.is_builtin:
            found += [Advice(tool, *one) for one in (*_on_description(tool), *_on_arguments(tool))]
            described.append(tool)
    found += _duplicates(described)
    return sorted(found, key=lambda advice: KINDS.index(advice.kind))


def invalid_shares(actor: Actor, connectors: str | list[str]) -> dict[str, float]:
    """By `connector.operation`, for those with enough recent calls to tell."""
    by, since = ("connector", "operation", "error"), timezone.now() - RECENTLY
    calls: Counter[str] = Counter()
    invalid: Counter[str] = Counter()
    for (connector, operation, error), totals in rollups.grouped(
        actor, by, since, connector=connectors
    ).items():
        calls[f"{connector}.{operation}"] += totals.count
        invalid[f"{connector}.{operation}"] += totals.count if error == "invalid_arguments" else 0
    return {name: invalid[name] / count for name, count in calls.items() if count >= FEWEST_CALLS}


def in_brief(advice: list[Advice], most: int = 5) -> list[str]:
    """A few lines for a command to print, with one example of each kind before a second of any."""
    firsts = {one.kind: one for one in reversed(advice)}.values()
    lines = [
        f"Advice on {one}" for one in list(dict.fromkeys([*sorted(firsts, key=advice.index), *advice]))[:most]
    ]
    more = len(advice) - len(lines)
    return [*lines, f"The console's connector pages have more advice ({more})."] if more else lines


def _on_description(tool: Tool) -> Iterator[tuple[str, str]]:
    description = description_of(tool)
    if not description.strip():
        yield "missing", "It has no description. Say what it does and when to use it."
    elif len(_telling(description) - _telling(tool.name) - _SAYS_NOTHING) < 2:
        yield (
            "vague",
            "Its description says little more than its name. Say what it returns and when to use it.",
        )


def _on_arguments(tool: Tool) -> Iterator[tuple[str, str]]:
    schema = schema_of(tool)
    arguments = schema["properties"]
    if odd := [name for name in arguments if not PORTABLE_ARGUMENT.fullmatch(name)]:
        yield (
            "unportable",
            f"Some model APIs refuse {_named(odd)}. Use ASCII letters, digits and underscores.",
        )
    if (required := len(schema.get("required", ()))) > MOST_REQUIRED:
        yield "required", f"It requires {required} arguments. Give some of them defaults, or split it."
    if short := [name for name in arguments if _is_abbreviated(name)]:
        yield "abbreviated", f"Spell out {_named(short)}."
    if bare := [name for name, one in arguments.items() if not _is_documented(one)]:
        yield "undocumented", f"Describe {_named(bare)}."


def _is_abbreviated(name: str) -> bool:
    return any(_ABBREVIATION.fullmatch(word) and word not in _WELL_KNOWN for word in name_words(name))


def _is_documented(schema: Json) -> bool:
    return isinstance(schema, dict) and any(
        schema.get(key) for key in ("description", "enum", "const", "$ref")
    )


def _named(arguments: list[str]) -> str:
    more = f" and {len(arguments) - _MOST_NAMED} more" if len(arguments) > _MOST_NAMED else ""
    return f"the argument{'s' * (len(arguments) > 1)} {', '.join(arguments[:_MOST_NAMED])}{more}"


def _telling(text: str) -> set[str]:
    return {term for term in terms(text) if len(term) > 1 or not is_unspaced(term)}


def _duplicates(tools: list[Tool]) -> Iterator[Advice]:
    """Each is compared with a bounded number of others, which share one of its rarest terms."""
    words = {tool: _telling(description_of(tool)) for tool in tools}
    counts = Counter(term for own in words.values() for term in own)
    earlier: defaultdict[str, deque[Tool]] = defaultdict(lambda: deque(maxlen=_COMPARED_PER_TERM))
    for tool, own in words.items():
        rarest = sorted((counts[term], term) for term in own if counts[term] > 1)[:_RAREST_TERMS]
        for other in dict.fromkeys(other for _, term in rarest for other in earlier[term]):
            # The same name on another connector is a deliberate copy, such as a fallback.
            if other.name != tool.name and len(own & words[other]) >= _ALIKE * len(own | words[other]):
                text = f"It reads almost like {other.full_name}. Say how they differ, or remove one."
                yield Advice(tool, "duplicate", text)
                break
        for _, term in rarest:
            earlier[term].append(tool)
