"""PostgreSQL, pgvector, MariaDB and SQLite, each with a way in that does not use the driver."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import asyncmy
import psycopg

from reach_admin.cli.postgres import binaries, run_as
from tests.support.loopback_tls import self_signed
from tests.support.servers import TOOLS, eventually, free_port, missing, program, serving

PASSWORD = "s3cret-of-the-shop"


class Postgres:
    dialect = "postgres"

    def __init__(self, port, folder):
        self.port, self.folder = port, folder

    def url(self, port=None, user="shop", password=PASSWORD):
        return f"postgresql://{user}:{password}@127.0.0.1:{port or self.port}/shop"

    def connect(self, user="shop", dbname="shop"):
        return psycopg.connect(
            host=str(self.folder), port=self.port, user=user, dbname=dbname, autocommit=True
        )

    def run(self, sql, **login):
        with self.connect(**login) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None


class Mysql:
    dialect = "mysql"

    def __init__(self, port, folder):
        self.port, self.folder = port, folder

    def url(self, port=None, user="shop", password=PASSWORD):
        return f"mysql://{user}:{password}@127.0.0.1:{port or self.port}/shop"

    def run(self, sql, database="shop"):
        async def run():
            socket = str(self.folder / "socket")
            connection = await asyncmy.connect(
                unix_socket=socket, user="root", database=database, autocommit=True
            )
            async with connection, connection.cursor() as cursor:
                await cursor.execute(sql)
                return list(await cursor.fetchall())

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, run()).result()


class Sqlite:
    dialect, port = "sqlite", None

    def __init__(self, file):
        self.file = file

    def url(self, port=None):
        return f"sqlite:///{self.file}"

    def run(self, sql):
        with closing(sqlite3.connect(self.file, isolation_level=None)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            return (connection.execute if sql.startswith("SELECT") else connection.executescript)(
                sql
            ).fetchall()


@contextmanager
def _server_folder(account):
    """Not under pytest's folder, which is closed to the server's user and too deep for a socket."""
    folder = Path(tempfile.mkdtemp(prefix="reach-sql-"))
    try:
        if account:
            os.chown(folder, account["user"], account["group"])
        yield folder
    finally:
        shutil.rmtree(folder)


@contextmanager
def postgres(programs=None):
    programs, account, port = programs or binaries(), run_as(), free_port()
    with _server_folder(account) as folder:
        options = {"cwd": folder, "env": {"LC_ALL": "C"}, **account}
        initdb = [programs / "initdb", "-D", "data", "-U", "postgres", "-E", "UTF8", "--no-sync"]
        subprocess.run([*initdb, "--auth-host=scram-sha-256"], check=True, capture_output=True, **options)
        command = [programs / "postgres", "-D", "data", "-F", "-h", "127.0.0.1", f"-p{port}", "-k", folder]
        with serving([*command, "--timezone=UTC"], port, folder / "log", **options):
            eventually(lambda: psycopg.pq.PGconn.ping(f"host={folder} port={port}".encode()) == 0)
            server = Postgres(port, folder)
            server.run(f"CREATE ROLE shop LOGIN PASSWORD '{PASSWORD}'", user="postgres", dbname="postgres")
            server.run(f"ALTER ROLE postgres PASSWORD '{PASSWORD}'", user="postgres", dbname="postgres")
            server.run("CREATE DATABASE shop OWNER shop", user="postgres", dbname="postgres")
            yield server


@contextmanager
def pgvector():
    programs = TOOLS / "vector/server/bin"
    with postgres(programs if programs.exists() else missing("pgvector is not installed")) as server:
        server.run("CREATE EXTENSION vector", user="postgres")
        yield server


@contextmanager
def mariadb(tls=False):
    daemon, account, port = program("mariadbd"), run_as(), free_port()
    with _server_folder(account) as folder:
        shared = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M"]
        shared += ["--innodb-flush-log-at-trx-commit=0", "--innodb-flush-method=nosync"]
        install = [program("mariadb-install-db"), *shared, "--auth-root-authentication-method=normal"]
        subprocess.run([*install, "--skip-test-db"], check=True, capture_output=True, cwd=folder, **account)
        network = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
        if tls:
            identity = self_signed(folder, "localhost")
            for path in identity:
                os.chmod(path, 0o644)
            network += [f"--ssl-cert={identity.certificate}", f"--ssl-key={identity.key}"]
        with serving([daemon, *shared, *network], port, folder / "log", cwd=folder, **account):
            eventually((folder / "socket").exists)
            server = Mysql(port, folder)
            server.run(
                "CREATE DATABASE shop CHARACTER SET utf8mb4;"
                f"CREATE USER shop IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON shop.* TO shop;"
                f"CREATE USER boss IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON *.* TO boss",
                database=None,
            )
            yield server
