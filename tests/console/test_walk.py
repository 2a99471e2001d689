"""Reading every page and admin API route as each role, as another team's member and signed out."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest

from reach_admin.people.models import ROLES
from tests.support.browser import web_client
from tests.support.gateway import unique
from tests.support.routes import guarded_routes, routes
from tests.support.tenant import Tenant

PUBLIC = re.compile(r"api/schema|sign-in(/.*)?|sign-out|(join|reset)/<str:secret>")
# Exporting is itself recorded, and any auditor needs the size of the whole log to check a checkpoint.
ALWAYS_CHANGING = re.compile("export|evidence|proof|checkpoint|feed")
# These name no team's thing: a kind of driver, a section of the settings, or a place in the whole log.
GENERIC_PARTS = {"kind", "section", "position", "size", "run"}
NOT_A_TEAMS = re.compile("providers/|passkeys/")
TEMPLATES = Path(__file__).parents[2] / "templates"
FRAGMENTS = {
    name
    for file in TEMPLATES.rglob("*.html")
    for name in re.findall(r"partialdef ([\w-]+)", file.read_text())
}


class Visitor(NamedTuple):
    name: str | None
    client: httpx.Client

    def reads(self, url, **params):
        """The whole page, then each fragment of it."""
        reply = self.client.get(url, params=params)
        yield reply
        for name in FRAGMENTS.intersection(re.findall(r' id="([\w-]+)"', reply.text)):
            headers = {"HX-Request": "true", "HX-Target": f"div#{name}"}
            yield self.client.get(url, params=params, headers=headers)

    def writes(self, route, url):
        """Empty, which is enough where the door itself is shut. test_walk_writes.py sends real ones."""
        methods = [one for one in ("post", "put", "patch", "delete") if hasattr(route.view_class, one)]
        return [self.client.request(method, url) for method in (methods if route.is_api else ["post"])]


@pytest.fixture
def visitor(gateway):
    def of(person):
        client = clients.enter_context(web_client(gateway.url, person))
        client.headers.update({"Authorization": f"Bearer {person.token}"} if person else {})
        return Visitor(person and person.name, client)

    with ExitStack() as clients:
        yield of


@pytest.fixture
def stranger(gateway, visitor):
    """Has every role in a team of their own."""
    return visitor(gateway.person(*ROLES, team=unique("others")))


def said(reply):
    return f"{reply.request.method} {reply.request.url.raw_path.decode()}: {reply.status_code}"


def changes_by(gateway, name):
    query = "SELECT event FROM reach_ledger WHERE actor = %s AND event NOT LIKE 'audit.%%'"
    return [event for (event,) in gateway.sql(query, name)]


def test_every_route_declares_who_may_use_it():
    for_agents = {route.pattern for route in routes("reach_admin.api.agent_urls")}
    others = [route for route in routes() if route.roles is None and route.pattern not in for_agents]
    assert [route.pattern for route in others if not PUBLIC.fullmatch(route.pattern)] == []
    assert all(route.pattern.startswith("api/") or route.view.public for route in others)
    assert {role for route in guarded_routes() for role in route.roles} <= set(ROLES)


def test_signed_out_nothing_opens(tenant, visitor):
    nobody, opened = visitor(None), []
    for route in guarded_routes():
        url = route.url(tenant.parts)
        for reply in (*nobody.reads(url), *nobody.writes(route, url)):
            sent_away = reply.headers.get("Location", "").startswith("/sign-in")
            if not (reply.status_code == 401 if route.is_api else sent_away):
                opened.append(said(reply))
    assert opened == []


def test_an_agents_key_opens_nothing_of_peoples(tenant):
    replies = [tenant.agent.get(route.url(tenant.parts)) for route in guarded_routes()]
    assert [said(reply) for reply in replies if reply.status_code not in (401, 302)] == []


@pytest.mark.parametrize("role", [*ROLES, None])
def test_each_role_opens_what_it_may_and_no_more(gateway, tenant, visitor, role):
    person, wrong = visitor(gateway.person(*filter(None, [role]))), []
    for route in guarded_routes():
        for url in tenant.urls(route):
            if route.roles and role not in route.roles:
                replies = (*person.reads(url), *person.writes(route, url))
                wrong += [said(reply) for reply in replies if reply.status_code != 403]
                continue
            for reply in person.reads(url):
                leaked = role is None and any(one in reply.text and one not in url for one in tenant.traces)
                secret = tenant.agent.token in reply.text or tenant.person.token in reply.text
                wrong += [said(reply)] if reply.status_code >= 500 or leaked or secret else []
    assert wrong == []
    assert changes_by(gateway, person.name) == []


def test_another_team_cannot_open_what_opens_for_its_owners(gateway, tenant, visitor, stranger):
    owner, wrong = visitor(gateway.person(*ROLES, team=tenant.name)), []
    for route in guarded_routes():
        urls = tenant.urls(route) if set(route.parts) - GENERIC_PARTS else ()
        statuses = {owner.client.get(url).status_code for url in urls}
        if statuses and not statuses & {200, 405} and not NOT_A_TEAMS.search(route.pattern):
            wrong.append(f"{route.pattern} opens for nobody: {statuses}")
        for url in urls:
            for reply in stranger.reads(url):
                leaked = any(one in reply.text and one not in url for one in tenant.traces)
                if leaked or reply.status_code not in (403, 404, 405):
                    wrong.append(said(reply))
    assert wrong == []
    assert changes_by(gateway, stranger.name) == []


def test_another_team_exports_none_of_it(gateway, tenant, visitor, stranger):
    owner = visitor(gateway.person("auditor", team=tenant.name))
    for asked in ({}, {"q": "浦东"}, {"connection": tenant.name}, {"trace_id": tenant.parts["trace_id"]}):
        for person, sees in ((owner, True), (stranger, False)):
            replies = [
                *(
                    person.client.post("/audit/export", data={**asked, "format": one})
                    for one in ("csv", "jsonl")
                ),
                person.client.get("/api/admin/audit/export", params=asked),
                *([person.client.post("/audit/evidence", data=asked)] if asked else []),
                *([person.client.get("/api/admin/audit/evidence", params=asked)] if asked else []),
            ]
            assert {tenant.words in reply.text for reply in replies} == {sees}


def test_another_team_finds_nothing_by_asking_for_it(gateway, tenant, visitor):
    name, words, wrong = tenant.name, tenant.words, []
    questions = (
        {"q": "浦东"},
        {"q": tenant.parts["call_id"]},
        {"q": name},
        {
            "connection": name,
            "connector": name,
            "agent": name,
            "team": name,
            "for": "anyone",
            "subject": name,
        },
        {"session_id": words, "trace_id": tenant.parts["trace_id"], "format": "csv", "internal": "true"},
    )
    for asked in questions:
        # A new one each time, because their own exports are recorded with what they asked.
        stranger = visitor(gateway.person(*ROLES, team=unique("others")))
        for route in (route for route in guarded_routes() if not route.parts):
            for reply in stranger.reads(route.url({}), **asked):
                unasked = tenant.traces - set(asked.values())
                answer = reply.text + reply.headers.get("Location", "")
                if reply.status_code >= 500 or any(one in answer for one in unasked):
                    wrong.append(said(reply))
    assert wrong == []


def test_another_teams_work_changes_no_page_or_count(gateway, upstream, stranger):
    def words_on(route):
        text = stranger.client.get(route.url({}), params={"range": "30d"}).text
        return re.sub(r"<time.*?</time>|<[^>]*>|\d{4}-\d\d-\d\dT[\d:.]+", "", text).split()

    pages = [one for one in guarded_routes() if not one.parts and not ALWAYS_CHANGING.search(one.pattern)]
    before = {route: words_on(route) for route in pages}
    Tenant(gateway, upstream)
    assert [route.pattern for route in pages if words_on(route) != before[route]] == []
