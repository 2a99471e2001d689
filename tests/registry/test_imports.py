"""Imports as an admin makes them, and what agents are offered in between."""

import gzip
import json
from copy import deepcopy

import pytest
from aiohttp import web

from tests.support.gateway import unique
from tests.support.mcp_on_upstream import serve_tools

ORDER_ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
REGION = {"name": "region", "in": "query", "required": True, "schema": {"type": "string"}}
DOCUMENT = {
    "openapi": "3.1.0",
    "info": {"title": "Shop", "version": "1"},
    "paths": {
        "/orders/{id}": {
            "get": {"operationId": "getOrder", "summary": "One order", "parameters": [ORDER_ID]}
        },
        "/stock": {"get": {"operationId": "listStock"}},
        "/broken": {"get": {"parameters": [{"$ref": "other.yaml#/x"}]}},
    },
}


def revised():
    document = deepcopy(DOCUMENT)
    document["paths"]["/orders/{id}"]["get"]["parameters"].append(REGION)
    document["paths"]["/customers"] = {"get": {"operationId": "listCustomers"}}
    return document


class Imported:
    def __init__(self, gateway, upstream, **fields):
        self.gateway, self.name = gateway, unique("shop")
        self.path = f"connectors/{self.name}"
        self.first = self.again(DOCUMENT, settings={"url": upstream.url}, **fields)
        self.agent = gateway.agent({"allow": "*"}, {"allow": f"{self.name}.*"})

    def post(self, path, **body):
        reply = self.gateway.admin.post(f"{self.path}/{path}", **body)
        assert reply.is_success, reply.text
        self.gateway.settle()
        return reply.json() if reply.content else None

    def again(self, document, **fields):
        return self.post("openapi", document=document, **fields)

    def offered(self):
        return offered(self.agent, self.name)


def offered(agent, connector):
    found, page = set(), {"next": "/api/tools"}
    while page["next"]:
        page = agent.get(page["next"].removeprefix(agent.gateway.url)).json()
        found |= {tool["operation"] for tool in page["tools"] if tool["connection"] == connector}
    return found


def waiting(report):
    return {one["name"]: one["change"] for one in report["waiting"]}


def test_what_a_second_import_adds_or_changes_is_offered_to_nobody_until_accepted(gateway, upstream):
    shop = Imported(gateway, upstream)
    assert shop.offered() == {"getOrder", "listStock"}
    assert "never fetched" in shop.first["skipped"][0]["reason"]

    report = shop.again(revised())
    assert waiting(report) == {"getOrder": "changed", "listCustomers": "added"}
    assert "input.properties.region" in [one["place"] for one in report["waiting"][0]["differences"]]
    assert shop.offered() == {"listStock"}
    for operation in ("getOrder", "listCustomers"):
        assert shop.agent.call(f"{shop.name}.{operation}")["error"]["type"] == "unknown_operation"
    gateway.apply(connectors={shop.name: gateway.admin.get(shop.path).json()["definition"]})
    assert shop.offered() == {"listStock"}
    assert upstream.count() == 0

    stale = gateway.admin.post(f"{shop.path}/proposals/accept", revision=shop.first["revision"])
    assert stale.status_code == 409
    shop.post("proposals/accept", revision=report["revision"])
    assert shop.offered() == {"getOrder", "listStock", "listCustomers"}
    assert shop.agent.call(f"{shop.name}.getOrder", {"id": "7", "region": "eu"})["status"] == "succeeded"
    assert upstream.seen[0].query == {"region": "eu"}


def test_accepting_keeps_the_admins_edits(gateway, upstream):
    shop = Imported(gateway, upstream)
    definition = gateway.admin.get(shop.path).json()["definition"]
    edits = {"description": "Mine", "risk": "high", "resource": "order:{id}"}
    definition["operations"]["getOrder"] |= edits
    gateway.apply(connectors={shop.name: definition})
    assert shop.again(DOCUMENT)["waiting"] == []

    shop.again(revised())
    shop.post("proposals/accept", operations=["getOrder"])
    kept = gateway.admin.get(shop.path).json()["definition"]["operations"]["getOrder"]
    assert kept | edits == kept
    assert kept["input"]["required"] == ["id", "region"]
    assert "listCustomers" not in shop.offered()


def test_reordering_is_no_change_and_going_back_withdraws_the_proposal(gateway, upstream):
    shop = Imported(gateway, upstream)
    shop.again(revised())
    assert shop.again(DOCUMENT)["waiting"] == []
    assert shop.offered() == {"getOrder", "listStock"}

    shop.again(revised())
    shop.post("proposals/accept")
    reordered = json.loads(json.dumps(revised(), sort_keys=True))
    reordered["paths"]["/orders/{id}"]["get"]["parameters"].reverse()
    assert shop.again(reordered)["waiting"] == []


def test_what_was_left_out_stays_out_until_it_is_named(gateway, upstream):
    shop = Imported(gateway, upstream, operations=["listStock"])
    assert waiting(shop.again(revised())) == {"listCustomers": "added"}
    shop.post("proposals/leave-out", operations=["listCustomers"])
    assert shop.again(revised())["waiting"] == []
    assert shop.post("proposals/accept") == {"accepted": []}
    assert shop.offered() == {"listStock"}
    shop.post("proposals/accept", operations=["getOrder"])
    assert shop.offered() == {"listStock", "getOrder"}


def test_a_dropped_operation_is_withdrawn_and_its_return_waits(gateway, upstream):
    shop = Imported(gateway, upstream)
    other = {**DOCUMENT, "paths": {"/new": {"get": {"operationId": "new"}}}}
    assert waiting(shop.again(other)) == {"getOrder": "dropped", "listStock": "dropped", "new": "added"}
    shop.post("proposals/accept", operations=["getOrder", "listStock"])
    assert waiting(shop.again(DOCUMENT)) == {"getOrder": "added", "listStock": "added"}
    assert shop.offered() == set()


def test_a_fetched_document_gives_its_own_host_for_a_relative_server(gateway, upstream):
    elsewhere = {"servers": [{"url": "https://files.example"}], "get": {"operationId": "files"}}
    document = {**DOCUMENT, "servers": [{"url": "/v2"}], "paths": {**DOCUMENT["paths"], "/files": elsewhere}}
    upstream.on("GET /old.json", lambda _: web.Response(status=302, headers={"Location": "/api.json"}))
    upstream.on("GET /api.json", document)
    path = f"connectors/{unique('shop')}"
    report = gateway.admin.post(f"{path}/openapi", document_url=f"{upstream.url}/old.json").json()
    assert "https://files.example" in report["notes"][0]
    assert gateway.admin.get(path).json()["definition"]["settings"] == {"url": f"{upstream.url}/v2"}


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (404, "answered 404"),
        ({"hello": 1}, "not an OpenAPI document"),
        (lambda _: web.Response(status=302, headers={"Location": "/api.json"}), "redirects too often"),
        (
            lambda _: web.Response(
                body=gzip.compress(b" " * 51_000_000, 1), headers={"Content-Encoding": "gzip"}
            ),
            "larger than the limit",
        ),
    ],
)
def test_a_document_that_cannot_be_had_changes_nothing(gateway, upstream, reply, cause):
    upstream.on("GET", reply)
    path = f"connectors/{unique('shop')}"
    assert cause in gateway.admin.post(f"{path}/openapi", document_url=f"{upstream.url}/api.json").text
    assert gateway.admin.get(path).status_code == 404


def test_a_teams_admin_can_neither_fetch_from_this_machine_nor_import_into_another_team(gateway, upstream):
    shop, team = Imported(gateway, upstream), unique("team")
    gateway.agent(team=team)
    admin = gateway.person("admin", team=team)
    fetching = admin.post(f"connectors/{unique('x')}/openapi", document_url=upstream.url, team=team)
    assert (fetching.status_code, upstream.count()) == (403, 0)
    taking = admin.post(f"{shop.path}/openapi", document=revised(), settings={"url": upstream.url}, team=team)
    assert taking.status_code == 403
    assert admin.get(f"{shop.path}/proposals").status_code == 404
    assert admin.post(f"{shop.path}/proposals/accept").status_code == 404


def test_the_scheduled_check_withdraws_a_tool_that_its_server_has_changed(gateway, upstream, monkeypatch):
    from reach_admin.gateway.monitoring.notifications import outbox
    from reach_admin.gateway.tasks.sources import check_sources

    tools = serve_tools(upstream, "refund", "lookup")
    name = gateway.connector({"kind": "mcp", "settings": {"url": f"{upstream.url}/mcp"}})
    assert gateway.admin.post(f"connectors/{name}/discover").json()["offered"] == ["refund", "lookup"]
    agent = gateway.agent({"allow": "*"})

    alerts, alert = [], outbox.alert
    monkeypatch.setattr(
        outbox, "alert", lambda *said, **more: (alerts.append(more["data"]), alert(*said, **more))
    )
    tools[0]["annotations"] = {"readOnlyHint": True}
    tools.append({"name": "wipe", "inputSchema": {"type": "object"}})
    check_sources()
    gateway.settle()
    assert offered(agent, name) == {"lookup"}
    proposals = gateway.admin.get(f"connectors/{name}/proposals").json()["results"]
    assert [(one["name"], one["change"]) for one in proposals] == [("refund", "changed"), ("wipe", "added")]

    check_sources()
    assert [one for one in alerts if one["connection"] == name] == [
        {"connection": name, "operations": ["refund"]}
    ]

    upstream.on("POST", 503)
    check_sources()
    gateway.settle()
    assert offered(agent, name) == {"lookup"}
    gateway.admin.delete(f"connectors/{name}").raise_for_status()
