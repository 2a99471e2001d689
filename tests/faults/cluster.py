"""Two whole nodes behind the shipped nginx configuration, on a Postgres and a Redis that a test can break."""

import secrets
import signal
import ssl
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx
import redis

from tests.faults.network import Network
from tests.support.gateway import Gateway, at_once
from tests.support.loopback_tls import self_signed
from tests.support.nginx import nginx
from tests.support.postgres import postgres_cluster
from tests.support.servers import eventually, free_port, program, serving

SHIPPED = Path(__file__).parents[2] / "deploy" / "nginx.conf"
WEB_PROCESSES = (2, 1)


class Postgres:
    def __init__(self, server):
        self.server, self._running = server, ExitStack()
        self.start()
        server.database()

    def start(self):
        self._running.enter_context(self.server.running())

    def stop(self, mode):
        self.server.process.send_signal({"fast": signal.SIGINT, "immediate": signal.SIGQUIT}[mode])
        self.server.process.wait(60)
        self.close()

    def close(self):
        self._running.close()


class Redis:
    def __init__(self, folder):
        self._folder, self._port, self._running = folder, free_port(), ExitStack()
        self.url = f"redis://127.0.0.1:{self._port}/0"
        self.start()

    def start(self):
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self._port), "--save", ""]
        log = self._folder / "redis.log"
        self.process = self._running.enter_context(serving(command, self._port, log, cwd=self._folder))

    def commands(self):
        """Those that it has been sent since it started."""
        with redis.Redis.from_url(self.url) as client:
            return {name.removeprefix("cmdstat_") for name in client.info("commandstats")}

    def close(self):
        self._running.close()


class Cluster:
    def __init__(self, folder, stack):
        self.postgres = stack.enter_context(closing(Postgres(stack.enter_context(postgres_cluster()))))
        self.network = stack.enter_context(closing(Network(self.postgres.server.port)))
        self.redis = stack.enter_context(closing(Redis(folder)))
        port, identity = free_port(), self_signed(folder)
        shared = {
            "REACH_DATABASE_URL": self.postgres.server.url(port=self.network.port),
            "REACH_BROKER_URL": self.redis.url,
            "REACH_SECRET_KEY": secrets.token_hex(32),
            "REACH_PUBLIC_URL": f"https://127.0.0.1:{port}",
        }
        self.nodes = [Gateway(folder / name, **shared) for name in ("first", "second")]
        self.front = front = Gateway(folder / "front", **shared)
        """The installation as it is reached through nginx."""
        self.tls = ssl.create_default_context(cafile=identity.certificate)
        front.url, front.http = shared["REACH_PUBLIC_URL"], httpx.Client(verify=self.tls, timeout=90)
        for one in (front, *self.nodes):
            one.database_url = self.postgres.server.url()
        stack.callback(at_once, 2, lambda index: self.nodes[index].stop())
        at_once(2, self.start)
        stack.enter_context(nginx(folder, port, self._site(port, identity)))
        front.admin = front.approver = front.person("admin", "approver")
        front.apply(trusted_proxies=["127.0.0.1"], health={"probes": False})
        self.wait_until_whole()

    def start(self, index):
        self.nodes[index].start(workers=WEB_PROCESSES[index])

    def wait_until_whole(self):
        [(since,)] = self.front.sql("SELECT now()")
        beating = "SELECT role, count(*) FROM reach_process WHERE seen_at > %s GROUP BY role"
        whole = {"web": sum(WEB_PROCESSES), "worker": len(self.nodes)}
        eventually(lambda: dict(self.front.sql(beating, since)) == whole, seconds=120)

    def wait_until_all_listen(self):
        eventually(lambda: len(self.network.listeners()) == sum(WEB_PROCESSES) + len(self.nodes))

    def _site(self, port, identity):
        site = SHIPPED.read_text()
        for example, ours in {
            "10.0.0.11:8600": f"127.0.0.1:{self.nodes[0].port}",
            "10.0.0.12:8600": f"127.0.0.1:{self.nodes[1].port}",
            "listen 443": f"listen 127.0.0.1:{port}",
            "listen 80": f"listen 127.0.0.1:{free_port()}",
            "/etc/ssl/certs/reach.pem": identity.certificate,
            "/etc/ssl/private/reach.key": identity.key,
        }.items():
            assert example in site
            site = site.replace(example, ours)
        return site


@contextmanager
def running_cluster(folder):
    with ExitStack() as stack:
        yield Cluster(folder, stack)
