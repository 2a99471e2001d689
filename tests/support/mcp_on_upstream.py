"""A scripted MCP server for synchronous tests, served by an `Upstream`."""

from tests.support.mcp_servers import Scripted


class _Asked:
    def __init__(self, seen):
        self.method, self.headers, self._seen = seen.method, seen.headers, seen

    async def json(self):
        return self._seen.json


def serve_tools(upstream, *names):
    """Returns the list of tools, which the test may change."""
    server = Scripted("2025-11-25")
    tools = server.pages[None]["tools"] = [
        {"name": name, "inputSchema": {"type": "object"}} for name in names
    ]
    for method in ("GET", "POST", "DELETE"):
        upstream.on(method, lambda seen: server.handle(_Asked(seen)))
    return tools
