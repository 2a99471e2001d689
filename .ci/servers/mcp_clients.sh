#!/usr/bin/env bash
# MCP clients that the tests drive against the gateway: the TypeScript SDKs, the conformance suite and LangChain.
set -euo pipefail
folder="${REACH_TEST_TOOLS:-/opt/agent-reach-test-tools}/mcp-clients"

if [ ! -x "$folder/node/bin/conformance" ]; then
  micromamba create -q -y -p "$folder/node" -c conda-forge 'nodejs=22' >/dev/null
  PATH="$folder/node/bin:$PATH" npm install --silent --global --prefix "$folder/node" --ignore-scripts \
    @modelcontextprotocol/conformance@0.2.0-alpha.12 @modelcontextprotocol/client@2.6.0 \
    @modelcontextprotocol/sdk@1.32.3
fi

# LangChain's adapter needs version 1 of the Python SDK, so it cannot share the project's environment.
if [ ! -f "$folder/langchain/installed" ]; then
  if ! /usr/bin/python3 -c 'import ensurepip' 2>/dev/null; then
    apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 python3-venv >/dev/null
  fi
  /usr/bin/python3 -m venv "$folder/langchain"
  "$folder/langchain/bin/pip" install --quiet --disable-pip-version-check langchain-mcp-adapters==0.3.2
  touch "$folder/langchain/installed"
fi
