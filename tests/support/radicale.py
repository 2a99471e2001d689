"""Radicale on loopback, and a way to fill and inspect it without the driver."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import httpx

from tests.support.loopback_tls import self_signed
from tests.support.servers import free_port, program, serving

PASSWORD = "pass-密码-7"
_BERLIN = (
    "BEGIN:VTIMEZONE|TZID:Europe/Berlin|"
    "BEGIN:DAYLIGHT|DTSTART:19810329T020000|RRULE:FREQ=YEARLY;BYMONTH=3;BYDAY=-1SU|"
    "TZOFFSETFROM:+0100|TZOFFSETTO:+0200|END:DAYLIGHT|"
    "BEGIN:STANDARD|DTSTART:19961027T030000|RRULE:FREQ=YEARLY;BYMONTH=10;BYDAY=-1SU|"
    "TZOFFSETFROM:+0200|TZOFFSETTO:+0100|END:STANDARD|END:VTIMEZONE|"
)


@dataclass
class Radicale:
    folder: Path
    port: int
    client: httpx.Client

    def settings(self, path="/", **changes):
        url = f"http://127.0.0.1:{self.port}{path}"
        return {"url": url, "username": "support", "password": PASSWORD, **changes}

    def add_calendar(self, name=None, user="support"):
        """Returns its path."""
        path = f"/{user}/{uuid4()}/"
        named = f"<set><prop><displayname>{name or path}</displayname></prop></set>"
        body = f'<c:mkcalendar xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav">{named}</c:mkcalendar>'
        self.client.request("MKCALENDAR", path, content=body, auth=(user, PASSWORD)).raise_for_status()
        return path

    def add_event(self, calendar, *parts):
        self.client.put(f"{calendar}{uuid4()}.ics", content=series(*parts)).raise_for_status()

    def files(self, calendar):
        return sorted((self.folder / "collection-root" / calendar.strip("/")).glob("*.ics"))


def series(*parts):
    """iCalendar text. Each part is one VEVENT's lines, parted by `|`, and all share a UID."""
    head = f"BEGIN:VEVENT|UID:{uuid4()}|DTSTAMP:20300101T000000Z"
    events = "".join(f"{head}|{part}|END:VEVENT|" for part in parts)
    zone = _BERLIN if "Europe/Berlin" in events else ""
    return f"BEGIN:VCALENDAR|VERSION:2.0|PRODID:test|{zone}{events}END:VCALENDAR|".replace("|", "\r\n")


@contextmanager
def radicale(folder, tls=False):
    port = free_port()
    (folder / "users").write_text("".join(f"{user}:{PASSWORD}\n" for user in ("support", "sales")), "utf-8")
    identity = self_signed(folder)
    (folder / "config").write_text(
        f"[server]\nhosts = 127.0.0.1:{port}\nmax_connections = 32\nssl = {tls}\n"
        f"certificate = {identity.certificate}\nkey = {identity.key}\n"
        f"[auth]\ntype = htpasswd\nhtpasswd_filename = {folder}/users\n"
        "htpasswd_encryption = plain\ndelay = 0\n"
        f"[storage]\nfilesystem_folder = {folder}\n"
    )
    with (
        serving([program("radicale"), "--config", folder / "config"], port, folder / "log"),
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", auth=("support", PASSWORD), trust_env=False
        ) as client,
    ):
        yield Radicale(folder, port, client)
