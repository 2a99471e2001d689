#!/usr/bin/env bash
# Debian's Postgres and nginx, for the tests of an external database and of a proxy.
set -euo pipefail

wanted=()
compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || wanted+=(postgresql)
[ -x /usr/sbin/nginx ] || wanted+=(nginx-light)
[ ${#wanted[@]} = 0 ] && exit
DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 \
  "${wanted[@]}" >/dev/null
