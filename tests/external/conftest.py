"""Postgres 15 that takes only TLS. The role `owner` has the tables, and the gateway runs as `runtime`."""

from itertools import count

import pytest

from tests.support.gateway import Gateway, Person
from tests.support.postgres import debian_postgres

SECRET_KEY = "a secret key for tests of an external database".replace(" ", "-")


@pytest.fixture(scope="session")
def server():
    with debian_postgres(tls=True) as running:
        running.database("owner")
        running.role("runtime")
        yield running


@pytest.fixture(scope="session")
def installation(server, tmp_path_factory):
    """Makes a Gateway, not yet started, on a copy of one migrated database that has an admin."""
    numbers = count()

    def on(database, **environment):
        environment.setdefault("REACH_DATABASE_URL", server.url(database, "runtime"))
        gateway = Gateway(
            tmp_path_factory.mktemp("external") / "home", REACH_SECRET_KEY=SECRET_KEY, **environment
        )
        gateway.database, gateway.database_url = database, server.url(database, "runtime")
        return gateway

    first = on("owner", REACH_DATABASE_OWNER_URL=server.url("owner", "owner"))
    first.run("user", "create", "admin", "--role=admin", "--role=approver")
    token = first.run("user", "token", "admin").stdout.strip()

    def copy(url=None, **environment):
        name = f"copy_{next(numbers)}"
        server.sql(f"CREATE DATABASE {name} OWNER owner TEMPLATE owner")
        gateway = on(name, **environment, **({"REACH_DATABASE_URL": url(name)} if url else {}))
        gateway.admin = gateway.approver = Person(gateway, token, "admin")
        return gateway

    return copy
