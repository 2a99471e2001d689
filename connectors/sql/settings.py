"""What an admin configures."""

from typing import Annotated

from pydantic import Field, field_validator

from connectors.base import Model, Settings
from connectors.errors import Misconfigured
from connectors.host import Host, HostAccess
from connectors.secrets import SecretUrl
from connectors.sql.target import Target, parse_url

_Name = Annotated[str, Field(pattern=r"^[^\s\"`]([^\"`]*[^\s\"`.])?$")]


class DatabaseSettings(Settings):
    url: SecretUrl
    """postgresql://USER:PASSWORD@HOST/DATABASE, the same with mysql://, or sqlite:////PATH."""
    statement_timeout: float = Field(default=30, gt=0, le=86400)
    """Seconds after which a statement is stopped. It always stops before the call's own timeout."""
    pool_size: int = Field(default=5, ge=1, le=500)
    """Connections that each gateway process keeps open."""
    max_overflow: int = Field(default=0, ge=0, le=500)
    """Further connections that a process may open while calls are waiting."""
    pool_recycle: float = Field(default=1800, gt=0)
    """Seconds after which a connection is replaced."""
    pool_pre_ping: bool = True
    """Test a connection that has been idle before using it."""

    @field_validator("url")
    @classmethod
    def _readable(cls, url: SecretUrl) -> SecretUrl:
        written_target(url)
        return url

    def address(self) -> str:
        return self.url.address()

    def host_access(self) -> list[HostAccess]:
        target = written_target(self.url)
        return target.host_access() if target else []

    def target(self, host: Host) -> Target:
        try:
            return parse_url(self.url.reveal(host))
        except ValueError as error:
            raise Misconfigured(f"The connector's url cannot be used: {error}.") from None


def written_target(url: SecretUrl) -> Target | None:
    """None if the URL is kept in a variable or a file."""
    return None if url.source in ("env", "file") else parse_url(url.reference)


class SqlSettings(DatabaseSettings):
    tables: list[_Name] = ["*"]
    """Tables and views that agents' SQL may use, such as orders, report_* or archive.orders."""
    hidden_columns: list[_Name] = []
    """Columns that agents can neither see nor use, such as customers.phone or *.password_hash."""
    functions: list[_Name] = []
    """Functions that agents' SQL may call, beside the usual text, number, date, JSON and aggregate ones."""
    max_rows: int = Field(default=1000, ge=1, le=100_000)
    """The most rows that a call returns. A longer result is cut and marked as truncated."""
    default_schema: str = Field(default="public", min_length=1)
    """PostgreSQL only: the schema of tables that are named without one."""

    def address(self) -> str:
        schema = "" if self.default_schema == "public" else f" (schema {self.default_schema})"
        return super().address() + schema


class SqlBinding(Model):
    sql: str
    """One statement, with :name where the argument of that name belongs."""
