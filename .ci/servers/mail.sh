#!/usr/bin/env bash
# Dovecot, an IMAP server. The tests start their own, so the system's is stopped.
set -euo pipefail
if [ ! -x /usr/lib/dovecot/imap ]; then
  RUNLEVEL=1 DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
    -o DPkg::Lock::Timeout=600 dovecot-imapd >/dev/null
  if [ -d /run/systemd/system ]; then
    systemctl disable --quiet --now dovecot.socket dovecot.service
  elif [ -e /run/dovecot/master.pid ]; then
    service dovecot stop >/dev/null
  fi
fi
