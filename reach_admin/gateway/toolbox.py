"""The tools that one key may call: listed, searched and described, for REST and MCP alike."""

import threading
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple
from weakref import ref

from connectors import JsonObject, jsontext
from reach_admin.access.callers import Caller
from reach_admin.access.decision import Approvals, offered
from reach_admin.access.models import Key
from reach_admin.audit.models import Body, Call
from reach_admin.audit.redaction import redact
from reach_admin.gateway.snapshot import Snapshot
from reach_admin.jobs.outcomes import Failure
from reach_admin.registry import toolformats
from reach_admin.registry.catalog import Tool
from reach_admin.registry.toolsearch import Document, Index

LARGEST_PAGE = 1000
LONGEST_QUERY = 10_000
MOST_EXAMPLES = 3
_LARGEST_EXAMPLE = 2000
_RECENT_CALLS = 5000
_CURSOR = "after."
_by_name = attrgetter("tool_name")


class Page(NamedTuple):
    tools: list[JsonObject]
    cursor: str | None
    """Where the next page starts, if there is one."""


class Toolbox:
    """Its work grows with the catalogue, so call it from a thread, never on the event loop."""

    def __init__(self, snapshot: Snapshot, caller: Caller, key: Key | None) -> None:
        self._snapshot, self._caller, self._key = snapshot, caller, key

    @property
    def offered(self) -> dict[Tool, Approvals]:
        return self._snapshot.offered_to(self._caller, self._key)

    def page(
        self,
        form: str = "plain",
        *,
        query: str = "",
        tags: Sequence[str] = (),
        limit: int = LARGEST_PAGE,
        cursor: str | None = None,
    ) -> Page:
        """By name, or best match first. A tool needs one of the `tags`."""
        if len(query) > LONGEST_QUERY:
            raise Failure("too_large", f"A search is at most {LONGEST_QUERY} characters.")
        wanted = set(tags)
        tools = [tool for tool in self.offered if not wanted or not wanted.isdisjoint(tool.tags)]
        tools = _searcher.search(self._snapshot, query, tools) if query else sorted(tools, key=_by_name)
        start = _start(tools, cursor, ranked=bool(query)) if cursor else 0
        end = start + min(limit, LARGEST_PAGE)
        following = _CURSOR + tools[end - 1].tool_name if end < len(tools) else None
        return Page([self._written(tool, form) for tool in tools[start:end]], following)

    def groups(self) -> list[JsonObject]:
        counts = Counter(tag for tool in self.offered for tag in set(tool.tags))
        return [{"tag": tag, "tools": count} for tag, count in sorted(counts.items())]

    def describe(self, name: str, form: str = "plain", *, examples: bool = False) -> JsonObject:
        """Examples come from the database."""
        tool = self._snapshot.tools.get(name)
        if tool is None or tool not in self.offered:
            message = f"This key has no tool '{name[:100]}'. The tool list has all that it may call."
            raise Failure("unknown_operation", message)
        described = self._written(tool, form)
        return {**described, "examples": self._recent_arguments(tool)} if examples else described

    def schema_if_offered(self, name: str) -> JsonObject | None:
        """As it was declared. This alone costs the same whatever the size of the catalogue."""
        tool, caller = self._snapshot.tools.get(name), self._caller
        if tool and offered(
            tool, caller.team, self._key.scope if self._key else None, caller.rules_about(tool)
        ):
            return tool.definition.get("input")
        return None

    def _written(self, tool: Tool, form: str) -> JsonObject:
        return toolformats.FORMATS[form](tool, self.offered[tool])

    def _recent_arguments(self, tool: Tool) -> list[JsonObject]:
        own = Call.objects.filter(agent=self._caller.name).order_by("-id")
        calls = own.filter(
            id__in=own.values("id")[:_RECENT_CALLS],
            at__gte=self._caller.row.created_at,
            connector=tool.listing.name,
            operation=tool.name,
            status="succeeded",
            purpose=None,
        )
        ids = list(calls.values_list("id", flat=True)[: 5 * MOST_EXAMPLES])
        found: dict[bytes, JsonObject] = {}
        for body in Body.objects.filter(entry__call_id__in=ids).order_by("-entry_id"):
            if "payload" in body.redacted:
                # A field may have been declared sensitive since the call was recorded.
                arguments = redact(body.redacted["payload"], tool.sensitive, [])
                found.setdefault(jsontext.dumps(arguments, sort_keys=True), arguments)
        return [one for text, one in found.items() if len(text) <= _LARGEST_EXAMPLE][:MOST_EXAMPLES]


class _Searcher:
    """One index for the whole process, built by the first search after the tools change."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._index = Index([])
        self._indexed: list[ref[Tool]] = []

    def search(self, snapshot: Snapshot, query: str, among: list[Tool]) -> list[Tool]:
        tools, allowed = list(snapshot.tools.values()), set(among)
        with self._lock:
            if [one() for one in self._indexed] != tools:
                self._index = Index([_document(tool) for tool in tools], self._index)
                self._indexed = [ref(tool) for tool in tools]
            index = self._index
        positions = {position for position, tool in enumerate(tools) if tool in allowed}
        found = [tools[position] for position in index.search(query, positions)]
        named = [tool for tool in among if query in (tool.tool_name, tool.full_name, tool.name)]
        return list(dict.fromkeys(named + found))


_searcher = _Searcher()


def _document(tool: Tool) -> Document:
    context = " ".join([tool.listing.name, *tool.tags, tool.listing.spec.description[:200]])
    return Document(tool.name, toolformats.description_of(tool), tool.definition.get("input", {}), context)


def _start(tools: list[Tool], cursor: str, *, ranked: bool) -> int:
    """A cursor names the last tool seen, so a list that changes meanwhile skips and repeats nothing."""
    last = cursor.removeprefix(_CURSOR)
    if last != cursor and not ranked:
        return bisect_right(tools, last, key=_by_name)
    if last != cursor and last in (names := list(map(_by_name, tools))):
        return names.index(last) + 1
    raise Failure("malformed", "This cursor is not from this list. Start again without one.")
