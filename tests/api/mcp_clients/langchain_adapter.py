"""Lists tools and calls one with LangChain's MCP adapter. Arguments: URL, key and tool."""

import asyncio
import json
import sys

from langchain_mcp_adapters.client import MultiServerMCPClient


async def main(url, key, name):
    server = {"transport": "streamable_http", "url": url, "headers": {"Authorization": f"Bearer {key}"}}
    tools = {tool.name: tool for tool in await MultiServerMCPClient({"reach": server}).get_tools()}
    blocks = await tools[name].ainvoke({"order_id": "42"})
    print(json.dumps({"names": list(tools), "text": blocks[0]["text"]}))


asyncio.run(main(*sys.argv[1:]))
