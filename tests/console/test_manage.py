"""The Settings place."""

import base64
import re

import yaml
from playwright.sync_api import expect

from reach_admin.registry.installation import InstallationSpec
from reach_admin.registry.models import Connector, Installation
from tests.support.accounts import roles
from tests.support.browser import confirm
from tests.support.forms import fields
from tests.support.gateway import PASSWORD, Person, unique


def test_an_admin_invites_gives_a_role_and_deactivates(gateway, admin_page, page_for):
    page, team, name = admin_page, unique("财务"), unique("审批人")
    page.goto("/settings/teams")
    page.get_by_label("New team").fill(team)
    page.get_by_role("button", name="Create team").click()
    page.get_by_role("row", name=team).get_by_role("link", name="Invite").click()
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_role("button", name="Make the link").click()

    invited = page_for(None)
    invited.goto(page.locator("#link").inner_text())
    invited.get_by_label("New password").fill(PASSWORD)
    invited.get_by_label("The same again").fill(PASSWORD)
    invited.get_by_role("button", name="Create my account").click()
    invited.wait_for_url("**/approvals")

    page.goto(f"/settings/people?team={team}")
    page.get_by_role("link", name=name).click()
    page.get_by_role("link", name="Give a role").click()
    page.get_by_label("Role").select_option("auditor")
    page.get_by_label("Over", exact=True).select_option("installation")
    page.get_by_role("button", name="Give the role").click()
    page.get_by_role("listitem").filter(has_text="Approver").get_by_role("button").click()
    confirm(page)
    expect(page.get_by_text("is no longer an approver")).to_be_visible()
    assert roles(gateway, name) == {("auditor", None)}
    page.get_by_role("button", name="Deactivate").click()
    confirm(page)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Deactivated")
    # Their open page finds out at its next poll.
    expect(invited.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_a_token_is_shown_once_and_revoked(gateway, web):
    person = gateway.person()
    session = web(person)
    made = session.post("/settings/account", data={"label": "<b>script</b>", "expires_in": 7 * 86400})
    token = re.search(r'id="token">(\w+)', made.text)[1]
    holder, later = Person(gateway, token, person.name), session.get("/settings").text
    assert holder.get("me").json()["name"] == person.name
    assert token not in later and "&lt;b&gt;script" in later
    assert web(gateway.approver).post(f"/settings/tokens/{token[:12]}/revoke").status_code == 404
    session.post(f"/settings/tokens/{token[:12]}/revoke")
    assert holder.get("me").status_code == 401


def test_what_covers_the_installation_is_closed_to_a_teams_admin(gateway, web):
    admin, stranger = (
        web(gateway.person("admin", team=unique("team"))),
        gateway.person("admin", team=unique("other")),
    )
    for path in ("providers", "add-provider", "notifications", "edit/sessions"):
        assert admin.get(f"/settings/{path}").status_code == 403, path
    for path in ("writes", f"people/{stranger.name}/change", "notifications/any/test"):
        assert admin.post(f"/settings/{path}", data={"change": "reset_link"}).status_code == 403, path
    assert "Running processes" not in admin.get("/settings").text
    assert stranger.name not in admin.get("/settings/people?q=admin").text
    assert admin.get(f"/settings/people/{stranger.name}").status_code == 404
    forged = {"name": unique("new"), "role": "admin", "scope": "installation"}
    assert admin.post("/settings/invite", data=forged).status_code == 422
    assert web(gateway.auditor).post("/settings/writes").status_code == 403


def test_writes_pause_and_resume_and_processes_are_listed(gateway, web, restored):
    admin = web(gateway.admin)
    assert admin.get("/settings").text.count("<strong>Web</strong>") == 2
    for answer, paused in (("yes", True), ("no", False)):
        admin.post("/settings/writes", data={"paused": answer})
        assert Installation.objects.get().writes_paused is paused


def test_every_section_saves_alone_and_never_over_a_newer_one(gateway, web, restored):
    admin = web(gateway.admin)

    def save(section, changes=None, opened=None):
        path = f"/settings/edit/{section}"
        return admin.post(path, data=fields((opened or admin.get(path)).text, changes))

    stale = admin.get("/settings/edit/sessions")
    assert save("sessions", {"f.sessions.per_minute": "0"}).status_code == 422
    assert save("sessions", {"f.sessions.per_minute": "4321"}).is_redirect
    assert save("trusted_proxies", {"f.trusted_proxies": "10.9.0.0/16\r\n10.8.0.1"}).is_redirect
    assert "Someone else" in save("sessions", {"f.sessions.per_minute": "7"}, stale).text
    saved = gateway.admin.get("config").json()
    assert (saved["sessions"]["per_minute"], saved["trusted_proxies"][1]) == (4321, "10.8.0.1/32")
    assert all(save(section).is_redirect for section in InstallationSpec.model_fields)
    assert gateway.admin.get("config").json() == saved


def test_a_channel_is_added_keeps_its_secret_and_is_tested(gateway, web, upstream, restored):
    admin, name, path = web(gateway.admin), unique("desk"), "/settings/edit/notifications"
    secret = base64.b64encode(b"a signing secret of this test").decode()
    row = {
        "key": name,
        "value.webhook": f"{upstream.url}/hook",
        "value.secret": secret,
        "value.topics": "audit",
    }
    form = fields(admin.get(path).text, {f"f.notifications.new.{part}": text for part, text in row.items()})
    form["f.notifications"] = [*form.get("f.notifications", []), "new"]
    assert admin.post(path, data=form).is_redirect
    opened = admin.get(path).text
    assert secret not in opened
    assert admin.post(path, data=fields(opened)).is_redirect
    assert (
        f"A test reached {name}"
        in admin.post(f"/settings/notifications/{name}/test", follow_redirects=True).text
    )


def test_a_provider_is_added_in_the_browser(gateway, admin_page):
    page, name = admin_page, unique("company")
    page.goto("/settings/add-provider")
    given = {"name": name, "issuer": "http://127.0.0.1:9/realm", "client_id": "reach"}
    for field, value in given.items():
        page.locator(f"[name='f.{field}']").fill(value)
    page.get_by_label("Client secret", exact=True).fill("client-secret")
    page.get_by_role("button", name="Add a group").click()
    page.get_by_role("textbox", name="Group").first.fill("compliance")
    page.get_by_role("combobox", name="Role").select_option(label="auditor")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text(f"{gateway.url}/sign-in/with/{name}/callback")).to_be_visible()
    [saved] = [one for one in gateway.admin.get("providers").json()["results"] if one["name"] == name]
    gateway.admin.delete(f"providers/{name}")
    assert saved["definition"]["groups"] == [{"group": "compliance", "role": "auditor"}]


def test_a_file_applies_only_as_it_was_previewed(gateway, admin_page, web):
    page, name = admin_page, unique("orders")

    def choose(description):
        settings = {"url": "http://127.0.0.1:9", "auth": {"type": "bearer", "token": "secret-of-the-file"}}
        document = {"connectors": {name: {"kind": "http", "description": description, "settings": settings}}}
        saved = yaml.dump(document, allow_unicode=True).replace("\n", "\r\n").encode("utf-8-sig")
        page.get_by_label("A YAML or JSON file").set_input_files(
            {"name": "a.yaml", "mimeType": "text/yaml", "buffer": saved}
        )

    page.goto("/settings/configuration")
    choose(["not text"])
    page.get_by_role("button", name="Preview changes").click()
    expect(page.locator("#difference")).to_contain_text(f"connectors.{name}.description")
    choose("订单")
    page.get_by_role("button", name="Preview changes").click()
    expect(page.locator("#difference")).to_contain_text("+ description: 订单")
    assert "secret-of-the-file" not in page.content()
    choose("退款")
    page.get_by_role("button", name="Apply 1 change").click()
    expect(page.locator("#difference")).to_contain_text("Not applied")
    assert not Connector.objects.filter(name=name).exists()
    page.get_by_role("button", name="Apply 1 change").click()
    expect(page.get_by_text("Changes made: 1")).to_be_visible()

    exported = web(gateway.auditor).get("/settings/configuration/export").text
    assert yaml.safe_load(exported)["connectors"][name]["description"] == "退款"
    assert "secret-of-the-file" not in exported
