#!/usr/bin/env bash
# Chromium, with fonts for Chinese, and axe-core, for the console's tests.
set -euo pipefail

command -v chromium-headless-shell >/dev/null ||
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 \
    chromium-headless-shell fonts-noto-cjk >/dev/null
folder="${REACH_TEST_TOOLS:-/opt/agent-reach-test-tools}/browser"
[ -f "$folder/node_modules/axe-core/axe.min.js" ] && exit
npm install --silent --no-audit --no-fund --prefix "$folder" axe-core@4.14.2
