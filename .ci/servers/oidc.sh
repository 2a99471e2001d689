#!/usr/bin/env bash
# oidc-provider, a certified OpenID Connect server, and nginx to stand in front of the gateway.
set -euo pipefail
folder="${REACH_TEST_TOOLS:-/opt/agent-reach-test-tools}/oidc"
install() {
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
    -o DPkg::Lock::Timeout=600 "$@" >/dev/null
}

[ -x /usr/sbin/nginx ] || install nginx-light
if [ ! -d "$folder/node_modules/oidc-provider" ]; then
  mkdir -p "$folder"
  npm install --silent --prefix "$folder" --ignore-scripts oidc-provider@9.18.0
fi
