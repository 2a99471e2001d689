"""What admins do."""

import re
from tempfile import TemporaryDirectory

from connectors import jsontext
from tests.benchmarks.suite.interfaces import COMMAND, CONSOLE, REST
from tests.benchmarks.suite.samples import ROWS
from tests.support.forms import fields
from tests.support.gateway import Gateway, unique


def _each_giving(expected, runs):
    """Each of the runs returns text, in which a pattern must be found."""

    def checked(run):
        def check():
            assert re.search(expected, text := run()), text[:2000]

        return check

    return [(interface, checked(run)) for interface, run in runs.items()]


def export(site, size):
    runs = {
        REST: lambda: site.api("GET", "config").text,
        CONSOLE: lambda: site.console.get("/settings/configuration/export"),
        COMMAND: lambda: site.command("export"),
    }
    return _each_giving(f"shop-{size // 25 - 1}", runs)


def apply(site, size):
    """The console previews a file before it applies it."""
    exported, path = site.command("export"), "/settings/configuration"

    def edited():
        return re.sub(
            r"description: Get one order\b.*", f"description: Get one order {unique('v')}", exported, count=1
        )

    def by_api():
        assert len(site.api("POST", "config", json={"config": edited()}).json()["changes"]) == 1

    def by_console():
        files = {"file": edited().encode()}
        preview = site.console.post(path, files=files, into="difference")
        seen = re.search(r'name="seen" value="(\w+)">Apply 1 change<', preview)[1]
        assert not site.console.post(path, {"seen": seen}, files=files, into="difference")

    def by_command():
        assert site.command("apply", site.file("reach.yaml", edited())).count("~ connector") == 1

    return {REST: by_api, CONSOLE: by_console, COMMAND: by_command}.items()


def import_openapi(site, size):
    body = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Order"}}}}
    operation = {"requestBody": body, "responses": {"200": {"description": "The order.", **body}}}
    document = jsontext.as_text(
        {
            "openapi": "3.0.3",
            "info": {"title": "Orders", "version": "1"},
            "servers": [{"url": site.upstream.url}],
            "paths": {
                f"/orders{n}": {
                    "post": {"operationId": f"place{n}", "summary": f"Place order {n}.", **operation}
                }
                for n in range(size)
            },
            "components": {"schemas": {"Order": ROWS["items"]}},
        }
    )
    file, path = site.file("openapi.json", document), "/connectors/-/new"

    def by_api():
        done = site.api("POST", f"connectors/{unique('api')}/openapi", json={"document": document})
        assert len(done.json()["offered"]) == size

    def by_console():
        files = {"document": document.encode()}
        read = site.console.post(path, files=files, into="answers")
        answers = fields(read, {"f.name": unique("api"), "step": "import"})
        assert f"Operations imported: {size}." in site.console.post(path, answers, files=files)

    def by_command():
        assert f"Operations imported: {size}." in site.command("register", unique("api"), "--openapi", file)

    return {REST: by_api, CONSOLE: by_console, COMMAND: by_command}.items()


def key(site, size):
    form = site.console.form("/agents/agent-1/keys")
    runs = {
        REST: lambda: site.api("POST", "agents/agent-1/keys", json={}).text,
        CONSOLE: lambda: site.console.post("/agents/agent-1/keys", form),
        COMMAND: lambda: site.command("key", "create", "agent-1"),
    }
    return _each_giving(r"ark_[\w-]{30}", runs)


def probe(site, size):
    site.upstream.on("GET", {})
    name = site.shop(probe={"operation": "get_order", "payload": {"order_id": "42"}}).name
    runs = {
        REST: lambda: site.api("POST", f"connectors/{name}/probe").text,
        CONSOLE: lambda: site.console.post(f"/connectors/{name}/probe", into="probed"),
        COMMAND: lambda: site.command("probe", "--connection", name),
    }
    return _each_giving(r'"ok":true|Connected|: ok,', runs)


def stats(site, size):
    runs = {
        REST: lambda: site.api("GET", "stats").text,
        CONSOLE: lambda: site.console.get("/overview/connectors"),
        COMMAND: lambda: site.command("stats"),
    }
    return _each_giving(r"shop-0\b", runs)


def metrics(site, size):
    def scrape():
        headers = {"Authorization": f"Bearer {site.person.token}"}
        return site.gateway.http.get(f"{site.gateway.url}/metrics", headers=headers).text

    return _each_giving(f'"shop-{size - 1}"', {REST: scrape})


def backup(site, size):
    def run():
        (site.folder / "backup").unlink(missing_ok=True)
        return site.command("backup", site.folder / "backup")

    return _each_giving("^Wrote", {COMMAND: run})


def restore(site, size):
    if not (site.folder / "backup").exists():
        site.command("backup", site.folder / "backup")

    def run():
        with TemporaryDirectory(prefix="reach-suite-") as home:
            return Gateway(home, REACH_DATABASE_URL="").run("restore", site.folder / "backup").stdout

    return _each_giving("The ledger is intact", {COMMAND: run})
