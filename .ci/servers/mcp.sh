#!/usr/bin/env bash
# Two of the MCP project's reference servers: one from npm, one from PyPI.
set -euo pipefail
folder="${REACH_TEST_TOOLS:-/opt/agent-reach-test-tools}/mcp"
mkdir -p "$folder/bin"

if [ ! -x "$folder/bin/mcp-server-everything" ]; then
  if ! command -v npm >/dev/null; then
    apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 nodejs npm >/dev/null
  fi
  npm install --silent --global --prefix "$folder" --ignore-scripts @modelcontextprotocol/server-everything@2026.8.31
fi

if [ ! -x "$folder/bin/mcp-server-git" ]; then
  # The system's Python, which every user can run.
  if ! /usr/bin/python3 -c 'import ensurepip' 2>/dev/null; then
    apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 python3-venv >/dev/null
  fi
  /usr/bin/python3 -m venv "$folder/git"
  "$folder/git/bin/pip" install --quiet --disable-pip-version-check mcp-server-git==2026.10.19
  ln -sf ../git/bin/mcp-server-git "$folder/bin/"
fi
