"""People, invitations, teams and tokens, through the admin API and commands."""

import pytest

from reach_admin.access.actions import people, providers
from reach_admin.config.actions import rolled_back
from reach_admin.errors import Conflict, NotAllowed
from reach_admin.people.actor import Actor
from reach_admin.people.models import Team, User
from tests.support.accounts import Visitor, entries, events, is_signed_in, roles
from tests.support.browser import web_client
from tests.support.gateway import PASSWORD, Person, at_once, unique


@pytest.fixture
def team(gateway):
    return gateway.admin.post("teams", name=unique("客服")).raise_for_status().json()["name"]


def connector_of(gateway, team):
    return gateway.connector({"kind": "http", "team": team, "settings": {"url": "http://127.0.0.1:9"}})


def test_an_invitation_makes_one_account_with_its_role(gateway, team):
    inviter, name = gateway.person("admin", team=team), unique("审批人")
    link = inviter.post("invitations", name=name, role="approver", team=team).json()["url"]
    assert link.rpartition("/")[2] not in str(gateway.sql("SELECT * FROM people_invitation"))
    assert "too common" in Visitor(gateway).choose_password(link, "password").text

    visitors = [Visitor(gateway) for _ in range(2)]
    tokens = [visitor.get(link).cookies for visitor in visitors]
    forms = [{"csrfmiddlewaretoken": next(iter(one.values())), "password": PASSWORD} for one in tokens]
    at_once(2, lambda n: visitors[n].post(link, data={**forms[n], "again": PASSWORD}))

    assert sorted(map(is_signed_in, visitors)) == [False, True]
    assert Visitor(gateway).get(link).status_code == 404
    assert roles(gateway, name) == {("approver", team)}
    assert User.objects.get(username=name).named_by_team == team
    assert [(one["event"], one["actor"]) for one in entries(gateway, name)] == [
        ("invitation.created", inviter.name),
        ("person.created", inviter.name),
        ("person.granted", inviter.name),
        ("invitation.accepted", name),
        ("person.signed_in", name),
    ]


def test_a_teams_admin_invites_into_that_team_only(gateway, team):
    inviter, other = gateway.person("admin", team=team), unique("other")
    own, foreign = connector_of(gateway, team), connector_of(gateway, other)

    def status(person, **scope):
        return person.post("invitations", name=unique("new"), role="admin", **scope).status_code

    assert status(inviter, connector=own) == 201
    assert [status(inviter), status(inviter, team=other), status(inviter, connector=foreign)] == [
        403,
        403,
        404,
    ]
    assert inviter.post("invitations", name=unique("new")).status_code == 403
    assert status(gateway.person("admin", connector=own), connector=own) == 403
    assert status(gateway.auditor, team=team) == 403
    outsider = gateway.person("admin", team=other)
    [invitation] = inviter.get("invitations").json()["results"]
    assert outsider.get("invitations").json()["results"] == []
    assert outsider.delete(f"invitations/{invitation['id']}").status_code == 404


@pytest.mark.parametrize("ending", ["expiry", "withdrawal", "replacement", "demotion", "deactivation"])
def test_an_invitation_ends(gateway, team, ending):
    inviter, name = gateway.person("admin", team=team), unique("new")
    made = inviter.post("invitations", name=name, role="admin", team=team).json()
    assert Visitor(gateway).get(made["url"]).status_code == 200
    {
        "expiry": lambda: gateway.sql(
            "UPDATE people_invitation SET expires_at = now() WHERE name = %s", name
        ),
        "withdrawal": lambda: inviter.delete(f"invitations/{made['id']}"),
        "replacement": lambda: inviter.post("invitations", name=name, role="auditor", team=team),
        "demotion": lambda: gateway.admin.put(
            f"people/{inviter.name}/roles", role="admin", team=team, held=False
        ),
        "deactivation": lambda: gateway.admin.put(f"people/{inviter.name}/active", active=False),
    }[ending]()
    with web_client(gateway.url, None) as visitor:
        assert visitor.post(made["url"], data={"password": PASSWORD, "again": PASSWORD}).status_code == 404
    assert not User.objects.filter(username=name).exists()


def test_no_two_people_share_a_name_or_an_email(gateway):
    name = unique("boss")
    people.create_person(Actor.command_line(), name, None, email=f"{name}@example.com")
    for taken in (
        {"name": name.upper()},
        {"name": name.replace("ss", "ß")},
        {"name": name.replace("b", "ｂ")},
        {"name": f"{name}@example.com"},
        {"name": unique("new"), "email": f"{name}@EXAMPLE.com"},
        {"name": "System"},
    ):
        assert gateway.admin.post("invitations", **taken).status_code == 409, taken
    for malformed in ({"name": "two words"}, {"name": ".."}, {"name": "fine", "email": "nowhere"}):
        assert gateway.admin.post("invitations", **malformed).status_code == 422, malformed


def test_only_another_admin_of_the_installation_changes_an_email(gateway, team):
    admin, member = gateway.person("admin"), gateway.person("admin", team=team)
    email = f"{unique('desk')}@example.com"
    for person in (admin, member):
        assert person.put(f"people/{person.name}/email", email=email).status_code == 403
    assert admin.put(f"people/{member.name}/email", email=email).status_code == 204
    assert member.get("me").json()["email"] == email
    assert entries(gateway, member.name)[-1]["body"]["changes"][0]["after"] == email


def test_a_teams_admin_sees_and_changes_only_the_teams_roles(gateway, team):
    admin, other = gateway.person("admin", team=team), unique("other")
    connector = connector_of(gateway, team)
    guest = gateway.person("admin", "auditor", team=other)
    assert admin.get(f"people/{guest.name}").status_code == 404

    for _ in range(2):
        assert (
            admin.put(f"people/{guest.name}/roles", role="approver", connector=connector).status_code == 204
        )
    assert events(gateway, guest.name).count("person.granted") == 3
    seen = {one["name"]: one["roles"] for one in admin.get("people").json()["results"]}
    assert seen.keys() == {admin.name, guest.name}
    assert seen[guest.name] == [{"role": "approver", "team": None, "connector": connector}]
    assert admin.get("teams").json()["results"] == [{"name": team}]
    assert admin.get("tokens", person=guest.name).json()["results"] == []
    refused = [
        admin.put(f"people/{admin.name}/roles", role="admin"),
        admin.put(f"people/{guest.name}/roles", role="admin", team=other, held=False),
        admin.put(f"people/{guest.name}/active", active=False),
        admin.post(f"people/{guest.name}/reset-link"),
        admin.delete(f"people/{guest.name}/second-factors"),
        admin.delete(f"people/{guest.name}/sessions"),
        admin.post("teams", name=unique("more")),
        admin.get("providers"),
    ]
    assert {reply.status_code for reply in refused} == {403}


def test_the_last_admin_stays(gateway):
    last, actor = gateway.admin.name, Actor.command_line()
    with rolled_back():
        User.objects.exclude(username=last).update(is_active=False)
        with pytest.raises(Conflict, match="last admin"):
            people.set_role(actor, last, "admin", held=False)
        with pytest.raises(Conflict, match="last admin"):
            people.set_active(actor, last, active=False)
        gateway.person("admin")
        assert people.set_role(actor, last, "admin", held=False)


def test_deactivation_ends_sessions_and_tokens_at_once_and_for_good(gateway):
    person = gateway.person("auditor")
    with web_client(gateway.url, person) as used, web_client(gateway.url, person) as idle:
        assert is_signed_in(used)
        gateway.admin.put(f"people/{person.name}/active", active=False).raise_for_status()
        assert (is_signed_in(used), person.get("me").status_code) == (False, 401)
        gateway.admin.put(f"people/{person.name}/active", active=True).raise_for_status()
        assert (is_signed_in(idle), person.get("me").status_code) == (False, 401)
    assert roles(gateway, person.name) == {("auditor", None)}
    assert events(gateway, person.name)[-2:] == ["person.deactivated", "person.reactivated"]


def test_tokens_are_listed_expire_and_are_revoked(gateway):
    person = gateway.person("approver")
    made = person.post("tokens", label="报表", expires_in=10**8).json()
    holder = Person(gateway, made["token"], person.name)
    first, second = (listing := holder.get("tokens")).json()["results"]
    assert made["token"] not in listing.text
    assert (second["label"], second["expires_at"][:13]) == ("报表", first["expires_at"][:13])

    assert gateway.approver.delete(f"tokens/{made['prefix']}").status_code == 404
    assert gateway.auditor.delete(f"tokens/{made['prefix']}").status_code == 403
    assert person.delete(f"tokens/{made['prefix']}").status_code == 204
    assert holder.get("me").status_code == 401
    assert events(gateway, made["prefix"]) == ["token.created", "token.revoked"]

    brief = person.post("tokens", expires_in=0.001).json()["token"]
    assert Person(gateway, brief, person.name).get("me").status_code == 401
    assert [one["state"] for one in person.get("tokens").json()["results"]] == [
        "active",
        "revoked",
        "expired",
    ]


def test_only_an_empty_team_is_deleted(gateway, team):
    admin, member, connector = (
        gateway.admin,
        gateway.person("auditor", team=team),
        connector_of(gateway, team),
    )
    assert admin.post("teams", name=team).status_code == 409
    assert admin.post("teams", name="with.dot").status_code == 422
    assert "hold roles" in admin.delete(f"teams/{team}").text
    admin.put(f"people/{member.name}/roles", role="auditor", team=team, held=False)
    assert "still owns" in admin.delete(f"teams/{team}").text
    admin.delete(f"connectors/{connector}")
    assert [admin.delete(f"teams/{name}").status_code for name in (team, "default")] == [204, 409]
    assert events(gateway, team) == ["team.created", "team.deleted"]


def test_a_reset_link_works_once_and_ends_sessions(gateway):
    person, visitor = gateway.person("approver"), Visitor(gateway)
    older, link = (gateway.admin.post(f"people/{person.name}/reset-link").json()["url"] for _ in range(2))
    with web_client(gateway.url, person) as session:
        assert visitor.choose_password(link).headers["location"] == "/sign-in"
        assert not is_signed_in(session) and not is_signed_in(visitor)
    assert [visitor.get(one).status_code for one in (older, link)] == [404, 404]
    visitor.sign_in(person.name)
    assert is_signed_in(visitor)
    assert events(gateway, person.name)[-2:] == ["person.password_reset", "person.signed_in"]


def test_a_command_resets_a_password(gateway):
    person, visitor = gateway.person("admin"), Visitor(gateway)
    gateway.run("user", "reset", person.name)
    visitor.sign_in(person.name)
    assert is_signed_in(visitor)
    assert entries(gateway, person.name)[-2]["actor"] == "command-line"


def test_commands_revoke_a_token_and_reactivate_a_person(gateway):
    person, visitor = gateway.person("approver", password=PASSWORD), Visitor(gateway)
    gateway.run("user", "revoke-token", person.token[:12])
    assert person.get("me").status_code == 401
    assert "no token" in gateway.run("user", "revoke-token", "nothing", check=False).stderr

    gateway.admin.put(f"people/{person.name}/active", active=False)
    assert visitor.sign_in(person.name).status_code == 403
    gateway.run("user", "reactivate", person.name)
    visitor.sign_in(person.name)
    assert is_signed_in(visitor) and roles(gateway, person.name) == {("approver", None)}


def test_a_token_says_when_it_was_last_used(gateway):
    person = gateway.person("approver")

    def last_used():
        return gateway.admin.get("tokens", person=person.name).json()["results"][0]["last_used_at"]

    assert last_used() is None
    person.get("me")
    first = last_used()
    person.get("me")
    assert first and last_used() == first


def test_an_account_that_a_teams_admin_named_holds_no_other_role_until_it_is_vouched_for(gateway, team):
    inviter, name = gateway.person("admin", team=team), unique("director")
    link = inviter.post("invitations", name=name, role="auditor", team=team).json()["url"]
    Visitor(gateway).choose_password(link)
    assert gateway.admin.get(f"people/{name}").json()["named_by_team"] == team

    def give(**scope):
        return gateway.admin.put(f"people/{name}/roles", role="admin", **scope).status_code

    assert [give(), give(team=unique("other")), give(connector=connector_of(gateway, team))] == [
        409,
        409,
        204,
    ]
    assert inviter.post(f"people/{name}/vouch").status_code == 403
    gateway.run("user", "vouch", name)
    assert (give(), "person.vouched_for" in events(gateway, name)) == (204, True)


def test_giving_a_role_does_not_reveal_a_persons_email_or_how_they_sign_in(gateway, team):
    curious, other = gateway.person("admin", team=team), gateway.person("admin", password=PASSWORD)
    gateway.admin.put(f"people/{other.name}/email", email=(email := f"{unique('hidden')}@example.com"))
    curious.put(f"people/{other.name}/roles", role="auditor", team=team).raise_for_status()
    with web_client(gateway.url, curious) as console:
        pages = [console.get(f"/settings/people{end}") for end in ("", f"/{other.name}")]
        assert f"people/{other.name}" not in console.get("/settings/people", params={"q": email[:13]}).text
    for reply in (*pages, curious.get("people"), curious.get(f"people/{other.name}")):
        assert (other.name in reply.text, email in reply.text, "Password" in reply.text) == (
            True,
            False,
            False,
        )
    assert gateway.admin.get(f"people/{other.name}").json()["email"] == email


def test_taking_a_role_that_is_not_held_says_so(gateway, team):
    name = gateway.person("admin", team=team).name
    mistyped = gateway.admin.put(f"people/{name}/roles", role="admin", team=f"{team}x", held=False)
    assert (mistyped.status_code, Team.objects.filter(name=f"{team}x").exists()) == (404, False)
    assert "Nothing changed" in gateway.run("user", "grant", name, "--role=admin", "--revoke").stdout


def test_a_reset_revokes_the_tokens_that_a_thief_could_have_made(gateway):
    person = gateway.person("admin", password=PASSWORD)
    link = gateway.admin.post(f"people/{person.name}/reset-link").json()["url"]
    assert person.get("me").is_success
    Visitor(gateway).choose_password(link, "another long password")
    assert person.get("me").status_code == 401


def test_an_invitation_does_not_outlive_its_connector(gateway, team):
    connector = connector_of(gateway, team)
    link = gateway.admin.post("invitations", name=unique("new"), role="admin", connector=connector).json()[
        "url"
    ]
    gateway.admin.delete(f"connectors/{connector}").raise_for_status()
    assert Visitor(gateway).get(link).status_code == 404


def provider(**group):
    issuer = f"http://127.0.0.1:9/{unique('issuer')}"
    return {
        "issuer": issuer,
        "client_id": "a",
        "client_secret": "b",
        "groups": [{"group": "g", "role": "admin", **group}],
    }


@pytest.mark.parametrize("kind", ["team", "connector"])
def test_what_a_provider_gives_roles_on_is_not_deleted(gateway, team, kind):
    name, path = team if kind == "team" else connector_of(gateway, team), f"providers/{unique('sso')}"
    refused = gateway.admin.put(path, **provider(**{kind: "no such"}))
    assert (refused.status_code, f"groups[0].{kind}" in refused.text) == (422, True)
    gateway.admin.put(path, **provider(**{kind: name})).raise_for_status()
    assert gateway.admin.delete(f"{kind}s/{name}").status_code == 409
    gateway.admin.delete(path).raise_for_status()
    assert gateway.admin.delete(f"{kind}s/{name}").is_success


def test_even_the_last_admin_loses_the_role_with_their_group(gateway):
    name, document = unique("sso"), provider()
    claims = {"iss": document["issuer"], "sub": "1", "groups": ["g"], "preferred_username": unique("last")}
    with rolled_back():
        providers.save_provider(Actor.command_line(), name, document)
        user = providers.admit(name, claims)
        User.objects.exclude(pk=user.pk).update(is_active=False)
        with pytest.raises(NotAllowed):
            providers.admit(name, {**claims, "groups": []})
        assert not Actor.of(user).has("admin")
