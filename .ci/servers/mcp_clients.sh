#!/usr/bin/env bash
# MCP clients that the tests drive against the gateway: the TypeScript SDKs, the conformance suite and LangChain.
set -euo pipefail
folder="${REACH_TEST_TOOLS:-/opt/agent-reach-test-tools}/mcp-clients"

if [ ! -x "$folder/node/bin/conformance" ]; then
  npm install --silent --global --prefix "$folder/node" --ignore-scripts \
    @modelcontextprotocol/conformance@0.2.0-alpha.12 @modelcontextprotocol/client@2.6.0 \
    @modelcontextprotocol/sdk@1.32.3
fi

# LangChain's adapter needs version 1 of the Python SDK, so it cannot share the project's environment.
if [ ! -f "$folder/langchain/installed" ]; then
  uv venv --quiet --clear "$folder/langchain"
  uv pip install --quiet --compile-bytecode --python "$folder/langchain" langchain-mcp-adapters==0.3.2
  touch "$folder/langchain/installed"
fi
