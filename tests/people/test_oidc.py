"""Single sign-on against oidc-provider, a certified OpenID Connect server."""

import json
from pathlib import Path

import pytest

from reach_admin.access.actions import people
from reach_admin.people.actor import Actor
from reach_admin.people.models import User
from tests.support.accounts import Visitor, entries, is_signed_in, roles
from tests.support.browser import chromium, open_page
from tests.support.forms import fields
from tests.support.gateway import Person, unique
from tests.support.servers import TOOLS, free_port, missing, program, serving

SECRET = "client-secret-for-this-test"
LIBRARY = TOOLS / "oidc/node_modules/oidc-provider/lib/index.js"


class Company:
    def __init__(self, gateway, folder):
        self.gateway, self.port, self.accounts = gateway, free_port(), folder / "accounts.json"
        self.name, self.team = unique("company"), unique("support")
        self.begin = f"/sign-in/with/{self.name}"
        self.definition = {
            "label": "公司账号",
            "issuer": f"http://127.0.0.1:{self.port}",
            "client_id": "reach",
            "client_secret": SECRET,
            "scopes": ["profile", "email", "groups"],
            "groups": [
                {"group": "客服", "role": "approver", "team": self.team},
                {"group": "compliance", "role": "auditor"},
                {"group": "staff"},
            ],
        }

    def save(self, **changes):
        return self.gateway.admin.put(f"providers/{self.name}", **{**self.definition, **changes})

    def sign_in(self, subject, groups, start="", **claims):
        """Through the provider's own sign-in and consent pages. Returns the visitor and where they land."""
        self.accounts.write_text(
            json.dumps({subject: {"preferred_username": subject, "groups": groups, **claims}})
        )
        visitor = Visitor(self.gateway)
        reply = visitor.get(self.begin + start)
        while reply.is_redirect and reply.headers["location"] != "/":
            reply = visitor.send(reply.next_request)
            if reply.url.port == self.port and reply.status_code == 200:
                reply = visitor.post(
                    reply.url, data=fields(reply.text, {"login": subject, "password": "any"})
                )
        return visitor, reply


@pytest.fixture(scope="module")
def served(gateway, tmp_path_factory):
    if not LIBRARY.exists():
        missing("oidc-provider is not installed")
    folder = tmp_path_factory.mktemp("oidc")
    company = Company(gateway, folder)
    callback = f"{gateway.url}{company.begin}/callback"
    client = json.dumps({"client_id": "reach", "client_secret": SECRET, "redirect_uris": [callback]})
    script = Path(__file__).parents[1] / "support/oidc_provider.cjs"
    command = [program("node"), script, LIBRARY, str(company.port), company.accounts, client]
    with serving(command, company.port, folder / "log"):
        yield company
    gateway.admin.delete(f"providers/{company.name}")


@pytest.fixture
def company(served):
    served.save().raise_for_status()
    return served


def test_groups_give_and_take_roles(gateway, company):
    name = unique("member")
    assert "Continue with 公司账号" in Visitor(gateway).get("/sign-in").text
    claims = {"email": f"{name}@example.com", "email_verified": True}
    visitor, landed = company.sign_in(
        name, ["客服", "compliance", "other"], "?next=/settings/teams", **claims
    )
    assert (landed.status_code, landed.url.path) == (200, "/settings/teams")
    assert roles(gateway, name) == {("approver", company.team), ("auditor", None)}
    assert Actor.of(User.objects.get(username=name, email=claims["email"])).member_of == {company.team}
    assert entries(gateway, name)[-1]["method"] == "provider"

    gateway.admin.put(f"people/{name}/roles", role="admin", team=company.team)
    company.sign_in(name, ["客服"], preferred_username="renamed")
    assert roles(gateway, name) == {("approver", company.team), ("admin", company.team)}

    holder = Person(gateway, people.create_token(Actor.command_line(), name), name)
    _, refused = company.sign_in(name, ["other"])
    assert (refused.status_code, is_signed_in(visitor), holder.get("me").status_code) == (403, False, 401)
    assert roles(gateway, name) == {("admin", company.team)}


def test_in_a_browser_an_approver_comes_through_the_provider_to_their_inbox(gateway, company):
    name = unique("member")
    company.accounts.write_text(json.dumps({name: {"preferred_username": name, "groups": ["客服"]}}))
    with chromium() as browser:
        page = open_page(browser, gateway.url, None)
        # The provider's own pages ask for a web font.
        page.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
        page.goto("/")
        page.get_by_role("link", name="Continue with 公司账号").click()
        page.locator("[name=login]").fill(name)
        page.locator("[name=password]").fill("any")
        page.get_by_role("button", name="Sign-in").click()
        page.get_by_role("button", name="Continue").click()
        page.get_by_role("heading", name="Nothing is waiting for you").wait_for()
        assert page.faults == []


def test_someone_in_no_mapped_group_gets_no_account(company):
    name = unique("stranger")
    visitor, refused = company.sign_in(name, ["other"])
    assert "no group" in refused.text and not is_signed_in(visitor)
    assert not User.objects.filter(username=name).exists()


def test_it_never_captures_an_existing_account(gateway, company):
    local, earlier = unique("local"), unique("earlier")
    people.create_person(Actor.command_line(), local, None, email=f"{local}@example.com")
    company.sign_in(earlier, ["staff"])
    for claims in (
        {"preferred_username": local.upper()},
        {"preferred_username": earlier},
        {"preferred_username": f"{local}@example.com"},
        {"email": f"{local}@example.com", "email_verified": True},
    ):
        visitor, refused = company.sign_in(unique("subject"), ["compliance"], **claims)
        assert "is taken" in refused.text and not is_signed_in(visitor), claims
    assert roles(gateway, local) == roles(gateway, earlier) == set()


def test_an_unverified_email_is_not_kept_and_no_password_can_be_added(gateway, company):
    name = unique("member")
    visitor, _ = company.sign_in(name, "staff", email="director@example.com", email_verified=False)
    assert gateway.admin.get(f"people/{name}").json()["email"] == ""
    assert gateway.admin.post(f"people/{name}/reset-link").status_code == 409
    assert visitor.get("/settings/account/passkeys/new").status_code == 403

    gateway.admin.put(f"people/{name}/active", active=False)
    visitor, refused = company.sign_in(name, ["staff"])
    assert "deactivated" in refused.text and not is_signed_in(visitor)


def test_changing_or_removing_the_provider_applies_at_once(gateway, company):
    name = unique("member")
    visitor, _ = company.sign_in(name, ["staff", "compliance"])
    company.save(groups=[{"group": "staff", "role": "approver"}]).raise_for_status()
    assert (roles(gateway, name), is_signed_in(visitor)) == ({("approver", None)}, True)
    gateway.admin.delete(f"providers/{company.name}").raise_for_status()
    assert (roles(gateway, name), is_signed_in(visitor)) == (set(), False)
    assert visitor.get(company.begin).status_code == 404


def test_the_secret_is_write_only_and_stays_with_its_issuer(gateway, company):
    stored = {"client_secret": {"stored": True}}
    assert company.save(label="Renamed", **stored).status_code == 200
    assert is_signed_in(company.sign_in(unique("member"), ["staff"])[0])
    assert company.save(issuer=f"http://127.0.0.1:{free_port()}", **stored).status_code == 422
    assert "https" in company.save(issuer="http://login.invalid").text
    kept = [gateway.admin.get("providers").text, gateway.sql("SELECT * FROM people_provider")]
    assert SECRET not in str([kept, entries(gateway, company.name)])


def test_failures_are_explained(gateway, company):
    assert "another browser" in Visitor(gateway).get(f"{company.begin}/callback?code=a&state=b").text
    company.save(client_secret="wrong")
    visitor, refused = company.sign_in(unique("member"), ["staff"])
    assert (refused.status_code, is_signed_in(visitor)) == (502, False)
    company.save(issuer=f"http://127.0.0.1:{free_port()}")
    assert "could not be reached" in visitor.get(company.begin).text
