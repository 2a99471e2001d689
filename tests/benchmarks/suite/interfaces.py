"""The ways in. An agent's three have the same methods, so that a feature is written once for them all."""

from functools import partial
from typing import NamedTuple

import agent_reach

from tests.support import mcp_wire
from tests.support.accounts import Visitor
from tests.support.forms import fields

INTERFACES = REST, MCP, CLIENT, CONSOLE, COMMAND = "REST", "MCP", "Client", "Console", "Command"


class Reply(NamedTuple):
    status: str
    data: object
    meta: dict


def as_agent(agent, run):
    """`run(caller)` through each of an agent's interfaces."""
    for interface, caller in {REST: Rest, MCP: Mcp, CLIENT: Client}.items():
        yield interface, partial(run, caller(agent))


class Rest:
    def __init__(self, agent):
        self._agent = agent

    def call(self, target, payload, idempotency_key=None, **options):
        return self._reply(self._agent.send(target, payload, key=idempotency_key, **options))

    def wait(self, reply):
        return self._reply(self._agent.get(f"/api/calls/{reply.meta['call_id']}", wait=40))

    def page(self, reply, number):
        return self._reply(self._agent.get(f"/api/calls/{reply.meta['call_id']}/pages/{number}"))

    def release(self, session_id):
        self._agent.delete(f"/api/sessions/{session_id}").raise_for_status()

    def tools(self):
        found, path = [], "/api/tools"
        while path:
            page = self._agent.get(path).json()
            found += page["tools"]
            path = page["next"] and page["next"].removeprefix(self._agent.gateway.url)
        return found

    def find(self, query, limit):
        return self._agent.get("/api/tools", q=query, limit=limit).json()["tools"]

    def _reply(self, response):
        envelope = response.json()
        return Reply(envelope["status"], envelope.get("data") or envelope.get("error"), envelope["meta"])


class Mcp(Rest):
    """A session is released over REST, since MCP has no tool for it."""

    def call(self, target, payload, **options):
        result = mcp_wire.call(
            self._agent, target.replace(".", "__", 1).replace(".", "_"), payload, **options
        )
        meta, content = result["_meta"]["agent-reach/call"], result["structuredContent"]
        is_whole = meta.get("confidence", "full") == "full" and "page" not in meta
        return Reply(meta["status"], content if is_whole else content.get("data"), meta)

    def wait(self, reply):
        return self.call("reach_check_call", {"call_id": reply.meta["call_id"], "wait": 40})

    def page(self, reply, number):
        return self.call("reach_read_page", {"call_id": reply.meta["call_id"], "page": number})

    def tools(self):
        page = mcp_wire.rpc(self._agent, "tools/list")
        found = page["tools"]
        while cursor := page.get("nextCursor"):
            page = mcp_wire.rpc(self._agent, "tools/list", {"cursor": cursor})
            found += page["tools"]
        return [tool for tool in found if not tool["name"].startswith("reach_")]

    def find(self, query, limit):
        return self.call("reach_search_tools", {"query": query, "limit": limit}).data["tools"]


class Client:
    def __init__(self, agent):
        self._client = agent_reach.Client(agent.gateway.url, agent.token, http=agent.gateway.http)
        self.tools, self.release = self._client.tools, self._client.release

    def call(self, target, payload, **options):
        return self._reply(self._client.call(*target.split(".", 1), payload, **options))

    def wait(self, reply):
        return self._reply(self._client.wait(reply.meta["call_id"], 40))

    def page(self, reply, number):
        return self._reply(self._client.page(reply.meta["call_id"], number))

    def find(self, query, limit):
        return self._client.tools(query, limit=limit)

    def _reply(self, result):
        return Reply(result.status, result.data if result.ok else result.error, result.meta)


class Console:
    """What a browser asks of the server. Drawing the page is not counted."""

    def __init__(self, gateway, name):
        self._http = Visitor(gateway)
        self._http.sign_in(name)
        self._http.follow_redirects, self._http.timeout = True, 600
        [self._http.headers["X-CSRFToken"]] = [
            value for cookie, value in self._http.cookies.items() if "csrf" in cookie
        ]

    def get(self, path, **query):
        return self._http.get(path, params=query).raise_for_status().text

    def post(self, path, data=None, *, into=None, files=None):
        """With `into`, as htmx sends it for the element of that id."""
        headers = {"HX-Request": "true", "HX-Target": f"div#{into}"} if into else {}
        reply = self._http.post(path, data=data, files=files, headers=headers)
        assert reply.is_success, reply.text
        return reply.text

    def form(self, path, changes=None):
        return fields(self.get(path), changes)
