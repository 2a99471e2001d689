import asyncio
import base64
import hashlib
import hmac
import ssl
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import jwt
import pytest
from aiohttp import web
from cryptography import x509

from connectors import DriverError, Host, HostAccess, Misconfigured, Rejected, Unreachable
from connectors.http.auth import tokens
from tests.support.contract import build, call, connected
from tests.support.http_upstream import operation, upstream_server
from tests.support.loopback_tls import self_signed

PAY = operation("pay", "POST /pay?b=2&a=1", [], ["amount"])


@pytest.fixture
async def api():
    async with upstream_server() as server:
        yield server


@pytest.fixture
async def issuer():
    """Numbers its tokens. `extra` changes what it says."""
    async with upstream_server() as server:
        server.extra = {"expires_in": 3600}
        server.issue = lambda _: web.json_response(
            {"access_token": f"access-{len(server.seen)}", **server.extra}
        )
        server.answer = server.issue
        yield server


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(ahead=0, time=lambda: time.time() + clock.ahead)
    monkeypatch.setattr(tokens, "time", clock)
    return clock


@asynccontextmanager
async def using(api, auth, host=None, **more):
    async with connected(
        "http", {"url": api.url, "auth": auth, **more}, [PAY], host or Host(local=True)
    ) as driver:
        yield driver


def oauth(issuer, **more):
    return {
        "type": "oauth2",
        "token_url": f"{issuer.url}/token",
        "client_id": "shop",
        "client_secret": "s3cret",
        **more,
    }


async def token_sent(driver, api):
    await call(driver, "pay", {})
    return api.last.headers["Authorization"].removeprefix("Bearer ")


def accept_only(api, token):
    api.answer = lambda request: web.Response(
        status=200 if request.headers["Authorization"] == f"Bearer {token}" else 401
    )


@pytest.mark.parametrize(
    ("auth", "header", "sent"),
    [
        ({"type": "bearer", "token": "abcdef\n"}, "Authorization", "Bearer abcdef"),
        (
            {"type": "basic", "username": "shop", "password": "密码"},
            "Authorization",
            "Basic c2hvcDrlr4bnoIE=",
        ),
        ({"type": "basic", "username": "sk_live"}, "Authorization", "Basic c2tfbGl2ZTo="),
        ({"type": "api_key", "key": "abcdef"}, "X-API-Key", "abcdef"),
        ({"type": "api_key", "key": "Bot abcdef", "name": "Authorization"}, "Authorization", "Bot abcdef"),
    ],
)
async def test_fixed_credentials_are_sent_and_hidden(api, auth, header, sent):
    async with using(api, auth) as driver:
        await call(driver, "pay", {})
    assert api.last.headers[header] == sent
    assert sent.split()[-1] in driver.hidden_texts()


async def test_a_key_that_is_the_user_name_is_hidden_beside_a_dummy_password(api):
    api.answer = lambda _: web.json_response({"error": "Bad key k-0123456789"}, status=403)
    async with using(api, {"type": "basic", "username": "k-0123456789", "password": "X"}) as driver:
        with pytest.raises(Rejected) as raised:
            await call(driver, "pay", {"amount": 1})
    assert raised.value.details["upstream_body"] == {"error": "Bad key [redacted]"}


async def test_a_key_in_the_query_is_hidden_as_it_travels(api):
    async with using(api, {"type": "api_key", "key": "a+b/c", "name": "key", "location": "query"}) as driver:
        await call(driver, "pay", {})
    assert api.last.query == "b=2&a=1&key=a%2Bb%2Fc"
    assert {"a+b/c", "a%2Bb%2Fc"} <= set(driver.hidden_texts())


async def test_a_missing_secret_names_its_variable(api):
    with pytest.raises(Misconfigured, match="NO_SUCH_TOKEN"):
        async with using(api, {"type": "bearer", "token": {"env": "NO_SUCH_TOKEN"}}):
            pass


async def test_a_secret_file_is_read_again_after_a_401(api, tmp_path):
    file = tmp_path / "token"
    file.write_text("first")
    async with using(api, {"type": "bearer", "token": {"file": str(file)}}) as driver:
        accept_only(api, "second")
        with pytest.raises(Rejected):
            await call(driver, "pay", {})
        assert len(api.seen) == 1
        file.write_text("second")
        assert await token_sent(driver, api) == "second"
    assert {"first", "second"} <= set(driver.hidden_texts())


async def test_client_credentials(api, issuer):
    async with using(api, oauth(issuer, scope="read write", params={"audience": "orders"})) as driver:
        assert [await token_sent(driver, api) for _ in range(2)] == ["access-1"] * 2
        assert (await driver.probe()).credential == "accepted"
    assert issuer.last.form == {
        "grant_type": "client_credentials",
        "scope": "read write",
        "audience": "orders",
    }
    assert issuer.last.headers["Authorization"] == "Basic c2hvcDpzM2NyZXQ="
    assert {"access-1", "s3cret", "c2hvcDpzM2NyZXQ="} <= set(driver.hidden_texts())


def test_the_token_url_is_part_of_the_address_and_guarded():
    auth = oauth(SimpleNamespace(url="https://login.test"))
    settings = build("http", {"url": "https://orders.test", "auth": auth}).settings
    assert "https://login.test/token" in settings.address()
    assert HostAccess("address", "login.test") in settings.host_access()


@pytest.mark.parametrize(("lifetime", "kept_at", "renewed_at"), [(3600, 3250, 3301), ("200", 70, 101)])
async def test_a_token_is_renewed_before_it_expires(api, issuer, clock, lifetime, kept_at, renewed_at):
    issuer.extra = {"expires_in": lifetime}
    async with using(api, oauth(issuer)) as driver:
        for clock.ahead, token in [(0, "access-1"), (kept_at, "access-1"), (renewed_at, "access-2")]:
            assert await token_sent(driver, api) == token
    assert {"access-1", "access-2"} <= set(driver.hidden_texts())


async def test_parallel_calls_on_several_workers_share_one_renewal(api, issuer, clock):
    shared = Host(local=True)
    async with using(api, oauth(issuer), shared) as one, using(api, oauth(issuer), shared) as other:

        async def renewals_after_a_burst():
            await asyncio.gather(*(call(driver, "pay", {}) for driver in [one, other] * 10))
            return len(issuer.seen)

        assert await renewals_after_a_burst() == 1
        clock.ahead = 4000
        assert await renewals_after_a_burst() == 2
        accept_only(api, "access-3")
        assert await renewals_after_a_burst() == 3


async def test_a_401_is_answered_with_one_new_token_and_no_more(api, issuer):
    api.reply(status=401)
    async with using(api, oauth(issuer)) as driver:
        for _ in range(3):
            with pytest.raises(Rejected):
                await call(driver, "pay", {})
    assert (len(issuer.seen), len(api.seen)) == (2, 4)


async def test_the_latest_refresh_token_is_kept(api, issuer, clock):
    shared, auth = Host(local=True), oauth(issuer, refresh_token="refresh-0", client_auth="body")
    async with using(api, auth, shared) as driver:
        for issuer.extra in ({"refresh_token": "refresh-1"}, {}, {}):
            await call(driver, "pay", {})
            clock.ahead += 4000
        assert "refresh-1" in driver.hidden_texts()
    for changed in ({"scope": "more"}, {"refresh_token": "entered-anew"}):
        async with using(api, auth | changed, shared) as driver:
            await call(driver, "pay", {})
    used = [seen.form["refresh_token"] for seen in issuer.seen]
    assert used == ["refresh-0", "refresh-1", "refresh-1", "refresh-1", "entered-anew"]
    assert issuer.last.form["client_secret"] == "s3cret"


@pytest.mark.parametrize(
    ("status", "body", "kind", "cause"),
    [
        (503, b"", Unreachable, "HTTP 503"),
        (
            400,
            b'{"error": "invalid_client", "error_description": "not s3cret"}',
            Misconfigured,
            r"invalid_client: not \[red",
        ),
        (200, b"<html>", Misconfigured, "no access_token"),
    ],
)
async def test_a_failed_renewal_sends_nothing_and_wedges_nothing(api, issuer, status, body, kind, cause):
    issuer.reply(body, status)
    async with using(api, oauth(issuer)) as driver:
        with pytest.raises(kind, match=cause):
            await call(driver, "pay", {})
        assert api.seen == []
        issuer.answer = issuer.issue
        assert await token_sent(driver, api) == "access-2"


async def test_probe_reports_a_refused_client(api, issuer):
    issuer.reply(b'{"error": "invalid_client"}', 401)
    async with using(api, oauth(issuer)) as driver:
        assert (await driver.probe()).credential == "refused"


async def test_a_valid_token_outlives_a_failed_early_renewal(api, issuer, clock):
    async with using(api, oauth(issuer)) as driver:
        await call(driver, "pay", {})
        issuer.reply(status=500)
        clock.ahead = 3400
        assert await token_sent(driver, api) == "access-1"


async def test_a_renewal_outlives_the_call_that_began_it(api, issuer):
    release = asyncio.Event()

    async def slowly(request):
        await release.wait()
        return issuer.issue(request)

    issuer.answer = slowly
    async with using(api, oauth(issuer, refresh_token="works-once")) as driver:
        with pytest.raises(Unreachable, match="nothing was sent"):
            await call(driver, "pay", {}, timeout=0.05)
        release.set()
        assert await token_sent(driver, api) == "access-1"


@pytest.mark.parametrize("exchanged", [False, True])
async def test_a_service_account_signs_a_jwt(api, issuer, tmp_path, exchanged):
    certificate, key = self_signed(tmp_path).pem()
    auth = {"type": "jwt", "key": key.decode(), "issuer": "robot", "algorithm": "ES256", "key_id": "k1"}
    async with using(api, auth | {"token_url" if exchanged else "audience": issuer.url}) as driver:
        signed = await token_sent(driver, api)
    assert signed in driver.hidden_texts()
    if exchanged:
        assert signed == "access-1"
        signed = issuer.last.form["assertion"]
    public = x509.load_pem_x509_certificate(certificate).public_key()
    claims = jwt.decode(signed, jwt.Key.load(public, "ES256"), ["ES256"], audience=issuer.url, issuer="robot")
    assert (claims["exp"] - claims["iat"], jwt.get_unverified_header(signed)["kid"]) == (300, "k1")


async def test_a_wrong_service_account_key_is_named(api):
    async with using(api, {"type": "jwt", "key": "not a key", "issuer": "robot"}) as driver:
        with pytest.raises(Misconfigured, match="RS256"):
            await call(driver, "pay", {})


async def test_the_default_signature_covers_the_request_as_sent(api):
    async with using(api, {"type": "hmac", "key": "signing-key"}, params={"shop": "main"}) as driver:
        await call(driver, "pay", {"amount": "五"})
    seen = api.last
    signed = f"{seen.headers['X-Timestamp']}\nPOST\n{seen.target}\n".encode() + seen.body
    assert seen.headers["X-Signature"] == hmac.new(b"signing-key", signed, "sha256").hexdigest()


async def test_a_vendors_own_signature(api):
    auth = {
        "type": "hmac", "key": "00ff", "key_encoding": "hex", "algorithm": "sha512", "encoding": "base64",
        "message": "{path}|{sorted_query}|{body_sha256}", "params": {"nonce": "{nonce}"},
        "headers": {"Authorization": "HMAC shop:{signature}"},
    }  # fmt: skip
    async with using(api, auth) as driver:
        await call(driver, "pay", {})
    signed = f"/pay|a=1&b=2&nonce={api.last.query[-32:]}|{hashlib.sha256(api.last.body).hexdigest()}"
    signature = base64.b64encode(hmac.digest(b"\0\xff", signed.encode(), "sha512")).decode()
    assert api.last.headers["Authorization"] == f"HMAC shop:{signature}"
    with pytest.raises(ValueError, match="bodyy"):
        build("http", {"url": api.url, "auth": auth | {"message": "{bodyy}"}})


async def test_private_authorities_and_mutual_tls(tmp_path):
    server, client = self_signed(tmp_path), self_signed(tmp_path, "gateway")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client.certificate)
    context.load_cert_chain(*server)
    context.verify_mode = ssl.CERT_REQUIRED
    trust = {"ca": {"file": server.certificate}}
    identity = {"certificate": {"file": client.certificate}, "key": client.pem()[1].decode()}
    async with upstream_server(context) as api:
        for tls, kind, cause in [
            (identity, Unreachable, "TLS"),
            (trust, DriverError, "upstream"),
            ({"ca": "no certificate"}, Misconfigured, "ca is not"),
            (identity | {"key": {"file": server.key}}, Misconfigured, "does not belong"),
        ]:
            with pytest.raises(kind, match=cause):
                async with using(api, None, tls=tls) as driver:
                    await call(driver, "pay", {})
        assert api.seen == []
        async with using(api, None, tls=trust | identity) as driver:
            assert (await call(driver, "pay", {})).data == {"ok": True}
