#!/usr/bin/env bash
# MariaDB for the SQL driver's tests. The "core" packages hold the programs and start no service.
# PostgreSQL comes with the project's own dependencies.
set -euo pipefail

if [ ! -x /usr/sbin/mariadbd ]; then
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 \
    mariadb-server-core mariadb-client-core >/dev/null
fi
