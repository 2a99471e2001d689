"""Every write, with a request that works: first from all who may not make it, then from one who may."""

import re
from contextlib import ExitStack
from urllib.parse import urljoin, urlsplit

import pytest
from allauth.mfa.models import Authenticator
from django.db.models import Max
from django.urls import resolve

from reach_admin.audit.models import LedgerEntry
from reach_admin.people.models import ROLES, Provider, User
from reach_admin.registry.models import Installation
from tests.console.writes import WRITES
from tests.support.accounts import Visitor
from tests.support.browser import web_client
from tests.support.forms import fields
from tests.support.gateway import PASSWORD, unique
from tests.support.routes import guarded_routes
from tests.support.upstream import Upstream
from tests.support.world import World

# These take no name of anyone else's. An export is a search, which the walk of reads covers.
OWN = re.compile(r"settings/account(/.*)?|api/admin/tokens|audit/export")


def plain(pattern):
    return re.sub(r"<\w+:", "<", pattern)


@pytest.fixture(scope="module")
def cast(gateway):
    """The world, and each kind of person's name and client."""
    with ExitStack() as stack:

        def client(person, token=None):
            opened = stack.enter_context(web_client(gateway.url, person))
            opened.headers.update({"Authorization": f"Bearer {token}"} if token else {})
            return opened

        upstreams = stack.enter_context(Upstream()), stack.enter_context(Upstream())
        world = World(gateway, *upstreams, client(gateway.person(*ROLES)))
        people = {
            **{role: gateway.person(role) for role in ROLES},
            **{f"team {role}": gateway.person(role, team=world.team) for role in ROLES},
            "another team": gateway.person(*ROLES, team=unique("others")),
            "another connector of the team": gateway.person(*ROLES, connector=world.new("connectors")),
            "no role": gateway.person(),
        }
        clients = {kind: (one.name, client(one, one.token)) for kind, one in people.items()}
        yield (
            world,
            clients | {"signed out": ("", client(None)), "agent": ("", client(None, world.agent.token))},
        )
        for name in Provider.objects.filter(issuer__startswith=world.upstream.url).values_list(
            "name", flat=True
        ):
            gateway.admin.delete(f"providers/{name}")


def send(client, write, url, body):
    """In a form, a pair is a file, and a name that begins with ? goes in the address."""
    if write.pattern.startswith("api/"):
        return client.request(write.method, url, json=body)
    files = {name: one for name, one in body.items() if isinstance(one, tuple)}
    query = {name[1:]: one for name, one in body.items() if name.startswith("?")}
    data = {name: one for name, one in body.items() if name not in files}
    return client.post(url, params=query, data=data, files=files or None)


def faults_of(write, route, world, people):
    url, body = write.prepared(world, route)
    if re.search("connectors|agents", url):
        world.gateway.settle()
    latest, version = LedgerEntry.objects.aggregate(id=Max("id"))["id"], Installation.objects.get().version
    since = LedgerEntry.objects.filter(id__gt=latest)
    others = {kind: one for kind, one in people.items() if kind not in write.may}
    for kind, (name, client) in others.items():
        reply = send(client, write, url, body)
        refused = reply.status_code in (401, 403, 404) or reply.headers.get("Location", "").startswith(
            "/sign-in"
        )
        if not (refused or (name and write.in_words and reply.status_code < 500)):
            yield f"{kind} got {reply.status_code}"
    if changed := list(
        since.filter(actor__in=[name for name, _ in others.values()]).values_list("actor", "event")
    ):
        yield f"the ledger has {changed}"
    if Installation.objects.get().version != version:
        yield "the configuration changed"

    name, client = people[write.may[0]]
    reply = send(client, write, url, body)
    answer = reply.text + reply.headers.get("Location", "")
    if reply.is_error or not (write.says in answer if write.says else since.filter(actor=name).exists()):
        problems = re.findall(r'class="error"[^>]*>(.*?)</', answer) or answer[:200]
        yield f"it did not work for the {write.may[0]}: {reply.status_code} {problems}"


@pytest.mark.parametrize("place", WRITES)
def test_a_write_works_only_for_those_whose_it_is(cast, restored, place):
    routes = {plain(route.pattern): route for route in guarded_routes()}
    faults = [
        f"{write.method} {write.pattern}: {fault}"
        for write in WRITES[place]
        for fault in faults_of(write, routes[write.pattern], *cast)
    ]
    assert not faults, "\n".join(faults)


def test_every_write_is_listed(gateway, tenant, web):
    """In the console, that is what refuses a GET and what any page has a form for."""
    client, found = web(gateway.person(*ROLES)), set()
    for route in guarded_routes():
        if route.is_api:
            methods = [one for one in ("post", "put", "patch", "delete") if hasattr(route.view_class, one)]
            found |= {(one.upper(), route.pattern) for one in methods}
            continue
        for url in tenant.urls(route):
            reply = client.get(url)
            forms = re.findall(r'<form[^>]* method="post"[^>]*>', reply.text)
            targets = [[*re.findall(r' action="([^"]+)"', one), url][0] for one in forms]
            targets += re.findall(r'(?:hx-post|formaction)="([^"]+)"', reply.text)
            targets += [url] * (reply.status_code == 405)
            found |= {("POST", resolve(urlsplit(urljoin(url, one)).path).route) for one in targets}
    listed = {(one.method, one.pattern) for writes in WRITES.values() for one in writes}
    missing = {(method, plain(pattern)) for method, pattern in found if not OWN.fullmatch(pattern)} - listed
    # The queue shares the lists' form and has no button for it.
    assert missing - {("POST", "approvals/queued"), ("POST", "sign-out")} == set()


def test_nobody_removes_anothers_passkey(gateway):
    owner, admin = gateway.person(password=PASSWORD), gateway.person("admin", password=PASSWORD)
    sessions = [Visitor(gateway), Visitor(gateway)]
    for session, person in zip(sessions, (admin, owner), strict=True):
        session.sign_in(person.name)
        session.submit("/settings/account/confirm", password=PASSWORD)
    passkey = Authenticator.objects.create(
        user=User.objects.get(username=owner.name), type="webauthn", data={"name": "Key"}
    )
    url = f"/settings/account/passkeys/{passkey.pk}/remove"
    replies = [one.post(url, data=fields(one.get("/sign-out").text)) for one in sessions]
    assert [reply.status_code for reply in replies] == [404, 302]
    assert not Authenticator.objects.filter(pk=passkey.pk).exists()
