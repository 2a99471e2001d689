"""The demo from start to end: a throwaway installation, the shop, and the script."""

import json
import os
import shlex
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from reach_admin.cli.address import check_free, is_ready
from reach_admin.cli.children import apart
from reach_admin.cli.demo.furnishing import furnish
from reach_admin.cli.demo.script import Script, say
from reach_admin.cli.demo.shop import FEATURED_ORDER, open_shop
from reach_admin.cli.installation import set_up_django
from reach_admin.cli.parts import parts
from reach_admin.cli.supervisor import Supervisor

HOST = "127.0.0.1"
# Whatever could point the demo at a real installation's database, broker, keys or collector.
_NOT_OURS = ("REACH_", "PG", "CELERY_", "OTEL_")


def run(port: int) -> None:
    check_free(HOST, port)
    url, supervisor = f"http://{HOST}:{port}", Supervisor()
    say("Starting a gateway and a sample shop. Ctrl-C stops them and deletes their data.")
    with TemporaryDirectory(prefix="agent-reach-demo-") as folder, open_shop(Path(folder, "shop.db")) as shop:
        for name in [name for name in os.environ if name.startswith(_NOT_OURS)]:
            del os.environ[name]
        os.environ.update(REACH_HOME=str(Path(folder, "gateway")), REACH_LISTENING_URL=url)
        with supervisor.running():
            set_up_django()
            made = apart(partial(furnish, shop.url, shop.token, shop.database), lambda: supervisor.stopping)
            supervisor.add(*parts(HOST, port, workers=1))
            if supervisor.until(lambda: is_ready(HOST, port)):
                _welcome(url, made["passwords"], made["your_key"])
                script = Script(url, made["keys"], has_database=made["has_database"])
                script.start()
                supervisor.until()
                script.stop()


def _welcome(url: str, passwords: dict[str, str], key: str) -> None:
    call = {"connection": "orders", "operation": "get_order", "payload": {"order_id": str(FEATURED_ORDER)}}
    curl = ["curl", f"{url}/api/call", "-H", f"Authorization: Bearer {key}"]
    curl += ["-H", "Content-Type: application/json", "-d", json.dumps(call)]
    click.echo(f"\nSign in to the console at {click.style(url, bold=True)}")
    for name, password in passwords.items():
        click.echo(f"  {name:<10}password {password}")
    click.echo(f"\nCall it as an agent:\n  {shlex.join(curl)}\n")
