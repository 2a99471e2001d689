"""Signing in and out, throttling, passwords and second factors."""

import json
import logging
import re
from collections import defaultdict
from uuid import uuid4

from django.test import Client, override_settings
from playwright.sync_api import expect

from reach_admin.access.actions import signins
from reach_admin.logs import JsonFormatter
from tests.support.accounts import Visitor, entries, events, is_signed_in, totp
from tests.support.browser import open_page
from tests.support.forms import fields
from tests.support.gateway import PASSWORD, unique
from tests.support.routes import guarded_routes


def test_signing_in_and_out_is_recorded(gateway):
    person, visitor = gateway.person("approver", password=PASSWORD), Visitor(gateway)
    assert "do not match" in visitor.sign_in(person.name, "wrong").text
    reply = visitor.submit("/sign-in?next=https://elsewhere.invalid/", login=person.name, password=PASSWORD)
    assert (reply.headers["location"], is_signed_in(visitor)) == ("/", True)
    assert "HttpOnly" in reply.headers.get_list("set-cookie")[-1]
    assert visitor.post("/sign-out").status_code == 403
    visitor.submit("/sign-out")
    assert not is_signed_in(visitor)

    failed, entered, left = entries(gateway, person.name)[-3:]
    assert (failed["event"], failed["actor"], failed["error"]) == (
        "person.sign_in_failed",
        "unknown",
        "password",
    )
    assert (entered["event"], entered["method"]) == ("person.signed_in", "password")
    assert (left["event"], left["body"]["address"]) == ("person.signed_out", visitor.address)


def test_guesses_at_the_current_password_are_recorded(gateway):
    person, visitor = gateway.person("admin", password=PASSWORD), Visitor(gateway)
    visitor.sign_in(person.name)
    refused = visitor.submit(
        "/settings/account/password", current="a guess", password=PASSWORD, again=PASSWORD
    )
    assert (refused.status_code, events(gateway, person.name)[-1]) == (422, "person.sign_in_failed")


def test_a_password_typed_as_the_name_is_kept_nowhere(gateway):
    mistyped, visitor = unique("my-password"), Visitor(gateway)
    visitor.sign_in(mistyped, "anything")
    query = "SELECT facts, text FROM reach_ledger JOIN reach_ledger_body ON entry_id = id WHERE text LIKE %s"
    [entry] = gateway.sql(query, f'%"{visitor.address}"%')
    assert "person.sign_in_failed" in entry[0]
    assert mistyped not in str([entry, gateway.sql("SELECT * FROM reach_cache"), gateway.log.read_text()])


def test_guesses_are_throttled_by_address_and_a_flood_is_counted(gateway):
    person, guesser, owner = gateway.person("admin", password=PASSWORD), Visitor(gateway), Visitor(gateway)
    form = fields(guesser.get("/sign-in").text, {"login": person.name, "password": "guess"})
    # Each on a new connection, so to either worker, and each claiming another address.
    replies = [
        guesser.post("/sign-in", data=form, headers={"X-Forwarded-For": f"10.0.0.{n}"}) for n in range(65)
    ]
    assert ["Too many" in reply.text for reply in replies] == [False] * 5 + [True] * 60
    assert "Too many" in guesser.sign_in(person.name.upper()).text
    owner.sign_in(person.name)
    assert is_signed_in(owner)

    gateway.sql("UPDATE people_failedsignins SET began_at = began_at - interval '1 day'")
    signins.record_counted()
    recorded = sum(one.get("error") == "throttled" for one in entries(gateway, person.name))
    query = "SELECT text::json FROM reach_ledger JOIN reach_ledger_body ON entry_id = id WHERE event = %s"
    counted = sum(
        body["addresses"].get(guesser.address, 0) for (body,) in gateway.sql(query, "person.sign_ins_failed")
    )
    assert recorded + counted == 61
    # Unless a period ended in the middle of the flood.
    periods = {one["at"][:15] for one in entries(gateway, person.name)}
    assert recorded <= signins.RECORDED_A_PERIOD * len(periods)


def test_guesses_at_many_names_or_from_many_addresses_are_throttled(gateway):
    person, guesser = gateway.person("admin", password=PASSWORD), Visitor(gateway)

    # In this process and with a quick hash, against the counts that the gateway's processes share.
    @override_settings(PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"])
    def throttled(name, address):
        form = {"login": name, "password": "guess"}
        return "Too many" in Client(REMOTE_ADDR=address).post("/sign-in", form).text

    assert [throttled(unique("name"), guesser.address) for _ in range(31)] == [False] * 30 + [True]
    assert "Too many" in guesser.sign_in(person.name).text
    assert [throttled(person.name, Visitor.new_address()) for _ in range(101)] == [False] * 100 + [True]
    assert "Too many" in Visitor(gateway).sign_in(person.name).text


def test_a_required_second_factor_comes_before_anything_else(gateway, restored, web, page_for):
    person, by_provider = gateway.person("admin", password=PASSWORD), gateway.person("admin")
    elsewhere, page = web(person), page_for(None)
    gateway.apply(sign_in={"require_second_factor": True})
    enrolling = re.compile("settings/account/(second-factor|confirm|app|codes|passkeys)")
    for route in (one for one in guarded_routes() if not (one.is_api or enrolling.match(one.pattern))):
        url = route.url(defaultdict(lambda: 1, call_id=uuid4()))
        assert elsewhere.post(url).headers["location"] == "/settings/account/second-factor"
    assert "Approvals" not in elsewhere.get("/nowhere").text
    assert is_signed_in(web(by_provider)) and person.get("me").is_success

    page.goto("/agents")
    page.get_by_label("Name").fill(person.name)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Set up an authenticator app").click()
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_label("The code that the app shows").fill(totp(page.locator("#key").inner_text()))
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Done").click()
    expect(page.get_by_role("link", name="Remove app")).to_be_visible()
    assert elsewhere.get("/agents").headers["location"].startswith("/sign-in")


def test_changing_a_password_ends_other_sessions(gateway, web):
    person, visitor = gateway.person(password=PASSWORD), Visitor(gateway)
    other, new = web(person), {"password": "另一个很长的密码短语", "again": "另一个很长的密码短语"}
    visitor.sign_in(person.name)
    assert "not your current" in visitor.submit("/settings/account/password", current="wrong", **new).text
    assert is_signed_in(other)
    visitor.submit("/settings/account/password", current=PASSWORD, **new)
    assert (is_signed_in(visitor), is_signed_in(other)) == (True, False)
    assert events(gateway, person.name)[-1] == "person.password_changed"


def test_an_authenticator_app_and_recovery_codes(gateway, web):
    person = gateway.person("approver", password=PASSWORD)
    session, app = web(person), "/settings/account/app"
    session.post(session.get(app).headers["location"], data={"password": PASSWORD})
    key = re.search(r'id="key">(\w+)', session.get(app).text)[1]
    codes = re.findall(
        r"<li>(\d{8})<", session.post(app, data={"code": totp(key)}, follow_redirects=True).text
    )
    assert len(codes) == 10 and codes[0] not in session.get("/settings/account/codes").text
    assert key not in str(gateway.sql("SELECT data FROM mfa_authenticator"))

    def enters(*tried):
        visitor = Visitor(gateway)
        step = visitor.sign_in(person.name).headers["location"]
        assert not is_signed_in(visitor)
        return [visitor.submit(step, code=code).is_redirect and is_signed_in(visitor) for code in tried]

    assert enters("12345", code := totp(key)) == [False, True]
    assert enters(code, codes[0]) == [False, True]
    assert enters(codes[0]) == [False]
    gateway.admin.delete(f"people/{person.name}/second-factors").raise_for_status()
    assert not is_signed_in(session)

    told = [(one["event"], one.get("method") or one["error"]) for one in entries(gateway, person.name)[2:]]
    assert [(event.removeprefix("person."), detail) for event, detail in told] == [
        ("factor_added", "totp"),
        ("factor_added", "recovery_codes"),
        ("sign_in_failed", "second_factor"),
        ("signed_in", "password+totp"),
        ("sign_in_failed", "second_factor"),
        ("signed_in", "password+recovery_codes"),
        ("sign_in_failed", "second_factor"),
        ("factor_removed", "totp"),
        ("factor_removed", "recovery_codes"),
    ]


def test_guesses_at_a_second_factor_are_throttled_and_a_command_removes_it(gateway):
    person, owner, guesser = gateway.person("admin", password=PASSWORD), Visitor(gateway), Visitor(gateway)
    owner.sign_in(person.name)
    owner.submit("/settings/account/confirm", password=PASSWORD)
    shown = owner.get("/settings/account/app").text
    key = re.search(r'id="key">(\w+)', shown)[1]
    owner.post("/settings/account/app", data=fields(shown, {"code": totp(key)}))
    step = guesser.sign_in(person.name).headers["location"]
    assert ["Too many" in guesser.submit(step, code="1").text for _ in range(6)] == [False] * 5 + [True]
    assert "Too many" in guesser.submit(step, code=totp(key)).text

    gateway.run("user", "reset", person.name, "--second-factors")
    assert not is_signed_in(owner)
    owner.sign_in(person.name)
    assert is_signed_in(owner)


def test_a_nul_in_a_public_address_is_no_fault(gateway):
    paths = (
        "/sign-in/with/%00",
        "/sign-in/with/%00/callback",
        "/join/%00",
        "/reset/%00",
        "/sign-in?next=%00",
    )
    assert [Visitor(gateway).get(path).status_code for path in paths] == [404] * 4 + [200]


def test_a_passkey_signs_in_alone_or_after_the_password(gateway, browser):
    person = gateway.person("approver", password=PASSWORD)
    # A passkey belongs to a domain, so not to a numeric address.
    page = open_page(browser, f"http://localhost:{gateway.port}", person)
    device = page.context.new_cdp_session(page)
    device.send("WebAuthn.enable")
    able = dict.fromkeys(("hasResidentKey", "hasUserVerification", "isUserVerified"), True)
    device.send(
        "WebAuthn.addVirtualAuthenticator",
        {"options": {"protocol": "ctap2", "transport": "internal", **able}},
    )

    def press(name):
        page.get_by_role("button", name=name, exact=True).or_(
            page.get_by_role("link", name=name, exact=True)
        ).click()

    page.goto("/settings/account")
    press("Add a passkey")
    page.get_by_label("Password").fill(PASSWORD)
    press("Continue")
    page.get_by_label("Name it").fill("工作电脑")
    press("Add passkey")
    expect(page.locator(".codes li")).to_have_count(10)
    press("Done")
    press("Sign out")
    page.wait_for_url("**/sign-in")
    page.goto("/settings/account")
    press("Use a passkey")
    expect(page.get_by_text("工作电脑")).to_be_visible()

    press("Sign out")
    page.get_by_label("Name").fill(person.name)
    page.get_by_label("Password").fill(PASSWORD)
    press("Sign in")
    page.wait_for_url("**/second-factor")
    press("Use your passkey")
    press("Settings")
    press("Remove passkey")
    press("Use your passkey")
    page.wait_for_url("**/confirm/passkey?*")
    press("Use your passkey")
    press("Remove")
    press("Sign out")
    page.wait_for_url("**/sign-in")
    press("Use a passkey")
    expect(page.get_by_text("That was not accepted")).to_be_visible()

    told = entries(gateway, person.name)
    assert [one["method"] for one in told if one["event"] == "person.signed_in"] == [
        "passkey",
        "password+passkey",
    ]
    assert [one["method"] for one in told if one["event"] == "person.factor_removed"] == [
        "passkey",
        "recovery_codes",
    ]
    assert page.faults == []


def test_a_malformed_address_or_passkey_is_no_fault(gateway):
    visitor = Visitor(gateway)
    page = visitor.get("/sign-in", params={"next": "http://["})
    form = {"csrfmiddlewaretoken": fields(page.text)["csrfmiddlewaretoken"], "credential": "[" * 500_000}
    assert (page.status_code, visitor.post("/sign-in/passkey", data=form).status_code) == (200, 400)


def test_a_link_is_not_logged_with_the_request_that_failed():
    for page in ("join", "reset"):
        record = logging.makeLogRecord({"msg": "Service Unavailable: %s", "args": (f"/{page}/a-secret",)})
        assert json.loads(JsonFormatter().format(record))["message"] == f"Service Unavailable: /{page}/..."
