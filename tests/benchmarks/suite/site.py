"""A running installation with a catalogue and a history, of the usual size or ten times that."""

import subprocess
import sys
from contextlib import contextmanager

import httpx

from tests.benchmarks import history
from tests.benchmarks.suite.interfaces import Console
from tests.support.gateway import Gateway
from tests.support.orders import Shop
from tests.support.upstream import Upstream

SCALES = (1, 10)
CONNECTORS, AGENTS, CALLS = 20, 100, 5000
OPERATIONS = 25 * CONNECTORS


class Site:
    def __init__(self, folder, gateway, upstream):
        self.folder, self.gateway, self.upstream = folder, gateway, upstream
        self.person = gateway.admin = gateway.person("admin", "approver", "auditor")
        self.console = Console(gateway, self.person.name)

    def shop(self, **definition):
        return Shop(self.gateway, self.upstream, **definition)

    def api(self, method, path, **options):
        return self.person.request(method, path, **options).raise_for_status()

    def command(self, *arguments):
        return self.gateway.run(*arguments).stdout

    def file(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name


@contextmanager
def opened(folder, scale):
    folder = folder / f"x{scale}"
    folder.mkdir(parents=True, exist_ok=True)
    gateway = Gateway(folder / "home", REACH_DATABASE_URL="", REACH_BROKER_URL="", REACH_PUBLIC_URL="")
    is_new = not gateway.home.exists()
    # One caller reaches one web worker, over a connection that stays open as any client's would.
    gateway.http = httpx.Client(timeout=600, trust_env=False)
    with Upstream() as upstream, gateway.running(workers=1):
        site = Site(folder, gateway, upstream)
        if is_new:
            _furnish(site, scale)
        yield site


def _furnish(site, scale):
    sections = history.configuration(CONNECTORS * scale, AGENTS * scale, site.upstream.url)
    for connector in sections["connectors"].values():
        connector["shared_with"] = ["default"]
    site.gateway.apply(health={"probes": False}, **sections)
    sizes = [str(CALLS * scale), f"--connectors={CONNECTORS * scale}", f"--agents={AGENTS * scale}"]
    subprocess.run(
        [sys.executable, "-m", history.__name__, *sizes],
        env=site.gateway.environment,
        stderr=subprocess.DEVNULL,
        check=True,
    )
    # Or Postgres would do these by itself while something is being timed.
    site.gateway.sql("VACUUM ANALYZE")
    site.gateway.sql("CHECKPOINT")
