"""Celery's broker: a queue in the database, unless REACH_BROKER_URL names another."""

import os
import ssl
from importlib.util import find_spec
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from reach_admin.errors import Unavailable

_REDIS, _RABBITMQ = ("redis", "rediss", "redis+socket"), ("amqp", "amqps", "pyamqp")
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


def url() -> str:
    return os.environ.get("REACH_BROKER_URL", "")


def celery_settings() -> dict[str, Any]:
    """Raises Unavailable for a URL that cannot work. It opens no connection."""
    scheme = url().partition("://")[0]
    if not url():
        return _at(
            "database",
            broker_transport="reach_admin.broker.in_database:Transport",
            broker_transport_options={
                "wait_time_seconds": 0,
                "polling_interval": 0.05,
                "visibility_timeout": 60,
            },
        )
    if scheme in _REDIS:
        return _redis(tls=scheme == "rediss")
    if scheme in _RABBITMQ:
        return _rabbitmq_over_tls() if scheme == "amqps" else _at(url())
    raise Unavailable(
        "REACH_BROKER_URL should look like redis://:PASSWORD@HOST:PORT/NUMBER or "
        "amqp://USER:PASSWORD@HOST:PORT/VHOST, with rediss or amqps for TLS."
    )


def _redis(*, tls: bool) -> dict[str, Any]:
    if not find_spec("redis"):
        raise Unavailable(
            "A Redis broker needs the module redis. Install agent-reach again from its source with that "
            "extra, as in pip install '.[redis]' or uv tool install '.[redis]'."
        )
    return _at(
        url(),
        # Kombu would accept any certificate.
        broker_use_ssl=tls and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
        broker_transport_options={"socket_timeout": 5, "socket_connect_timeout": 3, "socket_keepalive": True},
    )


def _rabbitmq_over_tls() -> dict[str, Any]:
    """Takes the TLS files from the URL, as Kombu does only for Redis."""
    address, _, query = url().partition("?")
    given = parse_qsl(query)
    files = {name.removeprefix("ssl_"): value for name, value in given if name in _TLS_FILES}
    others = urlencode([(name, value) for name, value in given if not name.startswith("ssl_")])
    # Without the host's name, a certificate for any name would do.
    tls = {**files, "server_hostname": urlsplit(address).hostname}
    return _at(f"{address}?{others}".removesuffix("?"), broker_use_ssl=tls)


def _at(address: str, **settings: Any) -> dict[str, Any]:
    # Not as broker_url alone, which another program's CELERY_BROKER_URL would override.
    return {"broker_url": address, "broker_read_url": address, "broker_write_url": address, **settings}
