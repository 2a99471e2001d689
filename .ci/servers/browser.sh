#!/usr/bin/env bash
# Chromium, with fonts for Chinese, and axe-core, for the console's tests.
set -euo pipefail

if ! command -v chromium >/dev/null; then
  apt-get update -qq
  apt-get install -y -qq chromium fonts-noto-cjk >/dev/null
fi
folder="${REACH_TEST_TOOLS:-/opt/agent-reach-test-tools}/browser"
[ -f "$folder/node_modules/axe-core/axe.min.js" ] && exit
npm install --silent --no-audit --no-fund --prefix "$folder" axe-core@4.14.1
