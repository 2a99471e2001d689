"""Runs docs/examples as a reader would: the configuration is applied, and the script is given a key."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import grpc
import pytest
from google.protobuf import descriptor_pb2, message_factory
from grpc_tools import protoc

from reach_admin.config import files
from tests.support.dovecot import dovecot
from tests.support.radicale import radicale
from tests.support.sql_servers import Sqlite

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "docs" / "examples"
SHOWN = (EXAMPLES / "README.md").read_text("utf-8")


def configuration(example, **settings):
    document = files.read((EXAMPLES / example / "reach.yaml").read_bytes())
    for name, given in settings.items():
        document["connectors"][name.replace("_", "-")]["settings"] = given
    return document


def start(example, agent, *arguments):
    environment = {"REACH_URL": agent.gateway.url, "REACH_API_KEY": agent.token, "PYTHONUTF8": "1"}
    return subprocess.Popen(
        [sys.executable, EXAMPLES / example / "agent.py", *arguments],
        env={**os.environ, **environment, "PYTHONPATH": str(ROOT / "client")},
        stdout=subprocess.PIPE,
        encoding="utf-8",
    )


def finish(script):
    try:
        output, _ = script.communicate(timeout=60)
    finally:
        script.kill()
    assert script.returncode == 0
    return output


def run(*arguments):
    return finish(start(*arguments))


@pytest.fixture(scope="module")
def calendars(tmp_path_factory):
    with radicale(tmp_path_factory.mktemp("radicale")) as running:
        yield running


@contextmanager
def skills_service(folder):
    described = folder / "skills.binpb"
    protoc.main(
        ["protoc", f"-I{EXAMPLES / 'candidate'}", f"--descriptor_set_out={described}", "skills.proto"]
    )
    messages = message_factory.GetMessages(
        descriptor_pb2.FileDescriptorSet.FromString(described.read_bytes()).file
    )

    def match(raw, _):
        asked = messages["skills.v1.MatchRequest"].FromString(raw)
        missing = [skill for skill in asked.wanted if skill not in asked.offered]
        reply = messages["skills.v1.MatchReply"](score=1 - len(missing) / len(asked.wanted), missing=missing)
        return reply.SerializeToString()

    methods = {"Match": grpc.unary_unary_rpc_method_handler(match)}
    with ThreadPoolExecutor(2) as threads:
        server = grpc.server(threads, [grpc.method_handlers_generic_handler("skills.v1.Skills", methods)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield {"host": "127.0.0.1", "port": port, "security": "none", "descriptor_set": str(described)}
        finally:
            server.stop(0).wait()


def test_matching_a_candidate(gateway, upstream, calendars, tmp_path):
    upstream.on(
        "GET /candidates/c-7", {"name": "候选人 7", "phone": "138", "skills": ["python", "sql", "grpc"]}
    )
    upstream.on("GET /roles/r-1", {"title": "Backend engineer", "skills": ["python", "sql", "grpc", "go"]})
    calendar = calendars.add_calendar()
    interviews = calendars.settings(calendar, timezone="Asia/Shanghai")
    with skills_service(tmp_path) as skills:
        gateway.apply(
            **configuration("candidate", talent={"url": upstream.url}, skills=skills, interviews=interviews)
        )
        arguments = (
            "candidate",
            gateway.key("recruiter"),
            "c-7",
            "r-1",
            "2030-03-04T10:00",
            "2030-03-04T11:00",
        )
        booked = run(*arguments)
        assert "Interview booked" in booked
        assert booked in SHOWN
        assert "No interview" in run(*arguments)
    [event] = calendars.files(calendar)
    assert "候选人 7" in event.read_text("utf-8")


def test_support(gateway, upstream, tmp_path):
    database = Sqlite(tmp_path / "orders.db")
    database.run("""CREATE TABLE orders (id integer, customer_id text, tracking_no text, phone text);
        INSERT INTO orders VALUES (10086, 'u-1', 'SF1', '138'), (10087, 'u-2', 'SF2', '139')""")
    upstream.on("GET /shipments/SF1", {"location": "杭州", "days_late": 2})
    upstream.on("GET /shipments/SF2", {"location": "西安", "days_late": 9})
    upstream.on("POST /coupons", {"code": "SORRY-1"})
    web = {"url": upstream.url}
    gateway.apply(
        **configuration("support", order_records={"url": database.url()}, shipping=web, coupons=web)
    )
    agent = gateway.key("order-helper")

    answer = run("support", agent, "10086")
    assert "SORRY-1" in answer
    assert answer in SHOWN
    assert run("support", agent, "10086") == answer
    assert "waiting for approval" in run("support", agent, "10087")
    assert [seen.json for seen in upstream.requests("POST")] == [{"customer_id": "u-1", "amount": 20}]
    assert not gateway.sql("SELECT 1 FROM reach_session WHERE agent = 'order-helper'")


def test_meetings(gateway, calendars):
    calendar, notes = calendars.add_calendar(), "按计划进行。\\n" + "细节" * 150
    series = "DTSTART:20300304T010000Z|DURATION:PT30M|RRULE:FREQ=HOURLY;INTERVAL=4;COUNT=20"
    calendars.add_event(calendar, f"{series}|SUMMARY:站会|DESCRIPTION:{notes}")
    with dovecot() as mail:
        gateway.apply(
            **configuration("meetings", meetings=calendars.settings(calendar), team_mail=mail.settings())
        )
        arguments = ("meetings", gateway.key("secretary"), "2030-03-04", "2030-03-09")
        saved = run(*arguments, "team@example.com")
        assert saved.startswith("20 meetings")
        assert saved in SHOWN
        assert "waiting for approval" in run(*arguments, "stranger@example.net")
        assert len(mail.files()) == 1
        assert mail.stored("Meetings from")[1].get_content().count("站会: 按计划进行。") == 20


def test_two_agents_change_one_order(gateway, upstream):
    orders = {"/orders/42": {"status": "paid"}, "/orders/43": {"status": "paid"}}
    upstream.on("GET", lambda seen: orders[seen.path])
    upstream.on("PATCH", lambda seen: orders[seen.path].update(seen.json) or {})
    document = configuration("order-status", fulfilment={"url": upstream.url})
    rule = document["roles"]["order-clerk"]["rules"][1]
    hour = datetime.now(UTC).hour
    rule["window"] = {"start": f"{(hour + 2) % 24:02}:00", "end": f"{(hour + 3) % 24:02}:00"}
    gateway.apply(**document)
    warehouse, desk = gateway.key("warehouse"), gateway.key("customer-desk")
    assert "time window" in run("order-status", warehouse, "42", "shipped", "Packed.")

    rule["window"] = {}
    gateway.apply(**document)
    cancelling = [start("order-status", desk, order, "cancelled", "Asked for.") for order in ("42", "43")]
    try:
        held = [script.stdout.readline().split()[-1] for script in cancelling]
        assert run("order-status", warehouse, "42", "shipped", "Packed.") == "Order 42 is shipped.\n"
        for call in held:
            gateway.approver.approve(call).raise_for_status()
        too_late, in_time = map(finish, cancelling)
    finally:
        for script in cancelling:
            script.kill()
    assert too_late.startswith("Not changed")
    assert too_late in SHOWN
    assert in_time == "Order 43 is cancelled.\n"
    assert orders == {"/orders/42": {"status": "shipped"}, "/orders/43": {"status": "cancelled"}}
