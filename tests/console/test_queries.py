"""No page, and nothing in the admin API, makes more queries because there are more rows."""

from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from reach_admin.audit.proof.sealing import seal
from reach_admin.people.models import ROLES
from tests.support.browser import session_cookies
from tests.support.gateway import unique
from tests.support.orders import orders
from tests.support.routes import guarded_routes
from tests.support.tenant import Tenant

MORE = 3


def add_rows(gateway, upstream, tenant):
    """More of everything that a page lists, also within the tenant's own connector, agent and session."""
    team, names = tenant.name, [unique(tenant.name) for _ in range(MORE)]
    connector = gateway.admin.get(f"connectors/{team}").json()["definition"]
    connector["operations"] |= dict.fromkeys(names, connector["operations"]["refund"])
    rules = [{"allow": f"{team}*.*"}, {"hold": f"{team}*.refund", "when": "payload.amount > 100"}]
    gateway.apply(
        connectors={team: connector, **{name: orders(upstream.url, team=team) for name in names}},
        roles={name: {"team": team, "rules": rules} for name in names},
        agents={name: {"team": team, "roles": [team, *names]} for name in (team, *names)},
    )
    for name in names:
        gateway.key(team)
        gateway.person("approver", team=team, name=name)
        gateway.admin.put(f"people/{team}/roles", role="auditor", connector=name)
        tenant.person.post("tokens")
        tenant.person.post("invitations", name=f"{name}-guest", role="auditor", team=team)
        gateway.admin.post("teams", name=name)
        for agent, amount in ((tenant.agent, 5), (gateway.key(name), 500)):
            payload = {"order_id": name, "amount": amount, "note": "浦东"}
            agent.call(f"{name}.refund", payload, session_id=tenant.words)
        tenant.agent.call(f"{team}.get_order", {"order_id": name}, session_id=tenant.words)
    seal()


def test_more_rows_make_no_more_queries(gateway, upstream):
    tenant = Tenant(gateway, upstream)
    # The team's own view first: in the whole installation's, lists may be a full page long already.
    clients = []
    for person in (gateway.person(*ROLES, team=tenant.name), gateway.person(*ROLES)):
        clients.append(Client(headers={"Authorization": f"Bearer {person.token}"}))
        clients[-1].cookies.load(session_cookies(person))
    # Exports and proofs read in batches, and seal what waits.
    routes = [one for one in guarded_routes() if not one.pattern.startswith("api/admin/audit/")]
    urls = [*(url for route in routes for url in tenant.urls(route)), "/find?q=浦东", "/find?q=nant"]

    def queries(url):
        for client in clients:
            with CaptureQueriesContext(connection) as captured:
                if client.get(url).status_code == 200:
                    return len(captured)
        return None

    def counts():
        # What is read once for a version of the configuration, or once a minute, is not counted.
        for client in clients:
            client.get("/agents"), client.get("/api/admin/me")
        return {url: count for url in urls if (count := queries(url))}

    before = counts()
    add_rows(gateway, upstream, tenant)
    after = counts()
    assert len(before) > 80 and after.keys() == before.keys()
    assert {url: (count, after[url]) for url, count in before.items() if after[url] > count} == {}
