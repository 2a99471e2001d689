"""Signing in as people do, and reading what the ledger says of them."""

import base64
import hmac
import secrets
import time

import httpx

from tests.support.forms import fields
from tests.support.gateway import PASSWORD


class Visitor(httpx.Client):
    """Signed out at first. It has a loopback address of its own, so its failures throttle nobody else."""

    def __init__(self, gateway):
        self.address = self.new_address()
        limits = httpx.Limits(max_keepalive_connections=0)
        transport = httpx.HTTPTransport(local_address=self.address, limits=limits)
        super().__init__(base_url=gateway.url, transport=transport, timeout=60, trust_env=False)

    @staticmethod
    def new_address():
        return "127." + ".".join(str(1 + secrets.randbelow(250)) for _ in range(3))

    def submit(self, path, **values):
        return self.post(path, data=fields(self.get(path).text, values))

    def sign_in(self, name, password=PASSWORD):
        return self.submit("/sign-in", login=name, password=password)

    def choose_password(self, link, password=PASSWORD):
        return self.submit(link, password=password, again=password)


def is_signed_in(client):
    return client.get("/settings/account").status_code == 200


def entries(gateway, subject):
    """The entries about a person or other subject, in order: their facts, with the body under "body"."""
    query = """SELECT facts::json, text::json FROM reach_ledger LEFT JOIN reach_ledger_body ON entry_id = id
        WHERE call_id IS NULL AND facts::json->>'subject' = %s ORDER BY id"""
    return [{**facts, "body": body} for facts, body in gateway.sql(query, subject)]


def events(gateway, subject):
    return [entry["event"] for entry in entries(gateway, subject)]


def roles(gateway, name):
    held = gateway.admin.get(f"people/{name}").raise_for_status().json()["roles"]
    return {(one["role"], one["team"] or one["connector"]) for one in held}


def totp(key):
    """RFC 6238, as an authenticator app computes it."""
    digest = hmac.digest(base64.b32decode(key), (int(time.time()) // 30).to_bytes(8), "sha1")
    start = digest[-1] % 16
    return f"{int.from_bytes(digest[start : start + 4]) % 2**31 % 10**6:06}"
