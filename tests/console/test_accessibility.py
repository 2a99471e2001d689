"""Every page passes axe-core in light and dark, and fits a phone."""

import pytest

from reach_admin.people.models import ROLES
from tests.support.browser import DESKTOP, PHONE, overflows
from tests.support.gateway import PASSWORD, unique
from tests.support.routes import guarded_routes
from tests.support.servers import TOOLS, missing
from tests.support.tenant import failed_verification

AXE = TOOLS / "browser/node_modules/axe-core/axe.min.js"
SERIOUS = """async (only) => {
    const { violations } = await axe.run({ resultTypes: ["violations"], ...(only && { runOnly: only }) });
    return violations.filter((one) => ["serious", "critical"].includes(one.impact))
        .map((one) => `${one.id}: ${one.nodes[0].html.slice(0, 150)}`);
}"""
PLACES = ("overview", "connectors", "agents", "approvals", "audit", "settings")


def faults_on(page, url):
    if not AXE.exists():
        missing("axe-core is not installed")
    page.set_viewport_size(DESKTOP)
    page.emulate_media(color_scheme="light")
    page.goto(url)
    page.evaluate(AXE.read_text())
    found = page.evaluate(SERIOUS, None)
    page.emulate_media(color_scheme="dark")
    # Only colours differ in the dark.
    found += page.evaluate(SERIOUS, ["color-contrast", "link-in-text-block"])
    page.set_viewport_size(PHONE)
    return [f"{url} {one}" for one in found + ["scrolls sideways on a phone"] * overflows(page)]


@pytest.mark.parametrize("place", [*PLACES, "elsewhere"])
def test_every_page(gateway, tenant, web, page_for, place):
    person = gateway.person(*ROLES)
    client, page, urls = web(person), page_for(person), []
    for route in guarded_routes():
        first = route.pattern.partition("/")[0]
        if not route.is_api and first != "status" and place == (first if first in PLACES else "elsewhere"):
            urls += tenant.urls(route)
    replies = {url: client.get(url) for url in urls}
    pages = [url for url, reply in replies.items() if reply.status_code == 200 and "</html>" in reply.text]
    pages += [f"/find?q={tenant.name}", "/nowhere"] if place == "elsewhere" else []
    assert pages
    assert [fault for url in pages for fault in faults_on(page, url)] == []


def test_signing_in(gateway, restored, page_for):
    person = gateway.person(password=PASSWORD)
    invited = gateway.admin.post("invitations", name=unique("guest")).json()["url"]
    page = page_for(None)
    assert [fault for url in ("/sign-in", invited, "/join/spent") for fault in faults_on(page, url)] == []

    gateway.apply(sign_in={"require_second_factor": True})
    page = page_for(person)
    faults = faults_on(page, "/")
    page.request.post("/settings/account/confirm", form=confirmation(page))
    for step in ("app", "passkeys/new"):
        faults += faults_on(page, f"/settings/account/{step}")
        assert page.url.endswith(step)
    assert faults == []


def confirmation(page):
    token = page.locator("[name=csrfmiddlewaretoken]").first.input_value()
    return {"password": PASSWORD, "csrfmiddlewaretoken": token}


def test_a_failed_verification(gateway, auditor_page):
    run = failed_verification("An entry was removed.")
    faults = faults_on(auditor_page, "/audit/proof")
    gateway.auditor.post(f"audit/verification/{run}/acknowledge", comment="Known.").raise_for_status()
    assert faults == []


def test_a_fault_is_noticed(page_for):
    faults = faults_on(page_for(None), "data:text/html,<input size=200>")
    assert "label" in str(faults) and "sideways" in str(faults)
