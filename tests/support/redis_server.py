"""A Redis server on loopback, with a password, in the clear and over TLS."""

from contextlib import contextmanager
from types import SimpleNamespace

import redis

from tests.support.loopback_tls import self_signed
from tests.support.servers import free_port, program, serving

PASSWORD = "redis-test-password"


def redis_url(port, credential=f":{PASSWORD}", scheme="redis", host="127.0.0.1"):
    return f"{scheme}://{credential}@{host}:{port}/2"


@contextmanager
def redis_server(folder):
    port, tls_port, identity = free_port(), free_port(), self_signed(folder, "localhost")
    options = {
        "bind": "127.0.0.1",
        "port": port,
        "dir": folder,
        "save": "",
        "requirepass": PASSWORD,
        "tls-port": tls_port,
        "tls-cert-file": identity.certificate,
        "tls-key-file": identity.key,
        "tls-auth-clients": "no",
    }
    arguments = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    with (
        serving([program("redis-server"), *arguments], port, folder / "redis.log"),
        redis.Redis.from_url(redis_url(port)) as client,
    ):
        yield SimpleNamespace(port=port, tls_port=tls_port, certificate=identity.certificate, client=client)
