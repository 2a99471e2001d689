"""PostgreSQL, MySQL, MariaDB and SQLite."""

from connectors.sql.driver import SqlDriver

__all__ = ["SqlDriver"]
