"""The small parts that keep an outage from piling up waiting callers, or lines in the log."""

import asyncio
import json
import logging
import socket
from contextvars import copy_context

import psycopg
from django.test import override_settings

from reach_admin import logs
from reach_admin.database import Link


async def test_callers_in_line_share_one_attempt_to_reach_a_database_that_hangs():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"host=127.0.0.1 port={silent.getsockname()[1]} connect_timeout=2"
        with override_settings(CONNINFO=address):
            link = Link()
            errors = await asyncio.gather(*(link.fetch("SELECT") for _ in range(20)), return_exceptions=True)
    assert all(isinstance(one, psycopg.OperationalError) for one in errors)
    assert sum(isinstance(one, psycopg.errors.ConnectionTimeout) for one in errors) == 1


def test_repeated_lines_are_counted_but_a_calls_own_all_pass(monkeypatch):
    now = 0
    monkeypatch.setattr(logs, "monotonic", lambda: now)
    repeats = logs.Repeats()

    def passed(times, line=1):
        records = [logging.makeLogRecord({"msg": "away", "lineno": line}) for _ in range(times)]
        return [json.loads(logs.JsonFormatter().format(one)) for one in records if repeats.filter(one)]

    assert (len(passed(50)), len(passed(1, line=2))) == (3, 1)
    in_a_call = copy_context()
    in_a_call.run(logs.trace_id.set, "a-trace")
    assert len(in_a_call.run(passed, 50)) == 50
    now = 61
    assert [one.get("left_out") for one in passed(5)] == [47, None, None]
