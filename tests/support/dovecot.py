"""Dovecot on loopback, without privileges."""

import email
import email.policy
import grp
import os
import pwd
import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.loopback_tls import self_signed
from tests.support.servers import free_port, program, serving

PASSWORD = 'pä"ss 密码-7'

_CONFIGURATION = """
protocols = imap
listen = 127.0.0.1
base_dir = {home}/run
state_dir = {home}/state
log_path = /dev/stderr
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
auth_failure_delay = 0
mail_fsync = never
mail_location = maildir:~/mail:LAYOUT=fs
mail_max_userip_connections = 100
ssl_cert = <{certificate}
ssl_key = <{key}
passdb {{
  driver = passwd-file
  args = {home}/users
}}
userdb {{
  driver = static
  args = uid={uid} gid={gid} home={home}/%u
}}
namespace inbox {{
  inbox = yes
  separator = /
  mailbox "草稿箱" {{
    special_use = \\Drafts
    auto = create
  }}
  mailbox "R&D 待审" {{
    auto = create
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  service_count = 0
  inet_listener imap {{
    port = {plain_port}
  }}
  inet_listener imaps {{
    port = {port}
  }}
}}
"""


@dataclass
class Dovecot:
    home: Path
    port: int
    plain_port: int
    certificate: str

    def settings(self, **changes):
        account = {"username": "support@example.com", "password": PASSWORD}
        tls = {"ca": Path(self.certificate).read_text()}
        return {"host": "127.0.0.1", "port": self.port, "tls": tls, **account, **changes}

    def files(self):
        """Every stored message, read from the disk and not over IMAP."""
        return sorted(path for kind in ("cur", "new") for path in self.home.glob(f"*/mail/**/{kind}/*"))

    def stored(self, message_id):
        [path] = [path for path in self.files() if message_id.encode() in path.read_bytes()]
        return path, email.message_from_bytes(path.read_bytes(), policy=email.policy.default)


@contextmanager
def dovecot():
    command = program("dovecot")
    as_root = os.geteuid() == 0
    user = pwd.getpwnam("nobody") if as_root else pwd.getpwuid(os.geteuid())
    # Not pytest's folder: that is closed to other users, and too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="dovecot", ignore_cleanup_errors=True) as folder:
        home = Path(folder)
        identity = self_signed(home)
        server = Dovecot(home, free_port(), free_port(), identity.certificate)
        (home / "users").write_text(f"support@example.com:{{PLAIN}}{PASSWORD}\n", "utf-8")
        owner = {"user": user.pw_name, "uid": user.pw_uid, "gid": user.pw_gid}
        values = vars(server) | identity._asdict() | owner | {"group": grp.getgrgid(user.pw_gid).gr_name}
        (home / "dovecot.conf").write_text(_CONFIGURATION.format(**values), "utf-8")
        (home / "log").touch()
        options = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if as_root else {}
        for path in (home, *home.iterdir()) if as_root else ():
            shutil.chown(path, user.pw_uid, user.pw_gid)
        arguments = [command, "-F", "-c", home / "dovecot.conf"]
        with serving(arguments, server.port, home / "log", cwd=home, **options):
            yield server
