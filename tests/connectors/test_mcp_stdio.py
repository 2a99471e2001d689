"""The mcp driver with a server that is a child process."""

import asyncio
import json
import subprocess
import sys

import psutil
import pytest
import uvloop

from connectors import BadReply, Interrupted, Misconfigured, Rejected, Unreachable
from tests.support import mcp_process
from tests.support.contract import Call, DriverContract, Target, build, call, connected, declared
from tests.support.discovery import discovered
from tests.support.servers import ended, eventually, program

KEY = "stdio-key-77aa"
OPERATIONS = [
    declared("mcp", name, effect, {"tool": name}) for name, effect in (("facts", "read"), ("refund", "write"))
]


@pytest.fixture
def refunds(tmp_path):
    (path := tmp_path / "refunds").touch()
    return path


@pytest.fixture
def settings(refunds):
    variables = {"REFUNDS": str(refunds), "API_KEY": KEY}
    return {"command": sys.executable, "args": ["-IS", mcp_process.__file__], "env": variables}


@pytest.fixture
async def driver(settings):
    async with connected("mcp", settings, OPERATIONS) as driver:
        yield driver


async def facts(driver, **arguments):
    return (await call(driver, "facts", arguments)).data["structuredContent"]


class TestContract(DriverContract):
    kind = "mcp"

    @pytest.fixture
    def target(self, settings, refunds):
        return Target(
            settings=lambda _: settings,
            dead_settings=settings | {"args": ["-c", "pass"]},
            secrets=[KEY],
            operations=OPERATIONS,
            read=Call("facts", {}),
            write=lambda n: Call("refund", {"order": n}),
            written=lambda: len(refunds.read_text().split()),
        )


async def test_the_git_server_commits_once_and_explains_a_failure(tmp_path):
    def git(*arguments):
        return subprocess.check_output([program("git"), "-C", tmp_path, *arguments], text=True)

    git("init", "--quiet")
    (tmp_path / "notes.txt").write_text("notes")
    repository = {"repo_path": str(tmp_path)}
    server = {"command": program("mcp-server-git"), "args": ["--repository", str(tmp_path)]}
    async with discovered("mcp", server) as driver:
        status = driver.operations["git_status"]
        assert (status.effect, status.binding.annotations["readOnlyHint"]) == ("write", True)
        await call(driver, "git_add", repository | {"files": ["notes.txt"]})
        await call(driver, "git_commit", repository | {"message": "添加笔记"})
        with pytest.raises(Rejected, match="no-such-branch"):
            await call(driver, "git_checkout", repository | {"branch_name": "no-such-branch"})
    assert git("log", "--format=%s") == "添加笔记\n"


async def test_the_reference_server_gets_none_of_the_gateways_environment(monkeypatch):
    monkeypatch.setenv("REACH_SECRET_KEY", "ours")
    monkeypatch.setenv("SHOP_KEY", KEY)
    server = {"command": program("mcp-server-everything"), "env": {"API_KEY": {"env": "SHOP_KEY"}}}
    async with discovered("mcp", server) as driver:
        seen = json.loads((await call(driver, "get-env", {})).data["content"][0]["text"])
    assert seen.pop("API_KEY") == KEY
    assert set(seen) <= {"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"}


async def test_no_shell_reads_the_arguments_and_the_folder_is_empty_unless_named(settings, tmp_path):
    words = ["$HOME", "a; b", "*", "`id`"]
    async with connected("mcp", settings | {"args": settings["args"] + words}, OPERATIONS) as driver:
        seen = await facts(driver)
    assert (seen["args"], seen["files"]) == (words, [])
    async with connected("mcp", settings | {"directory": str(tmp_path)}, OPERATIONS) as driver:
        assert (await facts(driver))["files"] == ["refunds"]


def test_the_command_covers_its_arguments_and_variables():
    server = {"command": "node", "args": ["a b"], "env": {"NODE_OPTIONS": "-r x", "API_KEY": KEY}}
    assert build("mcp", server).settings.host_access() == [
        ("command", "API_KEY=... 'NODE_OPTIONS=-r x' node 'a b'")
    ]


@pytest.mark.parametrize("loop", [asyncio.new_event_loop, uvloop.new_event_loop], ids=["asyncio", "uvloop"])
def test_close_ends_a_stubborn_server_and_its_children(settings, loop):
    async def start_and_close():
        async with connected("mcp", settings, OPERATIONS) as driver:
            server = psutil.Process((await facts(driver, linger=True))["pid"])
            return [server, *server.children()]

    with asyncio.Runner(loop_factory=loop) as runner:
        family = runner.run(start_and_close())
    assert len(family) == 2
    assert eventually(lambda: all(map(ended, family)), seconds=5)


async def test_a_crash_during_a_write_is_not_resent_and_the_next_call_restarts(driver, refunds):
    before = (await facts(driver))["pid"]
    with pytest.raises(Interrupted) as raised:
        await call(driver, "refund", {"crash": True})
    assert "secret" not in raised.value.message
    assert (await facts(driver))["pid"] != before
    assert refunds.read_text() == "refund\n"


@pytest.mark.parametrize(
    "arguments", [{"size": 10 * 2**20}, {"size": 25 * 2**20, "id_last": True}, {"malformed": True}]
)
async def test_an_unusable_reply_fails_its_call_alone(driver, arguments):
    before = await facts(driver)
    failed, next_to_it = await asyncio.gather(
        facts(driver, **arguments), facts(driver, size=2**20), return_exceptions=True
    )
    assert isinstance(failed, BadReply)
    assert next_to_it == before


@pytest.mark.parametrize(
    ("server", "error", "cause"),
    [
        ({"command": "no-such-server --stdio"}, Misconfigured, "arguments in args"),
        (
            {"command": sys.executable, "args": ["-c", "exit('API_URL is unset')"]},
            Unreachable,
            "API_URL is unset",
        ),
    ],
)
async def test_a_server_that_cannot_start_says_why(server, error, cause):
    async with connected("mcp", server) as driver:
        with pytest.raises(error, match=cause):
            await driver.probe()


async def test_a_server_that_never_answers_is_unreachable_and_can_be_closed():
    silent = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}
    async with connected("mcp", silent, OPERATIONS) as driver:
        with pytest.raises(Unreachable, match="starting"):
            await call(driver, "refund", {}, timeout=0.3)
