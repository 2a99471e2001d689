"""What each release stored opens whole in today's code. `making.py` adds a release."""

import gzip
import json
import subprocess
from pathlib import Path
from zipfile import ZipFile

import pytest
import yaml
from pgmq.install import get_embedded_install_sql

from tests.support.accounts import Visitor, is_signed_in, totp
from tests.support.gateway import Agent, Gateway, Person, call_id
from tests.support.postgres import debian_postgres, postgres_program
from tests.upgrades.making import PROXY, UPSTREAM_TOKEN, send_event

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())
HELD = "SELECT id::text FROM reach_job WHERE state = 'pending_approval' AND operation = 'refund'"
SHAPE = """
    SELECT relname, attname, format_type(atttypid, atttypmod) FROM pg_class
    JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
    WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition
    UNION SELECT proname, 'function', prosrc FROM pg_proc WHERE pronamespace = 'public'::regnamespace
    UNION SELECT indexname, 'index', '' FROM pg_indexes
        WHERE schemaname = 'public' AND tablename !~ '^reach_ledger_[0-9]'
    UNION SELECT codename, 'permission', '' FROM auth_permission"""


@pytest.fixture(scope="module")
def server():
    with debian_postgres() as running:
        yield running


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def expected(release):
    return json.loads((release / "expected.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def left(release, server, tmp_path_factory):
    """The database and keys as the release left them, with the time that has passed since taken away."""
    url = server.database(f"release_{release.name.replace('.', '_')}")
    load = [postgres_program("pg_restore"), "--no-owner", "--exit-on-error", f"--dbname={url}"]
    subprocess.run(load, input=gzip.decompress((release / "database.dump.gz").read_bytes()), check=True)
    with ZipFile(release / "reach.backup") as backup:
        keys = backup.read("secret_key").decode()
    gateway = Gateway(tmp_path_factory.mktemp("left") / "home", REACH_DATABASE_URL=url, REACH_SECRET_KEY=keys)
    gateway.database_url = url
    gateway.sql(f"{get_embedded_install_sql()}; SELECT pgmq.create('reach')")
    for table in ("reach_job", "reach_event", "people_personaltoken"):
        gateway.sql(f"UPDATE {table} SET expires_at = now() + interval '1 day'")
    return gateway


def holds(actual, wanted):
    """Later versions may say more."""
    if isinstance(wanted, dict):
        return all(name in actual and holds(actual[name], value) for name, value in wanted.items())
    return actual == wanted


def extends_checkpoint(gateway, expected, folder):
    (folder / "checkpoint").write_text(expected["checkpoint"], "utf-8")
    verified = gateway.run("audit", "verify", "--checkpoint", folder / "checkpoint").stdout
    return "1 with erased bodies" in verified and "extends the checkpoint" in verified


def test_its_database_is_migrated_and_what_waited_runs(left, expected, gateway, upstream, tmp_path):
    left.environment[PROXY] = upstream.url
    admin, first, second = (Person(left, token, name) for name, token in expected["tokens"].items())
    agent, calls = Agent(left, expected["key"], "support"), expected["calls"]
    with left.running(workers=1):
        assert set(left.sql(SHAPE)) == set(gateway.sql(SHAPE))
        assert holds(admin.get("config").json(), yaml.safe_load(expected["configuration"]))
        for call in calls.values():
            state = agent.state(call["id"])
            assert (state["status"], state["data"]) == (call["status"], call["data"])
        assert Agent(left, expected["revoked key"], "support").call("hooks.events.poll")["code"] == 401
        send_event(left, "after")
        assert [one["id"] for one in agent.call("hooks.events.poll")["data"]["events"]] == ["before", "after"]

        visitor = Visitor(left)
        visitor.submit(visitor.sign_in(first.name).headers["location"], code=totp(expected["authenticator"]))
        assert is_signed_in(visitor)

        repeat = {"order_id": "done", "amount": 1, "note": "退款"}
        assert call_id(agent.call("orders.refund", repeat, key="once")) == calls["done"]["id"]
        for (waiting,) in left.sql(HELD):
            second.approve(waiting).raise_for_status()
        ends = [agent.outcome(calls[name]["id"])["status"] for name in ("held", "half approved", "flow")]
        assert ends == ["succeeded"] * 3
        sent = {one.path: one.json for one in upstream.requests("POST")}
        assert (upstream.count("POST"), sent["/orders/held/refunds"]) == (3, {"amount": 200, "note": "退款"})
        assert {one.headers["Authorization"] for one in upstream.seen} == {f"Bearer {UPSTREAM_TOKEN}"}
        assert extends_checkpoint(left, expected, tmp_path)


def test_its_backup_restores_over_an_installation_of_another_version(
    release, expected, left, gateway, tmp_path
):
    # Makes the versions differ even while no migration has been added since the release.
    left.sql("DELETE FROM django_migrations WHERE app = 'sessions'; DROP TABLE django_session")
    before, whole = left.sql("SELECT * FROM reach_job ORDER BY id"), (release / "reach.backup").read_bytes()
    middle = whole.index(b"tables/reach_ledger") + 1000
    (tmp_path / "damaged").write_bytes(whole[:middle] + bytes(8) + whole[middle + 8 :])
    assert "is damaged" in left.run("restore", tmp_path / "damaged", "--replace", check=False).stderr
    assert left.sql("SELECT * FROM reach_job ORDER BY id") == before
    assert "ledger is intact" in left.run("restore", release / "reach.backup", "--replace").stdout

    assert set(left.sql(SHAPE)) == set(gateway.sql(SHAPE))
    with ZipFile(release / "reach.backup") as backup:
        rows = {
            name[7:]: backup.read(name).count(b"\n")
            for name in backup.namelist()
            if name.startswith("tables/")
        }
    for table in ("people_user", "access_key", "registry_connector", "reach_job", "reach_event"):
        assert left.sql(f"SELECT count(*) FROM {table}") == [(rows[table],)]
    states = dict(left.sql("SELECT id::text, state FROM reach_job"))
    found = [states[expected["calls"][name]["id"]] for name in ("done", "held", "half approved")]
    assert found == ["succeeded", "unknown", "unknown"]
    assert extends_checkpoint(left, expected, tmp_path)
