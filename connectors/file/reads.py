"""Listing, reading and searching, the same for every store."""

import asyncio
import codecs
import time
from base64 import b64encode
from contextlib import aclosing
from dataclasses import dataclass, field

from connectors import Forbidden, JsonObject, Rejected, Result, wildcards
from connectors.file import paths
from connectors.file.store import Entry, Store, not_found

_MOST_EXAMINED = 20_000
_MOST_SEARCHED = 1000
_ENOUGH_FINDINGS = 100
_MATCHES_PER_FILE = 20
_FILES_AT_ONCE = 8
_EXCERPT = 300


@dataclass
class _Findings:
    matches: list[JsonObject] = field(default_factory=list)
    incomplete: list[JsonObject] = field(default_factory=list)


@dataclass(frozen=True)
class Reader:
    store: Store
    hidden: paths.Hidden
    max_bytes: int

    async def listing(self, payload: JsonObject) -> Result:
        entries, following = await self._entries(payload, payload["recursive"], payload["limit"])
        data = {"entries": [_shown(entry) for entry in entries], "next": following}
        return Result(data, partial=following is not None)

    async def _entries(
        self, payload: JsonObject, recursive: bool, limit: int
    ) -> tuple[list[Entry], str | None]:
        entries: list[Entry] = []
        examined, last = 0, None
        async with aclosing(self.store.walk(payload["path"], recursive, payload.get("after", ""))) as walk:
            async for entry in walk:
                path = entry.path.removesuffix("/")
                if not path or not paths.is_canonical(path) or path in self.hidden:
                    continue
                wanted = _wanted(payload, path)
                if examined == _MOST_EXAMINED or (wanted and len(entries) == limit):
                    return entries, last
                examined, last = examined + 1, entry.path
                if wanted:
                    entries.append(entry)
        return entries, None

    async def read(self, payload: JsonObject) -> Result:
        path, offset = payload["path"], payload["offset"]
        piece = await self.store.read(path, offset, min(payload["limit"], self.max_bytes))
        if piece is None:
            raise not_found(path)
        end = offset + len(piece.data)
        if decoded := _text(piece.data, first=offset == 0, last=end >= piece.size):
            content, encoding, end = decoded[0], "utf-8", end - decoded[1]
        else:
            content, encoding = b64encode(piece.data).decode(), "base64"
        data = {"path": path, "content": content, "encoding": encoding, "size": piece.size}
        return Result(data | {"next": end if end < piece.size else None}, partial=end < piece.size)

    async def search(self, payload: JsonObject, seconds: float) -> Result:
        stop_at = time.monotonic() + seconds
        files, following = await self._files_to_search(payload)
        query = paths.folded(payload["query"])
        found = _Findings()
        for start in range(0, len(files), _FILES_AT_ONCE):
            enough = len(found.matches) + len(found.incomplete) >= _ENOUGH_FINDINGS
            if start and (enough or time.monotonic() > stop_at):
                following = files[start - 1]
                break
            batch = files[start : start + _FILES_AT_ONCE]
            for each in await asyncio.gather(*(self._search_file(path, query) for path in batch)):
                found.matches += each.matches
                found.incomplete += each.incomplete
        data = {"matches": found.matches, "incomplete": found.incomplete, "next": following}
        return Result(data, partial=bool(following or found.incomplete))

    async def _files_to_search(self, payload: JsonObject) -> tuple[list[str], str | None]:
        if "files" in payload:
            after = payload.get("after", "")
            return [path for path in payload["files"] if path > after and _wanted(payload, path)], None
        entries, following = await self._entries(payload, True, _MOST_SEARCHED)
        return [entry.path for entry in entries], following

    async def _search_file(self, path: str, query: str) -> _Findings:
        try:
            piece = await self.store.read(path, 0, self.max_bytes)
        except (Rejected, Forbidden) as error:
            return _Findings([], [{"path": path, "reason": error.message}])
        if piece is None:
            return _Findings([], [{"path": path, "reason": "There is no such file."}])
        whole = len(piece.data) >= piece.size
        decoded = _text(piece.data, first=True, last=whole)
        if decoded is None:
            return _Findings([], [{"path": path, "reason": "It is not UTF-8 text."}])
        matches = _matches(path, decoded[0], query)
        reason = None if whole else f"Only its first {self.max_bytes} bytes were searched."
        if len(matches) > _MATCHES_PER_FILE:
            reason = f"Only its first {_MATCHES_PER_FILE} matching lines are shown."
        return _Findings(matches[:_MATCHES_PER_FILE], [{"path": path, "reason": reason}] if reason else [])


def _wanted(payload: JsonObject, path: str) -> bool:
    pattern = payload.get("pattern")
    if not pattern:
        return True
    subject = path if "/" in pattern else path.rpartition("/")[2]
    return wildcards.matches(paths.folded(pattern), paths.folded(subject))


def _shown(entry: Entry) -> JsonObject:
    if entry.path.endswith("/"):
        return {"path": entry.path[:-1], "type": "folder"}
    return {"path": entry.path, "type": "file", "size": entry.size, "modified": entry.modified}


def _text(data: bytes, *, first: bool, last: bool) -> tuple[str, int] | None:
    """The text, and how many bytes at the end belong to a character that the next piece finishes."""
    decoder = codecs.getincrementaldecoder("utf-8-sig" if first else "utf-8")()
    try:
        text = decoder.decode(data, final=last)
    except UnicodeDecodeError:
        return None
    unfinished = len(decoder.getstate()[0])
    return None if "\0" in text or (last and unfinished) else (text, unfinished)


def _matches(path: str, text: str, query: str) -> list[JsonObject]:
    """One more line than is shown, if there are that many."""
    folded = paths.folded(text)
    lines = text.split("\n") if query in folded else []
    matches: list[JsonObject] = []
    index = position = 0
    while len(matches) <= _MATCHES_PER_FILE and (found := folded.find(query, position)) >= 0:
        index += folded.count("\n", position, found)
        line = lines[index].rstrip("\r")
        column = found - folded.rfind("\n", 0, found) - 1
        start = max(min(column - _EXCERPT // 3, len(line) - _EXCERPT), 0)
        matches.append({"path": path, "line": index + 1, "text": line[start : start + _EXCERPT]})
        index, position = index + 1, folded.find("\n", found) + 1 or len(folded)
    return matches
