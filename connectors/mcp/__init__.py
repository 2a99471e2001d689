"""The tools of an upstream MCP server, over streamable HTTP or stdio."""

from connectors.mcp.driver import McpDriver

__all__ = ["McpDriver"]
