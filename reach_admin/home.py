"""The data folder, and where the database is. Read before Django starts."""

import hashlib
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import platformdirs

from reach_admin.errors import Unavailable

SYSTEM_FOLDER = Path("/var/lib/agent-reach")
EMBEDDED_NAME = "reach"
_LONGEST_SOCKET_FOLDER = 103 - len("/.s.PGSQL.5432")
_CONNECTION_DEFAULTS = {
    "connect_timeout": 3,
    "client_encoding": "UTF8",
    "fallback_application_name": "agent-reach",
    # Or a server that vanished without closing its connections, as in a failover, is waited on for hours.
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}


def default_folder() -> Path:
    return SYSTEM_FOLDER if os.geteuid() == 0 else platformdirs.user_data_path("agent-reach")


def folder() -> Path:
    return Path(os.environ.get("REACH_HOME") or default_folder()).expanduser().resolve()


def refuse_root_in_anothers_folder() -> None:
    """What root wrote there, such as a new secret key, the gateway's own user could no longer read."""
    for file in (folder() / "secret_key", folder() / "postgres.users"):
        if os.geteuid() == 0 and file.exists() and (user := file.stat().st_uid):
            raise Unavailable(f"{file} belongs to the user {user}. Run this as that user, not as root.")


def is_embedded() -> bool:
    return not os.environ.get("REACH_DATABASE_URL")


def database_url() -> str:
    socket = quote(str(socket_folder()), safe="/") if is_embedded() else ""
    embedded = f"postgresql:///{EMBEDDED_NAME}?host={socket}&port=5432&user={EMBEDDED_NAME}"
    return os.environ.get("REACH_DATABASE_URL") or embedded


def owner_url() -> str | None:
    """For the role that owns the tables, if the gateway runs as another."""
    return os.environ.get("REACH_DATABASE_OWNER_URL") or None


def connection_options(url: str) -> dict[str, Any]:
    """What every connection to the database is made with. The URL's own options win."""
    from psycopg.conninfo import conninfo_to_dict

    return {**_CONNECTION_DEFAULTS, **conninfo_to_dict(url)}


def socket_folder() -> Path:
    """The embedded database's folder, or a private link to it if a socket cannot have so long a path."""
    database = folder() / "postgres"
    # libpq reads a comma in a host as a list of hosts.
    if len(bytes(database)) <= _LONGEST_SOCKET_FOLDER and "," not in str(database):
        return database
    links = Path("/tmp") / f"agent-reach-{os.geteuid()}"
    links.mkdir(mode=0o700, exist_ok=True)
    status = links.lstat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise Unavailable(f"{links} is not private. Remove it, or choose a shorter REACH_HOME.")
    link = links / hashlib.sha256(bytes(database)).hexdigest()[:16]
    if not link.is_symlink():
        link.symlink_to(database)
    return link
