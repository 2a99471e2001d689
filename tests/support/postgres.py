"""Debian's Postgres on loopback, as an external database, and PgBouncer in front of it."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

import psycopg

from reach_admin.cli.postgres import run_as
from tests.support.loopback_tls import self_signed
from tests.support.servers import eventually, free_port, missing, program, serving

# With all that a careless connection string would trip over.
PASSWORD = "a p@ss'word://数据"


def postgres_program(name):
    """Of the oldest version that is installed, since the embedded one already covers the newest."""
    server = min(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=None)
    return (server or missing("no Postgres package")).with_name(name)


@dataclass
class Postgres:
    folder: Path
    port: int
    certificate: str | None
    process: subprocess.Popen | None = None

    def url(self, database="reach", role="reach", port=None, **options):
        if self.certificate and not port:
            options = {"sslmode": "verify-full", "sslrootcert": self.certificate, **options}
        address = f"{role}:{quote(PASSWORD, safe='')}@127.0.0.1:{port or self.port}/{database}"
        return f"postgresql://{address}?{urlencode(options, quote_via=quote)}".removesuffix("?")

    def superuser(self, database="postgres"):
        return psycopg.connect(
            host=str(self.folder), port=self.port, user="postgres", dbname=database, autocommit=True
        )

    def sql(self, query, *parameters, database="postgres"):
        with self.superuser(database) as connection:
            cursor = connection.execute(query, parameters or None)
            return cursor.fetchall() if cursor.description else cursor.rowcount

    @contextmanager
    def setting(self, name, value):
        self.sql(f"ALTER SYSTEM SET {name} = {value}")
        self.sql("SELECT pg_reload_conf()")
        eventually(lambda: self.sql(f"SHOW {name}") == [(value,)])
        try:
            yield
        finally:
            self.sql(f"ALTER SYSTEM RESET {name}")
            self.sql("SELECT pg_reload_conf()")

    def role(self, name):
        self.sql(f"CREATE ROLE {name} LOGIN PASSWORD $${PASSWORD}$$")
        return name

    def database(self, name="reach", template="template0"):
        """The URL of a new database, for a new role of the same name that owns it and is no superuser."""
        self.sql(f"CREATE DATABASE {name} OWNER {self.role(name)} TEMPLATE {template}")
        return self.url(name, name)

    @contextmanager
    def running(self):
        """Can be entered again, on the same data and port."""
        command = [postgres_program("postgres"), "-D", "data", "-h", "127.0.0.1", f"-p{self.port}"]
        command += ["-k", self.folder]
        with serving(command, self.port, self.folder / "log", **_unprivileged(self.folder)) as self.process:
            eventually(lambda: psycopg.pq.PGconn.ping(f"host={self.folder} port={self.port}".encode()) == 0)
            yield self


@contextmanager
def postgres_cluster(*, tls=False):
    """Not yet running. With `tls`, it takes nothing else over TCP."""
    with _folder() as folder:
        initdb = [postgres_program("initdb"), "-D", "data", "-U", "postgres", "-E", "UTF8", "--no-sync"]
        subprocess.run(initdb, check=True, capture_output=True, **_unprivileged(folder))
        rules = f"local all all trust\n{'hostssl' if tls else 'host'} all all 127.0.0.1/32 scram-sha-256\n"
        (folder / "data/pg_hba.conf").write_text(rules)
        with (folder / "data/postgresql.conf").open("a") as settings:
            settings.write("fsync = off\n")
        identity = self_signed(folder) if tls else None
        if identity:
            os.chmod(identity.key, 0o600)
            shutil.chown(identity.key, folder.stat().st_uid)
            (folder / "data/postgresql.auto.conf").write_text(
                f"ssl = on\nssl_cert_file = '{identity.certificate}'\nssl_key_file = '{identity.key}'\n"
            )
        yield Postgres(folder, free_port(), identity and identity.certificate)


@contextmanager
def debian_postgres(*, tls=False):
    with postgres_cluster(tls=tls) as server, server.running():
        yield server


@contextmanager
def pgbouncer(server, *roles, **settings):
    """Yields its port."""
    with _folder() as folder:
        port = free_port()
        (folder / "users").write_text("".join(f'"{role}" "{PASSWORD}"\n' for role in roles), "utf-8")
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users",
            "server_tls_sslmode": "prefer",
            **settings,
        }
        lines = ["[databases]", f"* = host=127.0.0.1 port={server.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (folder / "pgbouncer.ini").write_text("\n".join(lines))
        with serving([program("pgbouncer"), "pgbouncer.ini"], port, folder / "log", **_unprivileged(folder)):
            yield port


@contextmanager
def _folder():
    """Not under tmp_path, which is closed to the account that the server runs as."""
    with tempfile.TemporaryDirectory() as folder:
        if account := run_as():
            shutil.chown(folder, account["user"])
        yield Path(folder)


def _unprivileged(folder):
    return {"cwd": folder, "env": {"LC_ALL": "C"}, **run_as()}
