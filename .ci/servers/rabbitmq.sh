#!/usr/bin/env bash
# RabbitMQ, for the queue driver's tests.
set -euo pipefail

[ -x /usr/lib/rabbitmq/bin/rabbitmq-server ] && exit
DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 \
  rabbitmq-server >/dev/null
# Tests start their own.
if [ -d /run/systemd/system ]; then systemctl disable --now rabbitmq-server epmd.socket epmd || true; fi
