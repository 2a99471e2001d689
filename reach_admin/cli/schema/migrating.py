"""Bringing a new or older database up to date, and refusing a newer one."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from reach_admin import home
from reach_admin.cli.schema import roles, server
from reach_admin.errors import Unavailable


def bring_up_to_date() -> None:
    with exclusively() as runtime:
        role = roles.name(runtime)
        if home.owner_url():
            with roles.as_owner("Migrating") as owner:
                _migrate_if_behind()
                roles.grant(owner, role)
                schema = "SELECT current_schema()"
                if runtime.execute(schema).fetchall() != owner.execute(schema).fetchall():
                    raise Unavailable(f"Give {role} the same search_path as the owner, {roles.name(owner)}.")
        elif roles.is_owner(runtime):
            _migrate_if_behind()
        else:
            lacking = roles.lacking(runtime)
            if "django_migrations" not in lacking and is_behind():
                raise Unavailable(f"The database needs migrating, which {role} may not do. {roles.RUN_INIT}")
            if lacking:
                raise Unavailable(f"The role {role} lacks rights on {lacking[0]}. {roles.RUN_INIT}")


@contextmanager
def exclusively() -> Iterator[psycopg.Connection]:
    """Every other command, on any machine, waits to open the database until the block ends."""
    with server.connected(home.database_url()) as guard:
        guard.execute("SET statement_timeout = 0; SET lock_timeout = 0; SET idle_session_timeout = 0")
        guard.execute("SELECT pg_advisory_lock(hashtext('reach_migrate'))")
        yield guard


def is_behind() -> bool:
    """Raises Unavailable if it is ahead."""
    executor = MigrationExecutor(connection)
    loader = executor.loader
    ours = (name for name in loader.applied_migrations if name[0] in loader.migrated_apps)
    if any(name not in loader.graph.nodes for name in ours):
        raise Unavailable("This database was written by a newer Agent-Reach. Upgrade before using it.")
    return bool(executor.migration_plan(loader.graph.leaf_nodes()))


def migrate() -> None:
    # The command, because it also makes the permissions of new models.
    call_command("migrate", verbosity=0, skip_checks=True)


def _migrate_if_behind() -> None:
    if is_behind():
        migrate()
