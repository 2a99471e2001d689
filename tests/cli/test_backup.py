"""Backing up, and restoring elsewhere: into an external Postgres 15 with an owner and a runtime role."""

import asyncio
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from tests.support.gateway import Gateway, call_id
from tests.support.orders import Shop
from tests.support.postgres import debian_postgres
from tests.support.servers import eventually

TOKEN = "the-upstream-token"


def test_a_restore_keeps_everything_and_reruns_no_write(own_gateway, upstream, tmp_path):
    file, gateway = tmp_path / "reach.backup", own_gateway.start(workers=1)
    rules = [{"allow": "@.*"}, {"hold": "@.refund", "when": "payload.amount > 100"}]
    settings = {"auth": {"type": "bearer", "token": TOKEN}}
    made = Shop(gateway, upstream, rules=rules, settings=settings, resilience={"timeout": 120, "attempts": 1})
    upstream.on("POST /orders/busy/refunds", 429)
    dead = made.refund(500, "busy")
    gateway.approver.approve(dead).raise_for_status()
    assert made.agent.outcome(dead)["status"] == "dead"
    upstream.seen.clear()
    done, held = made.refund(1, key="done"), made.refund(500)
    upstream.on("POST /orders/slow/refunds", lambda _: asyncio.to_thread(eventually, file.exists, 100))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(made.refund, 2, "slow")
        eventually(lambda: upstream.count() == 2)
        gateway.run("backup", file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "exists" in gateway.run("backup", file, check=False).stderr
    assert "running" in gateway.run("restore", file, "--replace", check=False).stderr
    origin = gateway.sql("SELECT origin FROM reach_log")
    gateway.stop()
    assert "--replace" in gateway.run("restore", file, check=False).stderr
    assert "ledger is intact" in gateway.run("restore", file, "--replace").stdout

    with debian_postgres() as server:
        owner, runtime = server.database(), server.url(role=server.role("runtime"))
        moved = Gateway(tmp_path / "elsewhere", REACH_DATABASE_URL=runtime, REACH_DATABASE_OWNER_URL=owner)
        restored = moved.run("restore", file)
        moved.database_url = moved.environment.pop("REACH_DATABASE_OWNER_URL")
        assert "ledger is intact" in restored.stdout
        assert "revoke again" in restored.stderr
        with moved.running(workers=1):
            made.agent.gateway = gateway.admin.gateway = moved
            assert not (moved.home / "postgres").exists()
            assert moved.sql("SELECT origin FROM reach_log") != origin
            assert {made.agent.state(one)["status"] for one in (held, dead, running.result())} == {"unknown"}
            assert call_id(made.refund(1, key="done")) == call_id(done)
            assert (made.get()["code"], made.refund()["error"]["type"]) == (0, "paused")
            assert upstream.seen[-1].headers["Authorization"] == f"Bearer {TOKEN}"
            assert upstream.count("POST") == 2
            with pytest.raises(psycopg.errors.RaiseException):
                moved.sql("DELETE FROM reach_ledger")
            gateway.admin.put("writes/pause", paused=False).raise_for_status()
            moved.settle()
            assert made.refund(3, wait=30)["status"] == "succeeded"


def test_a_file_that_is_no_backup_is_refused_before_anything_is_touched(own_gateway, tmp_path):
    (tmp_path / "notes.txt").write_text("not a backup")
    done = own_gateway.run("restore", tmp_path / "notes.txt", check=False)
    assert (done.returncode, "not a whole" in done.stderr, own_gateway.home.exists()) == (1, True, False)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write in another user's data folder")
def test_root_writes_no_key_where_the_gateways_own_user_could_not_read_it(own_gateway):
    own_gateway.home.mkdir()
    (key := own_gateway.home / "secret_key").write_text("k" * 40)
    os.chown(key, 4321, 4321)
    backup = Path(__file__).parents[1] / "upgrades/releases/0.1.0/reach.backup"
    for command in (["audit", "rotate-key"], ["restore", backup]):
        assert "Run this as that user" in own_gateway.run(*command, check=False).stderr
    assert (list(own_gateway.home.iterdir()), key.stat().st_uid) == ([key], 4321)
