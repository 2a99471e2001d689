import re
import zlib
from datetime import date, timedelta
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import psycopg
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from psycopg import sql

from reach_admin.audit.proof import sealing
from reach_admin.cli.backup.manifest import Manifest, rows_of
from reach_admin.cli.schema import migrating, tables
from reach_admin.errors import Conflict, Invalid
from reach_admin.gateway.models import Process
from reach_admin.jobs.actions.sweeping import doubt_unfinished_writes
from reach_admin.people.actor import Actor
from reach_admin.registry.actions.switches import pause_writes


@transaction.atomic
def restore(actor: Actor, file: Path, contents: Manifest, *, replace: bool) -> None:
    """All or nothing, so that no worker can ever see the backup's jobs as still to be run."""
    connection.connection.execute(tables.WITHOUT_TIMEOUTS)
    _make_room(connection.connection, contents, replace=replace)
    try:
        with ZipFile(file) as archive:
            _load(connection.connection, archive, contents)
    except (BadZipFile, KeyError, zlib.error, psycopg.DataError) as error:
        raise Invalid(f"{file} is damaged ({type(error).__name__}), and nothing was restored.") from None
    migrating.migrate()
    sealing.start_new_origin(actor)
    pause_writes(actor, paused=True)
    doubt_unfinished_writes()


def _make_room(database: psycopg.Connection, contents: Manifest, *, replace: bool) -> None:
    """Gives the database the tables that the backup was made from."""
    loader = MigrationExecutor(connection).loader
    applied, wanted = set(loader.applied_migrations), set(contents.migrations)
    if not wanted <= loader.graph.nodes.keys():
        raise Invalid("This backup was written by a newer Agent-Reach. Upgrade before restoring it.")
    if not applied <= loader.graph.nodes.keys():
        raise Conflict("A newer Agent-Reach wrote this database. Restore into an empty one.")
    if applied and Process.objects.alive().exists():
        raise Conflict("The gateway is running, or was a moment ago. Stop it before restoring.")
    if applied and not replace and database.execute("SELECT FROM reach_ledger LIMIT 1").rowcount:
        raise Conflict("This installation has data. Restore elsewhere, or give --replace to lose it.")
    if applied != wanted:
        if applied:
            _drop_everything(database)
        MigrationExecutor(connection).migrate(list(dict(contents.migrations).items()))


def _drop_everything(database: psycopg.Connection) -> None:
    migrating.migrate()  # Today's tables are the only ones whose names are all known.
    database.execute("SET CONSTRAINTS ALL IMMEDIATE")
    relations = tables.relations(database)
    try:
        database.execute(
            sql.SQL("DROP FUNCTION {} CASCADE").format(sql.SQL(",".join(tables.functions(database))))
        )
        for kind, is_sequence in (("TABLE", False), ("SEQUENCE", True)):
            names = [sql.Identifier(one.name) for one in relations if one.is_sequence == is_sequence]
            database.execute(sql.SQL("DROP {} IF EXISTS {}").format(sql.SQL(kind), sql.SQL(", ").join(names)))
    except psycopg.errors.DependentObjectsStillExist as error:
        raise Conflict(f"The tables must be made again, but {error.diag.message_detail}.") from None


def _load(database: psycopg.Connection, archive: ZipFile, contents: Manifest) -> None:
    database.execute("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")
    emptied = _switch_triggers(database, contents, "DISABLE")
    database.execute(sql.SQL("TRUNCATE {}").format(sql.SQL(", ").join(emptied)))
    for month in contents.months:
        _make_partition(database, month)
    for table, columns in contents.tables.items():
        listed = sql.SQL(", ").join(map(sql.Identifier, columns))
        query = sql.SQL("COPY {} ({}) FROM STDIN").format(sql.Identifier(table), listed)
        with archive.open(rows_of(table)) as member, database.cursor().copy(query) as rows:
            while chunk := member.read(2**20):
                rows.write(chunk)
    for name, value in contents.sequences.items():
        # Never backwards: a sequence is not rolled back if the restore then fails.
        database.execute(
            "SELECT setval(%(name)s, greatest(%(value)s, nextval(%(name)s)))", {"name": name, "value": value}
        )
    database.execute("SET CONSTRAINTS ALL IMMEDIATE")
    _switch_triggers(database, contents, "ENABLE")


def _switch_triggers(database: psycopg.Connection, contents: Manifest, switch: str) -> list[sql.Identifier]:
    found = [one.name for one in tables.relations(database, *contents.tables) if not one.is_sequence]
    switched = [sql.Identifier(name) for name in found if name != "django_migrations"]
    for table in switched:
        database.execute(sql.SQL("ALTER TABLE {} {} TRIGGER USER").format(table, sql.SQL(switch)))
    return switched


def _make_partition(database: psycopg.Connection, month: str) -> None:
    name = f"reach_ledger_{month}"
    if re.fullmatch(r"\d{4}_\d{2}", month) and database.execute(
        "SELECT to_regclass(%s)", [name]
    ).fetchone() == (None,):
        first = date(int(month[:4]), int(month[5:]), 1)
        bounds = [f"{day} 00:00Z" for day in (first, (first + timedelta(days=31)).replace(day=1))]
        create = sql.SQL("CREATE TABLE {} PARTITION OF reach_ledger FOR VALUES FROM ({}) TO ({})")
        database.execute(create.format(sql.Identifier(name), *bounds))
        database.execute("SELECT reach_ledger_protect(%s)", [name])
