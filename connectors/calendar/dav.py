"""The three CalDAV exchanges that the driver needs: find a calendar, query it, add to it."""

import ssl
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError

import httpx
from defusedxml import ElementTree
from multidict import CIMultiDict

from connectors import BadReply, Forbidden, Host, Interrupted, Misconfigured, Rejected
from connectors.http.client import Client, Message, Reply
from connectors.http.replies import Hidden, failure

_MAX_REPLY_BYTES = 10 * 2**20
_MAX_REDIRECTS = 5
_NAMES = {"d": "DAV:", "c": "urn:ietf:params:xml:ns:caldav"}
_XMLNS = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in _NAMES.items())
_PROPERTIES = f"""<d:propfind {_XMLNS}><d:prop>
<d:resourcetype/><d:displayname/><d:current-user-principal/>
<c:calendar-home-set/><c:supported-calendar-component-set/>
</d:prop></d:propfind>"""
_QUERY = f"""<c:calendar-query {_XMLNS}><d:prop><c:calendar-data/></d:prop>
<c:filter><c:comp-filter name="VCALENDAR"><c:comp-filter name="VEVENT">
<c:time-range start="{{:%Y%m%dT%H%M%SZ}}" end="{{:%Y%m%dT%H%M%SZ}}"/>
</c:comp-filter></c:comp-filter></c:filter></c:calendar-query>"""


@dataclass(frozen=True)
class Collection:
    url: httpx.URL
    name: str

    @property
    def slug(self) -> str:
        return self.url.path.rstrip("/").rpartition("/")[2]


class Dav:
    def __init__(self, url: str, token: str, host: Host, tls: ssl.SSLContext | None, hidden: Hidden) -> None:
        self._url = httpx.URL(url)
        self._client = Client(host, tls)
        self._headers = {
            "authorization": f"Basic {token}",
            "accept-encoding": "gzip",
            "user-agent": "agent-reach",
        }
        self._hidden = hidden

    async def calendars(self, timeout: float) -> list[Collection]:
        """The calendar at the configured address, or else those of the signed-in user."""
        try:
            url, found = await self._properties(self._url, "0", timeout)
        except Rejected as error:
            if self._url.path != "/" or error.details["upstream_status"] not in (404, 405):
                raise
            url, found = await self._properties(self._url.join("/.well-known/caldav"), "0", timeout)
        if calendars := self._calendars_among(url, found):
            return calendars
        home = "c:calendar-home-set"
        if not _href(found, home) and (principal := _href(found, "d:current-user-principal")):
            url, found = await self._properties(self._same_server(url, principal), "0", timeout)
        listing = await self._properties(self._same_server(url, _href(found, home)), "1", timeout)
        return self._calendars_among(*listing)

    async def query(
        self, calendar: Collection, start: datetime, end: datetime, headers: dict[str, str], timeout: float
    ) -> list[str]:
        """The iCalendar text of each event or series that touches the period."""
        body = _QUERY.format(start.astimezone(UTC), end.astimezone(UTC))
        _, found = await self._multistatus("REPORT", calendar.url, headers | {"depth": "1"}, body, timeout)
        return [data.text for data in found.iterfind(".//c:calendar-data", _NAMES) if data.text]

    async def create(
        self, calendar: Collection, uid: str, content: bytes, headers: dict[str, str], timeout: float
    ) -> None:
        url = calendar.url.join(f"{uid}.ics")
        headers = headers | {"content-type": "text/calendar; charset=utf-8", "if-none-match": "*"}
        reply = await self._send("PUT", url, headers, content, timeout)
        # The name comes from the call's id, so one that is taken was made by this very call.
        if reply.status not in (200, 201, 204, 412):
            raise failure(reply, self._hidden)

    async def close(self) -> None:
        await self._client.close()

    async def _properties(self, url: httpx.URL, depth: str, timeout: float) -> tuple[httpx.URL, Element]:
        return await self._multistatus("PROPFIND", url, {"depth": depth}, _PROPERTIES, timeout)

    async def _multistatus(
        self, method: str, url: httpx.URL, headers: dict[str, str], question: str, timeout: float
    ) -> tuple[httpx.URL, Element]:
        headers = headers | {"content-type": "application/xml; charset=utf-8"}
        for _ in range(_MAX_REDIRECTS):
            reply = await self._send(method, url, headers, question.encode(), timeout)
            if reply.status not in (301, 302, 303, 307, 308):
                break
            url = self._same_server(url, reply.header(b"location"))
        if reply.status >= 300:
            raise failure(reply, self._hidden)
        if reply.status != 207:
            raise Misconfigured("The connector's url answers, but not as a CalDAV server does.")
        if reply.flaw:
            raise (Interrupted if reply.broke else BadReply)(f"The calendar server's reply {reply.flaw}.")
        try:
            return url, ElementTree.fromstring(reply.body, forbid_dtd=True)
        except ParseError, ValueError:
            raise BadReply("The calendar server's reply is not plain, well-formed XML.") from None

    async def _send(
        self, method: str, url: httpx.URL, headers: dict[str, str], content: bytes, timeout: float
    ) -> Reply:
        origin = f"{url.scheme}://{url.netloc.decode()}"
        message = Message(
            method, origin, url.raw_path.decode(), "", CIMultiDict(headers | self._headers), content
        )
        return await self._client.send(message, timeout, _MAX_REPLY_BYTES)

    def _calendars_among(self, base: httpx.URL, found: Element) -> list[Collection]:
        calendars = []
        for entry in found.iterfind("d:response", _NAMES):
            holds = {each.get("name") for each in entry.iterfind(".//c:comp", _NAMES)} or {"VEVENT"}
            if entry.find(".//d:resourcetype/c:calendar", _NAMES) is not None and "VEVENT" in holds:
                href = entry.findtext("d:href", "", _NAMES).strip().rstrip("/")
                name = entry.findtext(".//d:displayname", "", _NAMES) or unquote(href.rpartition("/")[2])
                calendars.append(Collection(self._same_server(base, f"{href}/"), name))
        return calendars

    def _same_server(self, base: httpx.URL, href: str) -> httpx.URL:
        try:
            url = base.join(href)
        except httpx.InvalidURL, ValueError:
            raise BadReply("The calendar server gave a malformed address.") from None
        if (url.scheme, url.host, url.port, url.userinfo) != (base.scheme, base.host, base.port, b""):
            raise Forbidden(
                f"The calendar server points to {url.copy_with(userinfo=b'', query=None)}, which is another "
                "server and gets no password. If it is yours, an admin can make it the connector's url."
            )
        return url


def _href(found: Element, name: str) -> str:
    return found.findtext(f".//{name}/d:href", "", _NAMES).strip()
