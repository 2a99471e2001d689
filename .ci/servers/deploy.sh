#!/usr/bin/env bash
# Compose and systemd-analyze, which check the files in deploy/ without running them.
set -euo pipefail

command -v systemd-analyze >/dev/null ||
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 \
    systemd >/dev/null
folder="${REACH_TEST_TOOLS:-/opt/agent-reach-test-tools}/deploy"
[ -x "$folder/bin/docker-compose" ] && exit
micromamba create -q -y -p "$folder" -c conda-forge docker-compose >/dev/null
