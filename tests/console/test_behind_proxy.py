"""A new installation, served under a path by nginx with TLS."""

import re
import ssl
from contextlib import contextmanager

import httpx
import pytest
from django.conf import settings
from playwright.sync_api import expect

from tests.support.browser import open_page
from tests.support.forms import fields
from tests.support.gateway import PASSWORD, Gateway, unique
from tests.support.loopback_tls import self_signed
from tests.support.nginx import reverse_proxy
from tests.support.orders import orders
from tests.support.servers import free_port

MODES = {"stripped": "/", "kept": ""}


class Site:
    def __init__(self, folder):
        self.folder, self.port, self.identity = folder, free_port(), self_signed(folder)
        self.url = f"https://127.0.0.1:{self.port}/prefix"
        self.gateway = Gateway(folder / "home", REACH_PUBLIC_URL=self.url)

    @contextmanager
    def proxied(self, mode):
        """Nothing is said of the host or the scheme, as with nginx's defaults. Yields a client."""
        location = f"""location /prefix/ {{
            proxy_pass {self.gateway.url}{MODES[mode]}; proxy_redirect off;
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; }}"""
        trusting = ssl.create_default_context(cafile=self.identity.certificate)
        transport = httpx.HTTPTransport(verify=trusting, local_address="127.0.0.77")
        with (
            reverse_proxy(self.folder, self.port, self.identity, location),
            httpx.Client(transport=transport, headers={"Referer": self.url}, timeout=60) as client,
        ):
            yield client


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("proxy"))
    with site.gateway.running("--only", "web", workers=None):
        site.first_page = site.gateway.http.get(f"{site.gateway.url}/sign-in").text
        site.gateway.apply(trusted_proxies=["127.0.0.1"], connectors={"orders": orders("http://127.0.0.1:9")})
        site.agent = site.gateway.agent({"allow": "orders.*"})
        yield site


def test_the_sign_in_page_says_how_to_create_the_first_admin(site):
    hint = "agent-reach user create"
    assert hint in site.first_page
    assert hint not in site.gateway.http.get(f"{site.gateway.url}/sign-in").text


def test_check_deploy_is_clean_only_with_https(site, gateway):
    checked = site.gateway.run("check", "--deploy")
    assert (checked.stdout, checked.stderr) == ("No problems found.\n", "")
    plain = gateway.run("check", "--deploy", check=False)
    assert plain.returncode == 1 and "REACH_PUBLIC_URL" in plain.stderr


@pytest.mark.parametrize("mode", MODES)
def test_redirects_cookies_links_and_copyable_urls_carry_the_prefix(site, mode):
    with site.proxied(mode) as client:
        opened = client.get(f"{site.url}/settings/people", follow_redirects=True)
        assert opened.url == f"{site.url}/sign-in?next=/prefix/settings/people"
        assert "max-age" in opened.headers["strict-transport-security"]
        form = fields(opened.text, {"login": site.gateway.admin.name, "password": PASSWORD})
        assert client.post(opened.url, data=form).headers["location"] == "/prefix/settings/people"
        assert {(cookie.path, cookie.secure) for cookie in client.cookies.jar} == {("/prefix/", True)}
        assert len(client.cookies) == 2
        assert not {settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME} & set(client.cookies)

        start = client.get(f"{site.url}/", follow_redirects=True)
        places = re.findall(r'href="/prefix(/[\w/-]*)"', start.text)
        assert "/settings" in places
        for place in {*places, "/settings/people", "/settings/configuration", "/connectors/orders"}:
            text = client.get(site.url + place, follow_redirects=True).text
            paths = re.findall(r'(?:href|src|action|hx-get|hx-post)="(/[^"]*)"', text)
            assert paths and [path for path in paths if not path.startswith("/prefix/")] == [], place
            assert site.gateway.url not in text, place

        account = f"{site.url}/settings/account"
        made = client.post(account, data=fields(client.get(account).text, {"label": "script"})).text
        token, url = re.search(r'Bearer (\w+)" (\S+)</pre>', made).groups()
        assert url == f"{site.url}/api/admin/me"
        bearer = {"Authorization": f"Bearer {token}"}
        assert client.get(url, headers=bearer).json()["name"] == site.gateway.admin.name
        invited = client.post(
            f"{site.url}/api/admin/invitations", headers=bearer, json={"name": unique("new")}
        )
        assert invited.json()["url"].startswith(f"{site.url}/join/")
        assert client.get(invited.json()["url"]).status_code == 200

        key = {"Authorization": f"Bearer {site.agent.token}"}
        following = client.get(f"{site.url}/api/tools?limit=1", headers=key).json()["next"]
        assert following.startswith(f"{site.url}/api/tools?")

    latest = """SELECT text::json->>'address' FROM reach_ledger JOIN reach_ledger_body ON entry_id = id
        WHERE event = 'person.signed_in' ORDER BY id DESC LIMIT 1"""
    assert site.gateway.sql(latest) == [("127.0.0.77",)]


@pytest.mark.parametrize("mode", MODES)
def test_a_browser_loads_every_asset_and_fragment(site, browser, mode):
    with site.proxied(mode):
        page, replies = open_page(browser, site.url, None, ignore_https_errors=True), []
        page.on("response", lambda reply: replies.append((reply.url, reply.status)))
        page.goto(f"{site.url}/settings/people")
        page.get_by_label("Name", exact=True).fill(site.gateway.admin.name)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_label("Name or email").fill("nobody")
        expect(page.get_by_text("Nobody matches")).to_be_visible()
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url(f"{site.url}/sign-in")
        page.context.close()
    assert any(url.endswith("/console.css") for url, _ in replies)
    assert (
        [one for one in replies if one[1] >= 400 or not one[0].startswith(f"{site.url}/")]
        == page.faults
        == []
    )
