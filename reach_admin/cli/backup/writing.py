import os
from io import BufferedWriter
from pathlib import Path
from tempfile import NamedTemporaryFile
from zipfile import ZIP_DEFLATED, ZipFile

import psycopg
from django.conf import settings
from django.utils import timezone
from psycopg import sql

from reach_admin.audit.proof import sealing
from reach_admin.audit.recording import record
from reach_admin.cli.backup import keys, manifest
from reach_admin.cli.schema import tables
from reach_admin.errors import Conflict
from reach_admin.people.actor import Actor

# Heartbeats and sign-in sessions would be wrong after a restore. Migrations are in the manifest.
_LEFT_OUT = ("reach_process", "django_session", "django_migrations", "django_migrations_id_seq")
_COLUMNS = """
    SELECT name, array_agg(attname::text ORDER BY attnum) FROM unnest(%s::text[]) AS name
    JOIN pg_attribute ON attrelid = name::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    GROUP BY name ORDER BY name"""
_MONTHS = r"SELECT substring(relid::text, '\d{4}_\d{2}$') FROM pg_partition_tree('reach_ledger')"
_SEQUENCES = """
    SELECT sequencename, last_value FROM pg_sequences
    WHERE schemaname = current_schema() AND sequencename = ANY (%s) AND last_value IS NOT NULL"""


def write_backup(actor: Actor, file: Path) -> None:
    """From one snapshot, while calls go on. The file appears whole or not at all, readable by its owner."""
    if file.exists():
        raise Conflict(f"{file} exists, and a backup never replaces a file.")
    with NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}.") as draft:
        record(actor, "backup.made")
        sealing.checkpoint()
        with (
            psycopg.connect(settings.CONNINFO) as database,
            ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            database.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            database.execute(tables.WITHOUT_TIMEOUTS)
            contents = _contents(database)
            for table, columns in contents.tables.items():
                _write_rows(database, archive, table, columns)
            archive.writestr(manifest.SECRETS, "\n".join(keys.secrets_in_use()))
            archive.writestr(manifest.NAME, contents.model_dump_json(indent=1))
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, file)


def _contents(database: psycopg.Connection) -> manifest.Manifest:
    # Unlogged tables hold only leases.
    kept = [one for one in tables.relations(database) if one.is_logged and one.name not in _LEFT_OUT]
    with_rows = [one.name for one in kept if not one.is_sequence and not one.is_partition]
    return manifest.Manifest(
        format=manifest.FORMAT,
        made_at=timezone.now().isoformat(timespec="seconds"),
        migrations=database.execute("SELECT app, name FROM django_migrations ORDER BY id").fetchall(),
        tables=dict(database.execute(_COLUMNS, [with_rows]).fetchall()),
        months=[month for (month,) in database.execute(_MONTHS) if month],
        sequences=dict(database.execute(_SEQUENCES, [[one.name for one in kept]]).fetchall()),
    )


def _write_rows(database: psycopg.Connection, archive: ZipFile, table: str, columns: list[str]) -> None:
    listed = sql.SQL(", ").join(map(sql.Identifier, columns))
    query = sql.SQL("COPY (SELECT {} FROM {}) TO STDOUT").format(listed, sql.Identifier(table))
    with (
        database.cursor().copy(query) as rows,
        BufferedWriter(archive.open(manifest.rows_of(table), "w", force_zip64=True), 2**20) as member,
    ):
        member.writelines(rows)
