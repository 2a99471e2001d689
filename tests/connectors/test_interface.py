"""What every driver builds on. Finding drivers is in test_plugin.py.

Addresses other than loopback are only judged, never dialled.
"""

import asyncio
import json
import re
import ssl
from contextlib import asynccontextmanager
from decimal import Decimal
from ipaddress import IPv6Address
from urllib.parse import quote

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from connectors import (
    Forbidden,
    Host,
    HostAccess,
    Interrupted,
    InvalidArguments,
    Misconfigured,
    Model,
    Secret,
    SecretMap,
    SecretUrl,
    Unreachable,
    jsontext,
    placeholders,
    transport,
    wildcards,
)
from connectors.host import LocalTokens
from connectors.secrets import REVEAL, STORED, secrets_in
from tests.support.contract import LOCAL
from tests.support.loopback_tls import self_signed
from tests.support.servers import free_port

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
scalars = st.none() | st.booleans() | st.integers(-(10**40), 10**40) | st.text(max_size=8)
values = st.recursive(
    scalars | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=4), inner, max_size=4),
    max_leaves=10,
)


class TestJsonText:
    @seeded
    @given(values, st.booleans(), st.booleans())
    def test_agrees_with_the_standard_library(self, value, sort_keys, indent):
        assert json.loads(jsontext.dumps(value, sort_keys=sort_keys, indent=indent)) == value
        assert jsontext.loads(json.dumps(value).encode()) == value

    @seeded
    @given(st.integers(-(10**30), 10**30), st.integers(0, 25))
    def test_a_number_of_up_to_15_or_over_18_digits_is_exact(self, digits, places):
        if 15 < len(str(abs(digits))) < 19:
            digits *= 1000
        number = Decimal(f"{digits}e-{places}")
        assert Decimal(jsontext.dumps(jsontext.loads(f"{number:f}".encode())).decode()) == number

    @pytest.mark.parametrize("number", [2**63, 2**64, -(2**63) - 1, 10**24 + 1])
    def test_a_long_integer_stays_an_integer(self, number):
        text = f'{{"id":[{number}]}}'.encode()
        assert jsontext.dumps(jsontext.loads(text)) == text

    @pytest.mark.parametrize(
        "text",
        [b"", b"NaN", b"{'a': 1}", b'"\xff"', b'"\\ud800"', b"[" * 5000 + b"1" * 20 + b"]" * 5000],
        ids=["empty", "nan", "quotes", "not utf-8", "surrogate", "deep"],
    )
    def test_bad_text_is_a_value_error(self, text):
        with pytest.raises(ValueError):
            jsontext.loads(text)

    def test_as_text_never_writes_python(self):
        texts = [jsontext.as_text(value) for value in ("茶", True, None, {"a": [Decimal("1.10")]})]
        assert texts == ["茶", "true", "null", '{"a":[1.10]}']


class TestPlaceholders:
    def test_names(self):
        template = {"{key}": ["{a}-{b.c}", {"d": "{$top} {订单}"}], "e": 1, "f": '{"json": 1} {} { x }'}
        assert placeholders.names(template) == ["a", "b.c", "$top", "订单"]

    def test_a_dotted_name_prefers_an_argument_of_that_name(self):
        assert placeholders.fill("{a.b}", {"a": {"b": True}}) == "true"
        assert placeholders.fill("{a.b}", {"a": {"b": 1}, "a.b": 2}) == "2"

    @pytest.mark.parametrize("arguments", [{}, {"a": "b"}, {"a": ["b"]}, {"a": {}}])
    def test_a_missing_argument_is_named(self, arguments):
        with pytest.raises(InvalidArguments) as raised:
            placeholders.fill("{a.b}", arguments)
        assert raised.value.details == {"argument": "a.b"}

    @seeded
    @given(st.lists(st.sampled_from(["{a}", "{b}", "{", "}", "\\1", "\\g<0>", "/"])).map("".join))
    def test_a_value_stays_text(self, value):
        assert placeholders.fill("<{a}|{b}>", {"a": value, "b": "B"}) == f"<{value}|B>"
        assert placeholders.fill("/{a}", {"a": value}, quote) == f"/{quote(value)}"

    @seeded
    @given(values)
    def test_a_whole_placeholder_keeps_its_type(self, value):
        filled = placeholders.fill_json({"a": ["{v}", "={v}", 1]}, {"v": value})
        assert filled == {"a": [value, f"={jsontext.as_text(value)}", 1]}


class TestWildcards:
    @settings(seeded, max_examples=500)
    @given(st.text("ab*?", max_size=6), st.text("ab?\n", max_size=6))
    def test_agrees_with_a_regular_expression(self, pattern, text):
        expected = re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text, re.DOTALL)
        assert wildcards.matches(pattern, text) == bool(expected)

    @pytest.mark.parametrize(
        ("pattern", "text"), [("ab*ba", "aba"), ("*a*a", "a"), ("A*", "a"), ("[a]", "a")]
    )
    def test_near_misses(self, pattern, text):
        assert not wildcards.matches(pattern, text)

    def test_many_stars_do_not_backtrack(self):
        assert not wildcards.matches("*a" * 200 + "*b*", "a" * 100_000)

    def test_any(self):
        assert wildcards.matches_any(["x", "orders.*"], "orders.sql.query")
        assert not wildcards.matches_any([], "")


class Account(Model):
    token: Secret | None = None
    url: SecretUrl | None = None
    headers: SecretMap = {}
    others: list[Account] = []


class TestSecrets:
    @seeded
    @given(st.text(max_size=12).map("s3cr3t{}".format))
    def test_a_literal_is_stored_but_never_shown(self, text):
        url = f"db://user:{quote(text, safe='')}@host/name"
        account = Account(token=text, url=url, headers={"Authorization": text, "X-Shop": {"secret": text}})
        assert "s3cr3t" not in f"{account!r} {account} {account.model_dump_json()} {account.url.address()}"
        assert Account.model_validate_json(account.model_dump_json(context=REVEAL)) == account
        assert all(text in secret.hidden_texts(LOCAL) for secret in secrets_in(account))

    def test_what_is_no_secret_is_shown(self):
        given = {"token": {"env": "A"}, "url": "db://user@host/name", "headers": {"X-Shop": "main"}}
        assert Account(**given).model_dump(exclude={"others"}) == given
        assert Account(headers={"X-Api-Key": 1, "X-Beta": True}).model_dump()["headers"] == {
            "X-Api-Key": STORED,
            "X-Beta": "true",
        }

    @pytest.mark.parametrize(
        "value", [STORED, 123456, {"env": ""}, {"vault": "123456"}, {"env": "A", "file": "b"}]
    )
    def test_a_malformed_secret_is_refused_without_being_quoted(self, value):
        with pytest.raises(ValidationError, match="secret") as raised:
            Account(token=value)
        assert "123456" not in str(raised.value)

    def test_a_credential_in_a_query(self):
        url = Account(url="db://host/name?sslmode=require&password=hunter2").url
        assert (url.address(), url.hidden_texts(LOCAL)) == ("db://host/name?sslmode=require", ["hunter2"])

    def test_nested_secrets_are_found(self):
        account = Account(token="a", others=[{"headers": {"Cookie": "b"}}])
        assert [secret.reveal(LOCAL) for secret in secrets_in(account)] == ["a", "b"]

    def test_from_the_environment(self, monkeypatch):
        secret = Secret.parse({"env": "SHOP_TOKEN"})
        with pytest.raises(Misconfigured, match="SHOP_TOKEN"):
            secret.reveal(LOCAL)
        monkeypatch.setenv("SHOP_TOKEN", "a")
        assert secret.reveal(LOCAL) == "a"
        with pytest.raises(Forbidden):
            secret.reveal(Host())

    def test_from_a_file_however_it_was_saved(self, tmp_path):
        secret = Secret.parse({"file": str(tmp_path / "token")})
        with pytest.raises(Misconfigured, match="cannot be read"):
            secret.reveal(LOCAL)
        (tmp_path / "token").write_bytes("密码\r\n".encode("utf-8-sig"))
        assert secret.reveal(LOCAL) == "密码"
        for host in (Host(), Host(True, (tmp_path,))):
            with pytest.raises(Forbidden):
                secret.reveal(host)


def allowed(host, kind, value):
    try:
        host.check(HostAccess(kind, str(value)))
    except Forbidden:
        return False
    return True


class TestHost:
    @pytest.mark.parametrize(
        "address",
        ["127.0.0.1", "LocalHost.", "a.localhost", "[::1]", "0x7f.1", "2130706433", "0.0.0.0", "::"],
    )
    def test_loopback_needs_permission(self, address):
        assert (allowed(Host(), "address", address), allowed(LOCAL, "address", address)) == (False, True)

    @pytest.mark.parametrize(
        "address", ["169.254.0.1", "fe80::1", "224.0.0.1", "100.100.100.200", "fd00:ec2::254"]
    )
    def test_some_addresses_are_always_refused(self, address):
        assert not allowed(LOCAL, "address", address)

    @pytest.mark.parametrize("address", ["10.0.0.1", "192.0.2.1", "fd12::1", "shop.example", "notlocalhost"])
    def test_other_hosts_are_normal_targets(self, address):
        assert allowed(Host(), "address", address)

    @seeded
    @given(st.one_of(st.ip_addresses(network=net) for net in ("0.0.0.0/0", "127.0.0.0/8", "169.254.0.0/16")))
    def test_every_spelling_of_an_address_is_judged_alike(self, address):
        spellings = [
            address,
            int(address),
            hex(int(address)),
            f"::ffff:{address}",
            IPv6Address(f"64:ff9b::{address}"),
        ]
        assert len({allowed(Host(), "address", spelling) for spelling in spellings}) == 1

    def test_variables_and_commands(self):
        assert allowed(LOCAL, "env", "SHOP_TOKEN") and allowed(LOCAL, "command", "git")
        assert not allowed(Host(), "env", "SHOP_TOKEN") and not allowed(Host(), "command", "git")
        assert not allowed(LOCAL, "env", "reach_secret_key") and not allowed(LOCAL, "env", "PGPASSWORD")

    def test_a_path_may_neither_lie_in_nor_hold_the_gateways_data(self, tmp_path):
        host = Host(True, (tmp_path / "home",))
        (tmp_path / "link").symlink_to(tmp_path / "home")
        for path in ("home", "home/key", ".", "link/key", "other/../home", "/proc/version", "/"):
            assert not allowed(host, "path", tmp_path / path), path
        assert host.path(f"{tmp_path}/a/../home2") == tmp_path / "home2"
        assert not allowed(Host(), "path", tmp_path / "home2")

    async def test_a_name_is_judged_by_every_address_that_it_resolves_to(self, monkeypatch):
        answers = {"good": ["10.0.0.1", "10.0.0.1", "10.0.0.2"], "mixed": ["10.0.0.1", "127.0.0.1"]}

        async def lookup(name, port, **options):
            if name not in answers:
                raise OSError
            return [(0, 0, 0, "", (address, port)) for address in answers[name]]

        monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", lookup)
        assert await Host().resolve("good", 1) == ["10.0.0.1", "10.0.0.2"]
        with pytest.raises(Forbidden):
            await Host().resolve("mixed", 1)
        with pytest.raises(Unreachable, match="typo"):
            await Host().resolve("typo", 1)

    async def test_a_token_is_renewed_once_and_a_failure_does_not_wedge_it(self):
        tokens, attempts = LocalTokens(), []

        async def renew(old):
            attempts.append(old)
            await asyncio.sleep(0)
            if len(attempts) == 1:
                raise Unreachable("down")
            return {"token": "a"}

        first, *rest = await asyncio.gather(
            *(tokens.get(bool, renew) for _ in range(5)), return_exceptions=True
        )
        assert isinstance(first, Unreachable)
        assert (rest, attempts) == ([{"token": "a"}] * 4, [None, None])


@asynccontextmanager
async def upstream(*replies, tls=None):
    """A server that gives these replies and then hangs up. Yields its URL and the requests."""
    requests, replies = [], list(replies)

    async def serve(reader, writer):
        while request := await reader.read(65536):
            requests.append(request)
            if not replies:
                break
            writer.write(replies.pop(0))
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
        yield f"http{'s' if tls else ''}://127.0.0.1:{server.sockets[0].getsockname()[1]}/", requests


async def send(sender, method, url):
    try:
        response = await sender.handle_async_request(httpx.Request(method, url, extensions={"timeout": {}}))
        await response.aread()
    except httpx.HTTPError as error:
        raise transport.translate(error) from error
    return response


class TestTransport:
    OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nSet-Cookie: a=b\r\n\r\n"

    @pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
    async def test_a_dropped_request_is_in_doubt_and_not_resent(self, method):
        async with upstream(self.OK) as (url, requests), transport.guarded_transport(LOCAL) as sender:
            await send(sender, "GET", url)
            with pytest.raises(Interrupted):
                await send(sender, method, url)
        assert [request.split()[0].decode() for request in requests] == ["GET", method]
        assert b"a=b" not in requests[1]

    async def test_a_closed_port_means_not_sent(self):
        async with transport.guarded_transport(LOCAL) as sender:
            with pytest.raises(Unreachable):
                await send(sender, "POST", f"http://127.0.0.1:{free_port()}/")

    @pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])
    async def test_the_guard_acts_before_connecting(self, name):
        async with upstream() as (url, requests), transport.guarded_transport(Host()) as sender:
            with pytest.raises(Forbidden):
                await send(sender, "GET", url.replace("127.0.0.1", name))
        assert requests == []

    async def test_an_untrusted_certificate_means_not_sent(self, tmp_path):
        identity, tls = self_signed(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*identity)
        async with upstream(self.OK, tls=tls) as (url, requests):
            async with transport.guarded_transport(LOCAL) as sender:
                with pytest.raises(Unreachable, match="certificate"):
                    await send(sender, "POST", url)
            assert requests == []
            trusting = ssl.create_default_context(cafile=identity.certificate)
            async with transport.guarded_transport(LOCAL, trusting) as sender:
                assert (await send(sender, "POST", url)).status_code == 200
