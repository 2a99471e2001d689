#!/usr/bin/env bash
# Redis, for the redis driver's tests.
set -euo pipefail

command -v redis-server >/dev/null && exit
DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 \
  redis-server >/dev/null
# Tests start their own.
if [ -d /run/systemd/system ]; then systemctl disable --now redis-server; fi
