"""The data folder, and where the database is. Read before Django starts."""

import hashlib
import os
from pathlib import Path
from urllib.parse import quote

import platformdirs

from reach_admin.errors import Unavailable

SYSTEM_FOLDER = Path("/var/lib/agent-reach")
EMBEDDED_NAME = "reach"
_LONGEST_SOCKET_FOLDER = 103 - len("/.s.PGSQL.5432")


def default_folder() -> Path:
    return SYSTEM_FOLDER if os.geteuid() == 0 else platformdirs.user_data_path("agent-reach")


def folder() -> Path:
    return Path(os.environ.get("REACH_HOME") or default_folder()).expanduser().resolve()


def is_embedded() -> bool:
    return not os.environ.get("REACH_DATABASE_URL")


def database_url() -> str:
    socket = quote(str(socket_folder()), safe="/") if is_embedded() else ""
    embedded = f"postgresql:///{EMBEDDED_NAME}?host={socket}&port=5432&user={EMBEDDED_NAME}"
    return os.environ.get("REACH_DATABASE_URL") or embedded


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
