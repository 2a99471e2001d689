"""The data folder, embedded Postgres included, on a small file system that fills up."""

import errno
import subprocess
from contextlib import suppress

import psycopg
import pytest

from tests.faults.traffic import SERVED, under_load
from tests.support.gateway import Gateway
from tests.support.servers import eventually

SENT_AND_TAKEN = """SELECT FROM pgmq.q_reach_msg_id_seq
    WHERE last_value >= %s AND NOT EXISTS (SELECT FROM pgmq.q_reach WHERE msg_id = %s)"""


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "home").mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=128m,mode=700", "tmpfs", folder]
    if (mounted := subprocess.run(command, capture_output=True, text=True)).returncode:
        pytest.skip(f"a tmpfs cannot be mounted here: {mounted.stderr.strip()}")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    assert disk.is_mount()
    with (disk / "filler").open("ab", buffering=0) as filler, pytest.raises(OSError) as full:
        while True:
            filler.write(bytes(2**20))
    assert full.value.errno == errno.ENOSPC


def has_crashed_for_good(gateway):
    """Postgres's next record then needs a new file of the write-ahead log, for which there is no room."""
    fill(gateway.home)
    with suppress(psycopg.OperationalError):
        gateway.sql("SELECT pg_logical_emit_message(false, 'test', ''), pg_switch_wal()")
    return "the disk is full" in gateway.log.read_text()


@pytest.mark.timeout(400)
def test_a_full_disk_gives_503s_until_there_is_room_again(small_disk):
    with Gateway(small_disk).running(workers=1) as gateway:
        gateway.admin = gateway.approver = gateway.person("admin", "approver")
        with under_load(gateway, [gateway]) as traffic:
            fill(small_disk)
            traffic.wait_for({503}, ["read", "write", "mcp"])
            eventually(lambda: has_crashed_for_good(gateway), seconds=90)
            traffic.wait_for({503})
            (small_disk / "filler").unlink()
        assert traffic.statuses() == {*SERVED, 503}
        assert traffic.errors <= {"unavailable", "interrupted"}
        # The broker is in this database too, and carries ticks again.
        [(tick,)] = gateway.sql("SELECT last_value + 1 FROM pgmq.q_reach_msg_id_seq")
        eventually(lambda: gateway.sql(SENT_AND_TAKEN, tick, tick), seconds=90)
        gateway.run("audit", "verify")
