"""Redis and RabbitMQ as the broker, PgBouncer before the database, and a second scheduler."""

import re
import subprocess
import sys
from contextlib import contextmanager

import kombu
import pytest
from kombu.exceptions import OperationalError

from reach_admin import broker
from reach_admin.cli.schema.server import connected
from reach_admin.errors import Unavailable
from tests.external.work import complaints, does_its_work, refusal
from tests.support.gateway import COMMAND
from tests.support.postgres import pgbouncer
from tests.support.rabbitmq import amqp_url, rabbitmq
from tests.support.redis_server import redis_server, redis_url
from tests.support.servers import eventually


@contextmanager
def second_scheduler(gateway):
    with subprocess.Popen([*COMMAND, "start", "--only", "scheduler"], env=gateway.environment) as process:
        try:
            yield
        finally:
            process.terminate()


def refuses_certificate(url, monkeypatch):
    monkeypatch.setenv("REACH_BROKER_URL", url)
    settings = broker.celery_settings()
    with (
        kombu.Connection(settings["broker_url"], ssl=settings["broker_use_ssl"]) as connection,
        pytest.raises(OperationalError, match="CERTIFICATE_VERIFY_FAILED"),
    ):
        connection.ensure_connection(max_retries=0)


def wait_for_ticks_of_two_schedulers(client):
    senders = set()
    with client.monitor() as commands:
        while len(senders) < 2:
            if '"reach.sweep"' in (command := commands.next_command()["command"]):
                senders.update(re.findall(r'"origin": "(.+?)"', command))


def test_redis_with_two_schedulers_and_pgbouncer_in_session_mode(
    installation, server, upstream, tmp_path, monkeypatch
):
    with redis_server(tmp_path) as redis, pgbouncer(server, "runtime", default_pool_size=50) as port:
        url = redis_url(redis.tls_port, scheme="rediss", host="localhost")
        gateway = installation(
            lambda name: server.url(name, "runtime", port),
            REACH_BROKER_URL=f"{url}?ssl_ca_certs={redis.certificate}",
            CELERY_BROKER_URL="memory://another-programs",
        )
        with second_scheduler(gateway), gateway.running(workers=1):
            wait_for_ticks_of_two_schedulers(redis.client)
            made = does_its_work(gateway, upstream)
            eventually(lambda: not redis.client.llen("reach"))
            assert server.sql("SELECT is_called FROM pgmq.q_reach_msg_id_seq", database=gateway.database) == [
                (False,)
            ]
            gateway.admin.delete(f"keys/{made.agent.token[:12]}").raise_for_status()
            gateway.settle()
            assert made.get()["code"] == 401
            assert complaints(gateway) == []
        refuses_certificate(url, monkeypatch)


def test_rabbitmq(installation, upstream, tmp_path, monkeypatch):
    with rabbitmq(tmp_path) as rabbit:
        url = amqp_url(rabbit.tls_port, scheme="amqps", host="localhost")
        trusting = f"?ssl_ca_certs={rabbit.certificate}"
        with installation(REACH_BROKER_URL=url + trusting).running(workers=1) as gateway:
            does_its_work(gateway, upstream)
            assert rabbit.channel.queue_declare("reach", passive=True).consumer_count == 1
            assert complaints(gateway) == []
        refuses_certificate(url, monkeypatch)
        refuses_certificate(url.replace("localhost", "127.0.0.1") + trusting, monkeypatch)
    checked = gateway.run("check", check=False)
    assert (checked.returncode, "The broker cannot be reached" in checked.stderr) == (1, True)


def test_a_broker_that_cannot_work_is_refused_with_its_cause(own_gateway, monkeypatch):
    own_gateway.environment["REACH_BROKER_URL"] = "reddis://:a-password@127.0.0.1/0"
    cause = refusal(own_gateway, "start", "--only", "scheduler")
    assert ("REACH_BROKER_URL should look like" in cause, "a-password" in cause) == (True, False)

    monkeypatch.setenv("REACH_BROKER_URL", "redis://127.0.0.1/0")
    monkeypatch.setitem(sys.modules, "redis", None)
    with pytest.raises(Unavailable, match="needs the module redis"):
        broker.celery_settings()


@pytest.mark.parametrize(
    "settings",
    [
        {"pool_mode": "transaction"},
        {"pool_mode": "transaction", "server_round_robin": 1, "default_pool_size": 2, "min_pool_size": 2},
        {"pool_mode": "statement"},
    ],
)
def test_a_pooler_that_shares_sessions_is_refused(server, settings):
    with (
        pgbouncer(server, "runtime", **settings) as port,
        pytest.raises(Unavailable, match="use session mode"),
        connected(server.url("postgres", "runtime", port)),
    ):
        pass
