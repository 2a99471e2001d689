"""An external Postgres over TLS, used as a role that does not own the ledger."""

from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from django.core.checks import WARNING

from reach_admin.celery import broker_trouble
from reach_admin.cli.schema import roles
from reach_admin.cli.schema.advice import advice
from reach_admin.cli.schema.server import connected
from reach_admin.errors import Unavailable
from tests.external.work import complaints, does_its_work, refusal, with_variables
from tests.support.gateway import call_id
from tests.support.loopback_tls import self_signed
from tests.support.upstream import Upstream

HTTPS = {"REACH_PUBLIC_URL": "https://reach.example.com"}


@pytest.fixture(scope="module")
def worked(installation):
    with Upstream() as upstream, installation().running(workers=1) as gateway:
        yield does_its_work(gateway, upstream)


def as_owner(gateway, server):
    return with_variables(gateway, REACH_DATABASE_OWNER_URL=server.url(gateway.database, "owner"))


def month(ahead):
    return f"{datetime.now(UTC).replace(day=15) + timedelta(days=30 * ahead):%Y_%m}"


def test_every_connection_is_the_runtime_role_over_tls_and_nothing_is_refused(worked, server):
    connections = """SELECT DISTINCT usename, ssl, application_name FROM pg_stat_activity
        JOIN pg_stat_ssl USING (pid) WHERE datname = %s AND backend_type = 'client backend'
            AND application_name <> ''"""
    assert server.sql(connections, worked.gateway.database) == [("runtime", True, "agent-reach")]
    assert server.sql("SELECT last_value > 1 FROM pgmq.q_reach_msg_id_seq", database=worked.gateway.database)[
        0
    ][0]
    assert complaints(worked.gateway) == []
    with pytest.raises(psycopg.OperationalError, match="no encryption"):
        psycopg.connect(server.url("owner", "runtime", sslmode="disable"))


def test_a_server_with_another_certificate_is_refused_also_by_the_broker(
    installation, server, tmp_path, monkeypatch
):
    stranger = self_signed(tmp_path).certificate
    gateway = installation(lambda name: server.url(name, "runtime", sslrootcert=stranger))
    assert "certificate verify failed" in refusal(gateway, "init")
    monkeypatch.setenv("REACH_DATABASE_URL", gateway.database_url)
    assert broker_trouble() is None
    monkeypatch.setenv("REACH_DATABASE_URL", gateway.environment["REACH_DATABASE_URL"])
    assert broker_trouble()


def test_the_runtime_role_makes_partitions_ahead_and_cannot_alter_any(worked, server):
    gateway, newest = worked.gateway, f"reach_ledger_{month(3)}"
    server.sql(f"DROP TABLE {newest}", database=gateway.database)
    # The function runs as the owner, and must not take the caller's table for the real one.
    gateway.sql("CREATE TEMP TABLE reach_ledger (); SELECT reach_ledger_make_partitions()")
    ledger = [name for (name,) in gateway.sql("SELECT relid::text FROM pg_partition_tree('reach_ledger')")]
    assert {newest, "reach_ledger", "reach_ledger_default"} < set(ledger)

    statements = [
        "DELETE FROM {}",
        "UPDATE {} SET {column} = {column}",
        "TRUNCATE {}",
        "DROP TABLE {}",
        "ALTER TABLE {} DISABLE TRIGGER append_only",
        "DROP TRIGGER append_only ON {}",
        "CREATE OR REPLACE TRIGGER append_only AFTER INSERT ON {} EXECUTE FUNCTION reach_ledger_refuse()",
    ]
    attempts = [
        statement.format(table, column="facts" if table in ledger else "hash")
        for table in [*ledger, "reach_leaf", "reach_node"]
        for statement in statements
    ]
    attempts += [
        f"ALTER TABLE reach_ledger DETACH PARTITION {newest}",
        "DROP FUNCTION reach_ledger_refuse CASCADE",
        "SET session_replication_role = replica",
        "SELECT setval('reach_ledger_id', 1)",
        "DELETE FROM django_migrations",
        "CREATE TABLE beside ()",
        "DROP SCHEMA public CASCADE",
    ]
    with psycopg.connect(gateway.database_url, autocommit=True) as runtime:
        for attempt in attempts:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                runtime.execute(attempt)


def test_the_runtime_role_erases_and_backs_up_and_the_owner_archives_and_restores(
    worked, installation, server, tmp_path
):
    gateway, file, read = worked.gateway, tmp_path / "reach.backup", worked.get()
    gateway.admin.post("audit/erase", subject={"call_id": call_id(read)}).raise_for_status()
    assert [entry["body"] for entry in gateway.ledger(read)] == [None]
    server.sql("CREATE TABLE another_programs (id serial)", database=gateway.database)
    gateway.run("backup", file)
    assert "REACH_DATABASE_OWNER_URL" in refusal(gateway, "audit", "archive", "2026-01", tmp_path / "month")

    other = installation()
    assert "REACH_DATABASE_OWNER_URL" in refusal(other, "restore", file, "--replace")
    assert "ledger is intact" in as_owner(other, server).run("restore", file, "--replace").stdout
    assert other.ledger(read) == gateway.ledger(read)


def test_the_runtime_role_is_told_when_the_owner_must_migrate_or_grant(installation, server):
    gateway = installation()
    server.sql("REVOKE INSERT ON reach_ledger FROM runtime", database=gateway.database)
    assert "lacks rights on reach_ledger. Run `agent-reach init` with" in refusal(gateway, "init")
    server.sql(
        "DELETE FROM django_migrations WHERE app = 'sessions'; DROP TABLE django_session",
        database=gateway.database,
    )
    assert "needs migrating" in refusal(gateway, "start", "--port", gateway.port)
    assert "is for `init`" in refusal(as_owner(gateway, server), "start", "--port", gateway.port)
    as_owner(gateway, server).run("init")
    assert gateway.sql("SELECT count(*) FROM django_session") == [(0,)]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("ALTER ROLE unfit SUPERUSER", "superuser"),
        ("ALTER ROLE unfit NOINHERIT; GRANT owner TO unfit", "owns the ledger"),
        ("ALTER SCHEMA public OWNER TO unfit; GRANT ALL ON SCHEMA public TO owner", "or the schema"),
        ("GRANT CREATE ON SCHEMA public TO PUBLIC", "CREATE on"),
        ("GRANT pg_write_all_data TO unfit", "TRUNCATE or TRIGGER"),
        ("GRANT pg_execute_server_program TO unfit", "server's files"),
        ("ALTER DEFAULT PRIVILEGES FOR ROLE owner GRANT ALL ON TABLES TO unfit", "each new partition"),
    ],
)
def test_a_role_that_could_alter_the_ledger_is_not_made_the_runtime_role(worked, server, given, cause):
    with server.superuser(worked.gateway.database) as owner, owner.transaction(force_rollback=True):
        owner.execute(f"CREATE ROLE unfit; {given}; SET LOCAL ROLE owner")
        with pytest.raises(Unavailable, match=cause):
            roles.grant(owner, "unfit")


def test_check_deploy_is_clean_and_says_what_weakens_it(installation, server, monkeypatch):
    gateway = installation(**HTTPS)

    def told(url):
        monkeypatch.setenv("REACH_DATABASE_URL", url)
        return [(one.is_serious(WARNING), one.msg) for one in advice()]

    with server.setting("fsync", "on"):
        clean = gateway.run("check", "--deploy")
        assert (clean.stdout, clean.stderr) == ("No problems found.\n", "")
        assert told(server.url(gateway.database, "owner", sslmode="require")) == [
            (False, "The gateway runs as owner, which owns the ledger and so could drop it."),
            (False, "The database's identity is not verified."),
        ]
    server.sql("GRANT TRUNCATE ON reach_ledger_default TO PUBLIC", database=gateway.database)
    [(fails, power), (also_fails, fsync)] = told(gateway.database_url)
    assert (fails, also_fails, "TRUNCATE" in power, "fsync off" in fsync) == (True,) * 4


def test_a_read_only_database_or_another_encoding_is_refused(server):
    server.sql("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    read_only = server.url("postgres", "runtime", options="-c default_transaction_read_only=on")
    for url, cause in ((read_only, "read-only"), (server.url("latin", "runtime"), "UTF8")):
        with pytest.raises(Unavailable, match=cause), connected(url):
            pass
