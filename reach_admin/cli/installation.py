"""Opening the installation for a command: its database, Django, and migrations."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from reach_admin import home
from reach_admin.errors import Unavailable

if TYPE_CHECKING:
    from reach_admin.cli.postgres import EmbeddedPostgres
    from reach_admin.people.actor import Actor

OLDEST_POSTGRES = 15


def database() -> AbstractContextManager["EmbeddedPostgres | None"]:
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    from reach_admin.cli.postgres import EmbeddedPostgres

    if home.is_embedded():
        return EmbeddedPostgres()
    try:
        named = conninfo_to_dict(home.database_url()).get("dbname")
    except ProgrammingError:
        named = None
    if not named:
        raise Unavailable(
            "REACH_DATABASE_URL should look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE."
        )
    return nullcontext()


def set_up_django() -> None:
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "reach_admin.settings"
    django.setup()


@contextmanager
def opened(*, migrated: bool = True) -> Iterator["Actor"]:
    """Works whether or not a server is running, and brings a new or older database up to date."""
    import django.db
    import psycopg

    with database():
        set_up_django()
        from reach_admin.people.actor import Actor

        try:
            if migrated:
                _migrate()
            yield Actor.command_line()
        except (django.db.OperationalError, psycopg.OperationalError) as error:
            raise Unavailable(f"The database cannot be reached: {str(error).splitlines()[0]}") from None
        finally:
            close_django()


def close_django() -> None:
    import django.db

    from reach_admin.gateway.runtime import Runtime

    Runtime.stop_background()
    django.db.connection.close()
    django.db.connection.close_pool()  # type: ignore[attr-defined]


def _migrate() -> None:
    import psycopg
    from django.conf import settings
    from django.core.management import call_command
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    from reach_admin.registry.models import Installation

    # On a connection of its own, which fails at once and with its cause where the pool would only time out.
    with psycopg.connect(settings.CONNINFO) as guard:
        if guard.info.server_version < OLDEST_POSTGRES * 10_000:
            raise Unavailable(f"Postgres {OLDEST_POSTGRES} or newer is needed.")
        if guard.info.parameter_status("server_encoding") != "UTF8":
            raise Unavailable("The database's encoding must be UTF8.")
        guard.execute("SELECT pg_advisory_xact_lock(hashtext('reach_migrate'))")
        executor = MigrationExecutor(connection)
        loader = executor.loader
        if any(
            name not in loader.graph.nodes
            for name in loader.applied_migrations
            if name[0] in loader.migrated_apps
        ):
            raise Unavailable("This database was written by a newer Agent-Reach. Upgrade before using it.")
        if executor.migration_plan(loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, skip_checks=True)
    # Fails now, and with its cause, if this is not the secret key that the database was written with.
    Installation.objects.get().unsealed()
