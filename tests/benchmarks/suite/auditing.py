"""What auditors do."""

import re

from connectors import jsontext
from tests.benchmarks.suite.interfaces import COMMAND, CONSOLE, REST
from tests.benchmarks.suite.samples import serve_rows
from tests.support.gateway import call_id
from tests.support.servers import eventually

BUSIEST = "agent-0"


def search(site, size):
    filters = {"agent": BUSIEST, "status": "succeeded", "q": "上海"}

    def by_api():
        assert len(site.api("GET", "calls", params=filters).json()["results"]) == 50

    def by_console():
        assert site.console.get("/audit", **filters).count("<tr data-row") == 50

    return {REST: by_api, CONSOLE: by_console}.items()


def trace(site, size):
    serve_rows(site.upstream, size)
    call, last = call_id(site.shop().get()), f"7700 9{size - 1:05}"

    def by_api():
        assert last in site.api("GET", f"calls/{call}").text

    def by_console():
        assert "shipped" in site.console.get(f"/audit/calls/{call}")

    return {REST: by_api, CONSOLE: by_console}.items()


def replay(site, size):
    serve_rows(site.upstream, size)
    call = call_id(site.shop().get())

    def checked(is_the_same):
        def run():
            sent = site.upstream.count()
            assert is_the_same()
            assert site.upstream.count() == sent + 1

        return run

    yield REST, checked(lambda: site.api("POST", f"calls/{call}/replay", json={}).json()["same"])
    yield CONSOLE, checked(lambda: "result is the same" in site.console.post(f"/audit/calls/{call}/replay"))


def backtest(site, size):
    agent, condition = site.api("GET", f"agents/{BUSIEST}").json()["definition"], "payload.city != '上海'"
    agent["rules"][0]["when"] = condition
    proposal = jsontext.as_text({"agents": {BUSIEST: agent}})
    file, path = site.file("proposal.json", proposal), f"/agents/{BUSIEST}/rules"
    form = site.console.form(path, {"f.rules.0.when": condition})

    def by_api():
        report = site.api("POST", "backtest", json={"config": proposal}).json()
        assert report["examined"] > size / 10 and report["newly_denied"] > size / 100

    def by_console():
        assert "newly denied" in site.console.post(path, form, into="backtest")

    def by_command():
        assert "newly denied" in site.command("apply", file, "--dry-run")

    return {REST: by_api, CONSOLE: by_console, COMMAND: by_command}.items()


def export(site, size):
    def checked(download):
        def run():
            assert download().count("\n") > size

        return run

    yield REST, checked(lambda: site.api("GET", "audit/export").text)
    yield CONSOLE, checked(lambda: site.console.post("/audit/export", {"format": "jsonl"}))
    yield COMMAND, checked(lambda: site.command("audit", "export"))


def checkpoint(site, size):
    def checked(note):
        def run():
            assert int(note().splitlines()[1]) > size

        return run

    yield REST, checked(lambda: site.api("GET", "audit/checkpoint").json()["checkpoint"])
    yield CONSOLE, checked(lambda: site.console.get("/audit/proof/checkpoint"))
    yield COMMAND, checked(lambda: site.command("audit", "checkpoint"))


def verify(site, size):
    """The admin API and the console ask the worker, which rests as it goes to leave the machine to calls."""

    def standing():
        return site.api("GET", "audit/verification").json()

    def asked(ask):
        def run():
            ask()
            eventually(lambda: not standing()["verifying"], seconds=600)
            latest = standing()["latest"]
            assert latest["ok"] and latest["entries"] > size

        return run

    def by_command():
        assert int(re.search(r"intact: (\d+)", site.command("audit", "verify").replace(",", ""))[1]) > size

    yield REST, asked(lambda: site.api("POST", "audit/verification"))
    yield CONSOLE, asked(lambda: site.console.post("/audit/proof/verify"))
    yield COMMAND, by_command
