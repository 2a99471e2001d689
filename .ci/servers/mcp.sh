#!/usr/bin/env bash
# Two of the MCP project's reference servers: one from npm, one from PyPI.
set -euo pipefail
folder="${REACH_TEST_TOOLS:-/opt/agent-reach-test-tools}/mcp"
mkdir -p "$folder/bin"

if [ ! -x "$folder/bin/mcp-server-everything" ]; then
  npm install --silent --global --prefix "$folder" --ignore-scripts @modelcontextprotocol/server-everything@2026.8.31
fi

if [ ! -x "$folder/bin/mcp-server-git" ]; then
  uv venv --quiet --clear "$folder/git"
  # Later GitPython needs a newer git than Debian 12 has.
  uv pip install --quiet --compile-bytecode --python "$folder/git" mcp-server-git==2026.10.19 'gitpython<3.2'
  ln -sf ../git/bin/mcp-server-git "$folder/bin/"
fi
