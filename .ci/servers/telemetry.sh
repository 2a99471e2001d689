#!/usr/bin/env bash
# promtool, for the tests of /metrics and the dashboard. It is unpacked, since installing starts a server.
set -euo pipefail

folder="${REACH_TEST_TOOLS:-/opt/agent-reach-test-tools}/telemetry"
[ -x "$folder/bin/promtool" ] && exit
download=$(mktemp -d)
trap 'rm -rf "$download"' EXIT
cd "$download"
# Debian 13 moved it to a package of its own.
apt-get download -qq "$(apt-cache show promtool >/dev/null 2>&1 && echo promtool || echo prometheus)"
dpkg-deb --extract ./*.deb unpacked
install -D unpacked/usr/bin/promtool "$folder/bin/promtool"
