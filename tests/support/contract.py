"""The contract that every driver keeps. Subclass `DriverContract`, name the kind, and give a `target`:

    class TestContract(DriverContract):
        kind = "redis"

        @pytest.fixture
        def target(self, server):
            return Target(
                port=server.port,
                settings=lambda port: {"url": f"redis://:{PASSWORD}@127.0.0.1:{port}/0"},
                secrets=[PASSWORD],
                read=Call("redis.get", {"key": "greeting"}, resources=["key:greeting"]),
                write=lambda n: Call("redis.push", {"key": "log", "values": [f"line {n}"]}),
                written=lambda: server.client.llen("log"),
            )

Leave out `read`, `write` or `secrets` if the driver has none; the tests that need them then skip. A `Call`
names a builtin, or one of `Target.operations`, which `declared` builds. The server may be shared between
tests, since they compare it before and after. A driver with several backends has one subclass for each.

A driver's own tests can use `connected`, `prepare`, `call` and `context` too.
"""

import asyncio
import inspect
import itertools
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import jsonschema_rs
import pytest

from connectors import Context, DriverError, Forbidden, Host, Operation, Probe, Result, Unreachable, jsontext
from connectors.kinds import driver_class
from connectors.secrets import REVEAL
from tests.support.relay import relaying
from tests.support.servers import free_port

LOCAL = Host(local=True)
_numbers = itertools.count(1)


@dataclass
class Call:
    operation: str
    payload: dict
    resources: Sequence[str] | None = None
    """What `prepare` must report. If left out, a builtin must report at least one resource."""


@dataclass
class Target:
    settings: Callable[[int | None], dict]
    """Settings, as an admin writes them, that reach 127.0.0.1 on the given port."""
    port: int | None = None
    """The real server's. The suite also passes a relay's and a dead one. None for a file or a command."""
    dead_settings: dict | None = None
    """Without a port: settings whose upstream is Unreachable, if there can be such."""
    secrets: Sequence[str] = ()
    """The credentials in the settings."""
    operations: Sequence[Operation] = ()
    read: Call | None = None
    """Gives equal data each time."""
    write: Callable[[int], Call] | None = None
    """Makes a write from a number that is never used twice."""
    written: Callable[[], Any] = field(default=lambda: 0)
    """How many writes the upstream has applied, seen without the driver. May be async."""
    state: Callable[[], Any] | None = None
    """A fuller picture of the upstream than `written`, to show that nothing changed. May be async."""


def declared(kind, name, effect, binding, input=None):
    """A declared operation, with its binding written as in the configuration file."""
    model = driver_class(kind).binding_model
    return Operation(name, effect, input or {"type": "object"}, model.model_validate(binding))


def build(kind, settings, operations=(), host=LOCAL):
    """A driver that offers all its builtins and the given operations."""
    cls = driver_class(kind)
    offered = {name: Operation(name, builtin.effect, builtin.input) for name, builtin in cls.builtins.items()}
    offered |= {operation.name: operation for operation in operations}
    return cls(cls.settings_model.model_validate(settings), offered, host)


@asynccontextmanager
async def connected(kind, settings, operations=(), host=LOCAL):
    driver = build(kind, settings, operations, host)
    try:
        await driver.connect()
        yield driver
    finally:
        await driver.close()


def context(**changes):
    return Context(**{"call_id": str(uuid4()), "agent": "support", "timeout": 20.0, **changes})


def prepare(driver, name, payload):
    """Validate and prepare, as the gateway does."""
    operation = driver.operations[name]
    jsonschema_rs.validator_for(operation.input, offline=True).validate(payload)
    return driver.prepare(operation, payload)


async def call(driver, name, payload, **changes):
    return await driver.execute(prepare(driver, name, payload), context(**changes))


class DriverContract:
    kind: str

    @pytest.fixture
    async def driver(self, target):
        async with self._connected(target, target.port) as driver:
            yield driver

    def _build(self, target, port, host=LOCAL):
        return build(self.kind, target.settings(port), target.operations, host)

    def _connected(self, target, port, host=LOCAL):
        return connected(self.kind, target.settings(port), target.operations, host)

    def test_settings_round_trip(self, target):
        settings = self._build(target, target.port).settings
        stored = jsontext.dumps(settings.model_dump(mode="json", context=REVEAL))
        assert type(settings).model_validate(jsontext.loads(stored)) == settings

    def test_settings_never_show_a_secret(self, target):
        driver = self._build(target, target.port)
        settings = driver.settings
        shown = f"{settings!r} {settings.model_dump_json()} {settings.address()} {settings.host_access()}"
        assert settings.address()
        for secret in target.secrets:
            assert secret not in shown
            assert any(secret in text for text in driver.hidden_texts())

    def test_every_setting_is_described(self):
        cls = driver_class(self.kind)
        assert cls.title
        for model in filter(None, (cls.settings_model, cls.binding_model)):
            schema = model.model_json_schema()
            jsonschema_rs.meta.validate(schema)
            for part in (schema, *schema.get("$defs", {}).values()):
                assert _undescribed(part) == [], part.get("title")

    def test_builtins_are_marked_and_closed(self):
        for name, builtin in driver_class(self.kind).builtins.items():
            assert name.startswith(f"{self.kind}.")
            assert builtin.description, name
            assert builtin.effect in ("read", "write"), name
            jsonschema_rs.meta.validate(builtin.input)
            assert builtin.input["type"] == "object", name
            assert builtin.input["additionalProperties"] is False, name
            assert set(builtin.input.get("required", ())) <= set(builtin.input.get("properties", ())), name
            assert _undescribed(builtin.input) == [], name

    async def test_building_and_preparing_do_no_io(self, target):
        driver_class(self.kind)
        calls = _calls(target)
        async with _relay(target) as relay:
            settings = target.settings(relay and relay.port)
            with _watching_io() as seen:
                driver = build(self.kind, settings, target.operations)
                for operation in target.operations:
                    driver.check(operation)
                for each in calls:
                    prepare(driver, each.operation, each.payload)
            await asyncio.sleep(0.02)
            assert seen == []
            assert relay is None or relay.connections == 0

    def test_prepare_is_idempotent(self, target):
        driver = self._build(target, target.port)
        for each in _calls(target):
            given = jsontext.dumps(each.payload)
            first = prepare(driver, each.operation, each.payload)
            again = prepare(driver, each.operation, jsontext.loads(jsontext.dumps(first.payload)))
            assert (again.payload, again.resources) == (first.payload, first.resources)
            assert driver.describe(again) == driver.describe(first)
            assert jsontext.dumps(each.payload) == given

    def test_generic_operations_report_resources(self, target):
        driver = self._build(target, target.port)
        for each in _calls(target):
            resources = prepare(driver, each.operation, each.payload).resources
            assert isinstance(resources, tuple)
            assert all(":" in resource for resource in resources)
            if each.resources is not None:
                assert sorted(resources) == sorted(each.resources)
            elif each.operation in driver.builtins:
                assert resources

    async def test_a_dry_run_changes_nothing_and_shows_no_credential(self, driver, target):
        before = await _state(target)
        for each in _calls(target):
            request = prepare(driver, each.operation, each.payload)
            shown = [request.payload, driver.describe(request)]
            if request.operation.effect == "write":
                shown.append(await driver.preview(request, context()))
                assert await driver.preview(request, context()) == shown[-1]
            _assert_json(shown)
            text = jsontext.as_text(shown)
            assert not [secret for secret in (*target.secrets, *driver.hidden_texts()) if secret in text]
        assert await _state(target) == before

    async def test_a_read_gives_json_and_changes_nothing(self, driver, target):
        read = target.read or pytest.skip("the driver has no read")
        assert driver.operations[read.operation].effect == "read"
        before = await _state(target)
        await _run(driver, read)
        assert await _state(target) == before

    async def test_a_write_gives_json_and_is_applied_once(self, driver, target):
        write = _write(target)
        assert driver.operations[write.operation].effect == "write"
        before = await _value(target.written)
        await _run(driver, write)
        assert await _value(target.written) == before + 1

    async def test_a_write_runs_as_it_was_previewed(self, driver, target):
        write = _write(target)
        before = await _value(target.written)
        preview = await driver.preview(prepare(driver, write.operation, write.payload), context())
        await _run(driver, write, approved_preview=jsontext.loads(jsontext.dumps(preview)))
        assert await _value(target.written) == before + 1

    async def test_a_write_whose_reply_is_lost_is_not_sent_again(self, target):
        write = _write(target)
        if target.port is None:
            pytest.skip("the upstream is not on the network")
        before = await _value(target.written)

        async def applied():
            return await _value(target.written) > before

        async with relaying(target.port) as relay, self._connected(target, relay.port) as driver:
            relay.cut_when = applied
            try:
                await _run(driver, write)
            except DriverError as error:
                assert error.may_have_applied, repr(error)
            relay.cut_when = None
            assert await _value(target.written) == before + 1
            # If the cut fell just after the reply, this write meets the dying connection.
            with suppress(DriverError):
                await _run(driver, _write(target))
            written = await _value(target.written)
            assert written <= before + 2
            await _run(driver, _write(target))
            assert await _value(target.written) == written + 1

    async def test_probe_works_and_changes_nothing(self, driver, target):
        before = await _state(target)
        probe = await driver.probe()
        assert isinstance(probe, Probe)
        assert probe.detail
        assert probe.credential != "refused"
        assert not [secret for secret in target.secrets if secret in repr(probe)]
        assert await _state(target) == before

    async def test_a_dead_upstream_is_unreachable(self, target):
        settings = target.settings(free_port()) if target.port else target.dead_settings
        if settings is None:
            pytest.skip("the upstream cannot be down")
        for each in _calls(target):
            with pytest.raises(Unreachable) as raised:
                async with connected(self.kind, settings, target.operations) as driver:
                    await _run(driver, each)
            assert not [secret for secret in target.secrets if secret in raised.value.message]

    async def test_the_gateways_own_machine_needs_permission(self, target):
        with pytest.raises(Forbidden):
            for access in self._build(target, target.port).settings.host_access():
                Host().check(access)
        before = await _state(target)
        async with _relay(target) as relay:
            for each in _calls(target):
                with pytest.raises(Forbidden):
                    async with self._connected(target, relay and relay.port, Host()) as driver:
                        await _run(driver, each)
            assert relay is None or relay.connections == 0
        assert await _state(target) == before

    async def test_calls_run_at_once(self, driver, target):
        if target.read:
            results = await asyncio.gather(*(_run(driver, target.read) for _ in range(12)))
            assert all(result == results[0] for result in results)
        if target.write:
            before = await _value(target.written)
            await asyncio.gather(*(_run(driver, _write(target)) for _ in range(12)))
            assert await _value(target.written) == before + 12
        if pool := driver.pool():
            assert 0 <= pool[0] <= pool[1]

    async def test_close_is_safe_at_any_time(self, target):
        await self._build(target, target.port).close()
        async with self._connected(target, target.port) as driver:
            await _run(driver, _calls(target)[0])
            await driver.close()


def _write(target):
    return target.write(next(_numbers)) if target.write else pytest.skip("the driver has no write")


def _calls(target):
    calls = [each for each in (target.read, target.write and _write(target)) if each]
    assert calls, "a target needs a read or a write"
    return calls


async def _run(driver, each, **changes):
    result = await call(driver, each.operation, each.payload, **changes)
    assert isinstance(result, Result)
    _assert_json(result.data)
    return result


async def _value(function):
    # In a thread, because the server or a relay may be running on this event loop.
    value = await asyncio.to_thread(function)
    return await value if inspect.isawaitable(value) else value


async def _state(target):
    return await _value(target.written), target.state and await _value(target.state)


def _assert_json(value):
    assert jsontext.loads(jsontext.dumps(value)) == value


def _undescribed(schema):
    """A constant, such as a union's tag, explains itself."""
    fields = schema.get("properties", {})
    return [name for name, part in fields.items() if not part.get("description") and "const" not in part]


@asynccontextmanager
async def _relay(target):
    if target.port is None:
        yield None
    else:
        async with relaying(target.port) as relay:
            yield relay


_IO_EVENTS = {"open", "os.scandir", "socket.connect", "sqlite3.connect", "subprocess.Popen"}
_watch = threading.local()


def _audit(event, arguments):
    if event in _IO_EVENTS and (seen := getattr(_watch, "seen", None)) is not None:
        subject = str(arguments[0])
        importing = subject.startswith((sys.prefix, sys.base_prefix)) or ".py" in subject
        if not (event == "open" and importing):
            seen.append((event, subject))


sys.addaudithook(_audit)


@contextmanager
def _watching_io():
    _watch.seen = []
    try:
        yield _watch.seen
    finally:
        _watch.seen = None
