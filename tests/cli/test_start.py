"""Starting, supervising and stopping, and what happens when the database goes away."""

import asyncio
import signal
import socket
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import psycopg
import pytest

from tests.support.gateway import Gateway, call_id
from tests.support.orders import Shop
from tests.support.servers import ended, eventually


def alive(processes):
    return [one for one in processes if not ended(one)]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """In a folder too deep for a socket's path, with a space and Chinese in its name."""
    with Gateway(tmp_path_factory.mktemp("start") / f"数据 {'long' * 20}").running(workers=1) as gateway:
        yield gateway


def test_the_first_start_is_private_and_says_how_to_create_an_admin(alone):
    assert "user create NAME --role admin" in alone.log.read_text()
    assert stat.S_IMODE(alone.home.stat().st_mode) == 0o700
    assert stat.S_IMODE((alone.home / "secret_key").stat().st_mode) == 0o600
    family = psutil.Process(alone.process.pid).children(recursive=True)
    listening = {
        one.laddr for child in alive(family) for one in child.net_connections() if one.status == "LISTEN"
    }
    assert listening == {("127.0.0.1", alone.port)}
    assert alone.sql("SHOW server_version")[0][0].startswith("18.")


def test_a_port_that_is_taken_is_refused_in_one_line(alone):
    done = alone.run("start", "--port", alone.port, check=False)
    assert (done.returncode, done.stderr.count("\n"), "already in use" in done.stderr) == (1, 1, True)


def test_headers_without_end_are_refused(alone):
    with socket.create_connection(("127.0.0.1", alone.port), timeout=30) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nX-Long: " + b"x" * 65536)
        assert b"past the limit of 64 KiB" in connection.makefile("rb").read()


def test_an_upload_past_the_limit_is_refused(alone):
    response = alone.admin.request("POST", "config", content=(b" " * 2**20 for _ in range(65)))
    assert (response.status_code, "64 MiB" in response.text) == (413, True)


def test_the_wrong_secret_key_is_refused(alone):
    done = Gateway(alone.home, REACH_SECRET_KEY="x" * 40).run("export", check=False)
    assert (done.returncode, "secret key" in done.stderr) == (1, True)


def test_a_database_from_a_newer_version_is_refused(alone):
    alone.sql("INSERT INTO django_migrations (app, name, applied) VALUES ('jobs', '9999_later', now())")
    done = alone.run("export", check=False)
    alone.sql("DELETE FROM django_migrations WHERE name = '9999_later'")
    assert (done.returncode, "newer" in done.stderr) == (1, True)


def test_a_start_that_waits_for_anothers_migration_can_be_stopped(alone):
    second = Gateway(alone.home)
    with psycopg.connect(alone.database_url) as migrating:
        migrating.execute("SELECT pg_advisory_xact_lock(hashtext('reach_migrate'))")
        second.launch()
        eventually(lambda: alone.sql("SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))
        second.stop()
    assert second.process.returncode == 130


def test_a_child_that_dies_is_restarted(alone):
    for part in ("scheduler", "worker", "web"):
        [old] = alone.processes(part)
        old.kill()
        eventually(lambda part=part, old=old: [one for one in alone.processes(part) if one.pid != old.pid])
    eventually(alone.is_ready, seconds=90)


def test_a_lost_listen_connection_does_not_keep_a_revoked_key_alive(alone, upstream):
    made = Shop(alone, upstream)
    alone.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'")
    alone.admin.delete(f"keys/{made.agent.token[:12]}").raise_for_status()
    assert eventually(lambda: made.get()["code"] == 401)


def test_a_row_that_postgres_refuses_does_not_fail_its_neighbours(alone, upstream):
    made = Shop(alone, upstream)
    alone.sql("ALTER TABLE reach_call ADD CONSTRAINT poison CHECK (session_id <> 'poison') NOT VALID")
    with ThreadPoolExecutor(20) as pool:
        sessions = ["poison" if index % 5 == 0 else "fine" for index in range(60)]
        codes = list(
            pool.map(
                lambda session, number: made.refund(order_id=str(number), session_id=session)["code"],
                sessions,
                range(60),
            )
        )
    assert codes == [503 if session == "poison" else 0 for session in sessions]
    assert upstream.count() == sessions.count("fine")


def test_without_postgres_calls_get_503_and_no_write_goes_out(alone, upstream):
    made, outage = Shop(alone, upstream), threading.Event()

    async def in_flight(_):
        await asyncio.to_thread(outage.wait, 60)
        return {"refunded": True}

    upstream.on("POST /orders/early/refunds", in_flight)
    with ThreadPoolExecutor() as pool:
        early = pool.submit(made.refund, order_id="early")
        eventually(upstream.count)
        # The supervisor would otherwise start it again at once.
        alone.process.send_signal(signal.SIGSTOP)
        try:
            [postgres] = alone.processes("postgres")
            postgres.send_signal(signal.SIGINT)
            eventually(lambda: not alive([postgres]))
            outage.set()
            replies = [made.get(), made.refund(), early.result()]
            assert not alone.is_ready()
            assert alone.http.get(f"{alone.url}/healthz").status_code == 200
        finally:
            alone.process.send_signal(signal.SIGCONT)

    told = [(one["code"], one["status"], one["error"]["retryable"], one["data"]) for one in replies]
    assert told == [(503, "failed", True, None), (503, "failed", True, None), (503, "unknown", False, None)]
    assert upstream.count("POST") == 1
    eventually(lambda: made.refund()["code"] == 0, seconds=60)
    assert eventually(lambda: made.agent.state(replies[-1])["data"]) == {"refunded": True}


def test_sigterm_drains_and_leaves_no_process_and_the_data_is_there_afterwards(alone, upstream):
    async def slow(_):
        await asyncio.sleep(1.5)
        return {}

    upstream.on("POST", slow)
    made, family = Shop(alone, upstream), psutil.Process(alone.process.pid).children(recursive=True)
    with ThreadPoolExecutor() as pool:
        in_flight = pool.submit(made.refund, key="kept")
        eventually(upstream.count)
        alone.stop()
        assert (in_flight.result()["status"], alone.process.returncode) == ("succeeded", 0)
    assert alive(family) == []

    assert made.name in alone.run("export").stdout
    assert not (alone.home / "postgres" / "postmaster.pid").exists()
    alone.start(workers=1)
    assert call_id(made.refund(key="kept")) == call_id(in_flight.result())
    assert upstream.count() == 1


def test_killing_the_supervisor_leaves_no_process_either(alone):
    family = psutil.Process(alone.process.pid).children(recursive=True)
    alone.process.kill()
    assert eventually(lambda: not alive(family), seconds=90)


def test_an_external_database_that_is_down_is_named_in_one_line(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://reach:a-password@127.0.0.1:{closed.getsockname()[1]}/reach"
        done = Gateway(tmp_path, REACH_DATABASE_URL=url).run("init", check=False)
    assert (done.returncode, done.stderr.count("\n"), "cannot be reached" in done.stderr) == (1, 1, True)
    assert "a-password" not in done.stderr
    assert not (tmp_path / "postgres").exists()
