#!/usr/bin/env bash
# PgBouncer, for the tests of a database behind a pooler.
set -euo pipefail

[ -x /usr/sbin/pgbouncer ] && exit
DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 \
  pgbouncer >/dev/null
# Tests start their own.
if [ -d /run/systemd/system ]; then systemctl disable --now pgbouncer; fi
