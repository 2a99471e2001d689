"""What an admin writes for a calendar connector."""

from functools import cache
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from connectors import HostAccess, Secret, Settings
from connectors.http.auth import Tls
from connectors.http.fields import WebUrl, access_to

# ZoneInfo's own cache keeps only eight zones, and a miss reads a file.
_zone = cache(ZoneInfo)


class CalendarSettings(Settings):
    url: WebUrl
    """The CalDAV server's address, or that of one calendar."""
    username: str = Field(pattern=r"^[^:]+$")
    """The account's login."""
    password: Secret
    """Its password, or the app password that the provider issues."""
    calendar: str | None = None
    """The calendar's name, if the address leads to several."""
    timezone: str = Field("UTC", validate_default=True)
    """The zone in which times are shown, and in which times without an offset are read."""
    tls: Tls | None = None
    """A private certificate authority, or a client certificate."""

    @field_validator("url")
    @classmethod
    def _no_query(cls, url: str) -> str:
        if "?" in url:
            raise ValueError("a CalDAV address has no query")
        return url

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            _zone(name)
        except KeyError, ValueError, OSError:
            raise ValueError("must be a zone such as Asia/Shanghai or Europe/Berlin") from None
        return name

    @property
    def zone(self) -> ZoneInfo:
        return _zone(self.timezone)

    def address(self) -> str:
        return f"{self.url} as {self.username}" + (f", calendar {self.calendar}" if self.calendar else "")

    def host_access(self) -> list[HostAccess]:
        return [access_to(self.url)]
