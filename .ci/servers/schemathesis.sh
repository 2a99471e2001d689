#!/usr/bin/env bash
# Schemathesis has an environment of its own, because it would hold back the product's jsonschema-rs.
set -euo pipefail
folder="${REACH_TEST_TOOLS:-/opt/agent-reach-test-tools}/schemathesis"

if [ ! -x "$folder/bin/schemathesis" ]; then
  uv venv --quiet --clear "$folder/venv"
  uv pip install --quiet --compile-bytecode --python "$folder/venv/bin/python" schemathesis==4.32.5
  mkdir -p "$folder/bin"
  ln -sf ../venv/bin/schemathesis "$folder/bin/"
fi
