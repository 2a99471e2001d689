"""A database of its own for a test that damages or thins out the ledger, on the shared gateway's server."""

import secrets
from contextlib import contextmanager

import pytest
from django.core.management import call_command
from django.db import connection, transaction
from psycopg.conninfo import make_conninfo

from reach_admin.cli.installation import close_django
from tests.benchmarks import history
from tests.support.gateway import Gateway

CALLS = 300


@contextmanager
def _using(name):
    shared = connection.settings_dict["NAME"]
    close_django()
    connection.settings_dict["NAME"] = name
    try:
        yield
    finally:
        close_django()
        connection.settings_dict["NAME"] = shared


def _template(gateway):
    if not gateway.sql("SELECT 1 FROM pg_database WHERE datname = 'history'"):
        gateway.sql("CREATE DATABASE history")
        with _using("history"):
            call_command("migrate", verbosity=0, skip_checks=True)
            history.fill(CALLS, days=100, connectors=3, agents=6)
    return "history"


@pytest.fixture
def ledger(gateway):
    """The ORM reads a sealed history of 100 days, and so do the commands of the Gateway that this gives."""
    name = f"ledger_{secrets.token_hex(4)}"
    gateway.sql(f"CREATE DATABASE {name} TEMPLATE {_template(gateway)}")
    with _using(name):
        yield Gateway(gateway.home, REACH_DATABASE_URL=make_conninfo(gateway.database_url, dbname=name))


def as_superuser(*statements):
    """With triggers disabled."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")
        for statement in statements:
            cursor.execute(statement)
        cursor.execute("SET LOCAL session_replication_role = origin")
