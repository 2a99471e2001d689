"""What `check --deploy` has to say of the database. A warning fails the check, and a note does not."""

from collections.abc import Iterator

import psycopg
from django.core import checks

from reach_admin import home
from reach_admin.cli.schema import roles, server


def advice() -> list[checks.CheckMessage]:
    if home.is_embedded():
        return []
    with server.connected(home.database_url()) as database:
        return [*_on_role(database), *_on_transport(database), *_on_durability(database)]


def _on_role(database: psycopg.Connection) -> Iterator[checks.CheckMessage]:
    role = roles.name(database)
    power = roles.power_over_ledger(database, role)
    if roles.is_owner(database):
        yield checks.Info(
            f"The gateway runs as {role}, which owns the ledger and so could drop it.",
            hint=f"Put a new role that owns nothing in REACH_DATABASE_URL. {roles.RUN_INIT}",
        )
    elif power:
        yield checks.Warning(f"The role {role} could alter the ledger: {power}.")
    elif home.owner_url():
        yield checks.Info(
            "REACH_DATABASE_OWNER_URL is set here.",
            hint="Only init, restore and audit archive need it. Keep it from the processes that serve.",
        )


def _on_transport(database: psycopg.Connection) -> Iterator[checks.CheckMessage]:
    over_socket = database.info.host.startswith("/")
    if not over_socket and database.info.get_parameters().get("sslmode") != "verify-full":
        yield checks.Info(
            "The database's identity is not verified"
            + ("." if database.pgconn.ssl_in_use else ", and the connection is not encrypted."),
            hint="Add sslmode=verify-full and sslrootcert=FILE to REACH_DATABASE_URL.",
        )


def _on_durability(database: psycopg.Connection) -> Iterator[checks.CheckMessage]:
    for name in ("fsync", "synchronous_commit"):
        if server.setting(database, name) == "off":
            yield checks.Warning(
                f"Postgres has {name} off, so a crash could lose the record of a write that was sent."
            )
