"""A RabbitMQ node on loopback, in the clear and over TLS, that shares nothing with the system's."""

import os
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import kombu

from tests.support.loopback_tls import self_signed
from tests.support.servers import eventually, free_port, listening, missing, program, serving

PASSWORD = "rabbit-test-password"
# The program on the PATH is a wrapper that runs only as root or as the system's rabbitmq user.
SERVER = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")


def amqp_url(port, credential=f"shop:{PASSWORD}", scheme="amqp", host="127.0.0.1", vhost="sales"):
    return f"{scheme}://{credential}@{host}:{port}/{vhost}"


@contextmanager
def rabbitmq(folder):
    if not SERVER.exists():
        missing("rabbitmq-server is not installed")
    port, tls_port, epmd_port = free_port(), free_port(), free_port()
    identity = self_signed(folder, "localhost")
    (folder / "plugins").write_text("[].")
    (folder / "rabbitmq.conf").write_text(f"""
listeners.tcp.1 = 127.0.0.1:{port}
listeners.ssl.1 = 127.0.0.1:{tls_port}
ssl_options.certfile = {identity.certificate}
ssl_options.keyfile = {identity.key}
distribution.listener.interface = 127.0.0.1
default_user = shop
default_pass = {PASSWORD}
default_vhost = sales
""")
    environment = {
        "PATH": os.environ["PATH"],
        "LANG": "C.UTF-8",
        "HOME": str(folder),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(epmd_port),
        "RABBITMQ_NODENAME": f"test{port}@localhost",
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
    }
    log = folder / "server.log"
    with (
        # Otherwise the node starts a port mapper that outlives it.
        serving([program("epmd")], epmd_port, log, env=environment),
        serving([SERVER], port, log, env=environment, cwd=folder),
        kombu.Connection(amqp_url(port), transport_options={"confirm_publish": True}) as connection,
    ):
        eventually(lambda: listening(tls_port))
        channel = connection.channel()
        yield SimpleNamespace(port=port, tls_port=tls_port, certificate=identity.certificate, channel=channel)
