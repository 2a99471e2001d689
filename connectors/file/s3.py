"""A folder in an S3 bucket, reached through the guarded HTTP transport."""

import asyncio
import mimetypes
from collections.abc import AsyncGenerator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote, unquote_plus, urlencode
from xml.etree import ElementTree

import aiohttp
from yarl import URL

from connectors import BadReply, DriverError, Host, Interrupted, Probe, Rejected, Throttled, Unreachable
from connectors.file import paths, sigv4
from connectors.file.settings import FileSettings
from connectors.file.store import ABSENT, Entry, Piece, changed
from connectors.transport import guarded_session, translate

_LONGEST_XML = 8_000_000
_TIMEOUT = aiohttp.ClientTimeout(connect=3)
_BAD_CREDENTIAL = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")


class _Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    def says(self, tag: str) -> str:
        """A field of an error reply."""
        try:
            return ElementTree.fromstring(self.body).findtext(tag, "")[:500]
        except ElementTree.ParseError:
            return ""

    def no_such_file(self) -> bool:
        return self.status == 404 and self.says("Code") != "NoSuchBucket"

    def failure(self) -> DriverError:
        code = self.says("Code")
        message = f"S3 answered {self.status} {code}: {self.says('Message')}".rstrip(": ")
        if region := self.headers.get("x-amz-bucket-region"):
            message += f" (The bucket's region is {region[:50]}.)"
        if self.status == 429 or code == "SlowDown":
            return Throttled(message, upstream_status=self.status)
        kind = Interrupted if self.status >= 500 else Rejected
        return kind(message, upstream_status=self.status, upstream_code=code)


class S3Store:
    def __init__(self, url: str, folder: str, settings: FileSettings, host: Host) -> None:
        self._url = url
        self._start = paths.as_folder(folder)
        self._region = settings.region
        self._key = None
        if settings.access_key_id and settings.secret_access_key:
            self._key = settings.access_key_id.reveal(host), settings.secret_access_key.reveal(host)
        token = settings.session_token
        self._headers = {"x-amz-security-token": token.reveal(host)} if token else {}
        self._session = guarded_session(host)

    async def walk(self, folder: str, recursive: bool, after: str) -> AsyncGenerator[Entry]:
        start = paths.as_folder(folder)
        query = {"list-type": "2", "encoding-type": "url", "prefix": self._start + start}
        if not recursive:
            query["delimiter"] = "/"
        position = {"start-after": self._start + after} if after else {}
        while True:
            entries, token = self._page(await self._send("GET", None, query=query | position))
            for entry in entries:
                # A key that ends in a slash is a folder that someone made in a console.
                if entry.path > after and not (entry.path.endswith("/") and entry.size is not None):
                    yield entry
            if not token or token == position.get("continuation-token"):
                return
            position = {"continuation-token": token}

    def _page(self, reply: _Reply) -> tuple[list[Entry], str | None]:
        if reply.status != 200:
            raise reply.failure()
        try:
            page = ElementTree.fromstring(reply.body)
            if not page.tag.endswith("ListBucketResult"):
                raise ValueError(page.tag)
            decode = unquote_plus if page.findtext("{*}EncodingType") else str
            entries = [
                Entry(decode(item.text or "")) for item in page.iterfind("{*}CommonPrefixes/{*}Prefix")
            ]
            for item in page.iterfind("{*}Contents"):
                modified = datetime.fromisoformat(item.findtext("{*}LastModified", "")).isoformat(
                    "T", "seconds"
                )
                entries.append(
                    Entry(decode(item.findtext("{*}Key", "")), int(item.findtext("{*}Size", "")), modified)
                )
        except ElementTree.ParseError, ValueError:
            raise BadReply("The endpoint's reply is not a list of S3 objects.") from None
        entries = [entry._replace(path=entry.path.removeprefix(self._start)) for entry in entries]
        return sorted(entries, key=lambda entry: entry.path), page.findtext("{*}NextContinuationToken")

    async def read(self, path: str, offset: int, length: int) -> Piece | None:
        reply = await self._send(
            "GET", path, {"range": f"bytes={offset}-{offset + length - 1}"}, limit=length
        )
        if reply.no_such_file():
            return None
        if reply.status == 416:  # the file is empty, or ends before the offset
            return await self._head(path)
        if reply.status not in (200, 206):
            raise reply.failure()
        size = reply.headers.get("content-range", "").rpartition("/")[2]
        if size.isdecimal():
            return Piece(reply.body, int(size), reply.headers.get("etag", ""))
        return Piece(reply.body[offset:], len(reply.body), reply.headers.get("etag", ""))

    async def _head(self, path: str) -> Piece | None:
        reply = await self._send("HEAD", path)
        if reply.no_such_file():
            return None
        if reply.status != 200:
            raise reply.failure()
        return Piece(b"", int(reply.headers.get("content-length", 0)), reply.headers.get("etag", ""))

    async def write(self, path: str, data: bytes, expected: str | None) -> None:
        headers = {"content-type": mimetypes.guess_type(f"/{path}")[0] or "application/octet-stream"}
        if expected is not None:
            # Checked here too, for a server that ignores the condition.
            await self._exists(path, expected)
            headers |= {"if-none-match": "*"} if expected == ABSENT else {"if-match": expected}
        self._applied(await self._send("PUT", path, headers, body=data), path, expected)

    async def delete(self, path: str, expected: str | None) -> bool:
        if not await self._exists(path, expected):
            return False
        self._applied(
            await self._send("DELETE", path, {"if-match": expected} if expected else {}), path, expected
        )
        return True

    async def _exists(self, path: str, expected: str | None) -> bool:
        try:
            current = await self._head(path)
        except Interrupted as error:
            raise Unreachable(f"{error.message} The change was not sent.") from error
        if expected not in (None, current.version if current else ABSENT):
            raise changed(path)
        return current is not None

    def _applied(self, reply: _Reply, path: str, expected: str | None) -> None:
        if expected is not None and (reply.status in (409, 412) or reply.no_such_file()):
            raise changed(path)
        if reply.status not in (200, 204):
            raise reply.failure()

    async def probe(self) -> Probe:
        reply = await self._send(
            "GET", None, query={"list-type": "2", "max-keys": "1", "prefix": self._start}
        )
        if reply.status in (401, 403) or reply.says("Code") in _BAD_CREDENTIAL:
            return Probe(reply.failure().message, "refused")
        self._page(reply)
        return Probe("The bucket can be listed.", "accepted" if self._key else "untested")

    async def close(self) -> None:
        await self._session.close()

    async def _send(
        self,
        method: str,
        path: str | None,
        headers: dict[str, str] | None = None,
        *,
        query: dict[str, str] | None = None,
        body: bytes = b"",
        limit: int = _LONGEST_XML,
    ) -> _Reply:
        location = "" if path is None else quote(self._start + path)
        parameters = f"?{urlencode(sorted(query.items()), quote_via=quote)}" if query else ""
        url = URL(f"{self._url}/{location}{parameters}", encoded=True)
        headers = self._headers | (headers or {})
        if self._key:
            headers = sigv4.signed(method, url, headers, body, self._key, self._region, datetime.now(UTC))
        try:
            async with self._session.request(
                method,
                url,
                headers=headers | {"accept-encoding": "identity"},
                data=body or None,
                allow_redirects=False,
                auto_decompress=False,
                timeout=_TIMEOUT,
            ) as response:
                content = await _at_most(response.content, limit if response.status < 300 else _LONGEST_XML)
                return _Reply(response.status, response.headers, content)
        except aiohttp.ClientError as error:
            raise translate(error) from error


async def _at_most(content: aiohttp.StreamReader, limit: int) -> bytes:
    try:
        await content.readexactly(limit + 1)
    except asyncio.IncompleteReadError as end:
        return end.partial
    raise BadReply(f"S3 sent more than the {limit} bytes that were expected.")
