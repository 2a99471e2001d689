"""MCP at /mcp. Only `door` may be imported eagerly: the rest loads the SDK, which is large."""
