"""Opening the installation for a command: its database, Django, and migrations."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from reach_admin import home
from reach_admin.errors import Unavailable

if TYPE_CHECKING:
    from reach_admin.cli.postgres import EmbeddedPostgres
    from reach_admin.people.actor import Actor


def database() -> AbstractContextManager[EmbeddedPostgres | None]:
    from reach_admin.cli.postgres import EmbeddedPostgres

    home.refuse_root_in_anothers_folder()
    if home.is_embedded():
        if home.owner_url():
            raise Unavailable("REACH_DATABASE_OWNER_URL needs REACH_DATABASE_URL, for the runtime role.")
        return EmbeddedPostgres()
    _require_url("REACH_DATABASE_URL", home.database_url())
    if owner := home.owner_url():
        _require_url("REACH_DATABASE_OWNER_URL", owner)
    return nullcontext()


def set_up_django() -> None:
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "reach_admin.settings"
    django.setup()


@contextmanager
def opened(*, migrated: bool = True) -> Iterator[Actor]:
    """Works whether or not a server is running, and brings a new or older database up to date."""
    import django.db
    import psycopg

    from reach_admin import broker

    broker.celery_settings()  # A URL that cannot work is refused before anything is started.
    with database():
        set_up_django()
        from reach_admin.cli.schema.migrating import bring_up_to_date
        from reach_admin.people.actor import Actor
        from reach_admin.registry.models import Installation

        try:
            if migrated:
                bring_up_to_date()
                # Fails now, and with its cause, if the database was written with another secret key.
                Installation.objects.get().unsealed()
            yield Actor.command_line()
        except (django.db.OperationalError, psycopg.OperationalError) as error:
            raise Unavailable(f"The database cannot be reached: {str(error).splitlines()[0]}") from None
        finally:
            close_django()


def close_django() -> None:
    import django.db

    # Most commands never load the call path, which is too slow to import only to find nothing to stop.
    if runtime := sys.modules.get("reach_admin.gateway.runtime"):
        runtime.Runtime.stop_background()
    django.db.connection.close()
    django.db.connection.close_pool()  # type: ignore[attr-defined]


def _require_url(variable: str, url: str) -> None:
    from psycopg import ProgrammingError

    try:
        named = home.connection_options(url).get("dbname")
    except ProgrammingError:
        named = None
    if not named:
        raise Unavailable(f"{variable} should look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE.")
