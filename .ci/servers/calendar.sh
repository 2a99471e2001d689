#!/usr/bin/env bash
# Radicale, a CalDAV server. Debian's package does not start its service.
set -euo pipefail
if ! command -v radicale >/dev/null; then
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
    -o DPkg::Lock::Timeout=600 radicale >/dev/null
fi
