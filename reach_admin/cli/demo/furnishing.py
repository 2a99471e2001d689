"""Fills the demo's installation."""

import secrets
from importlib.resources import files
from pathlib import Path

import yaml

from connectors import JsonObject, Misconfigured
from connectors.kinds import driver_class
from reach_admin.cli.installation import opened


def configuration(url: str, token: str, database: Path) -> JsonObject:
    document: JsonObject = yaml.safe_load(files(__package__).joinpath("shop.yaml").read_bytes())
    connectors = document["connectors"]
    connectors["orders"]["settings"] = {"url": url, "auth": {"type": "bearer", "token": token}}
    connectors["order-db"]["settings"]["url"] = f"sqlite:///{database}"
    try:
        driver_class("sql")
    except Misconfigured:
        del connectors["order-db"]
    return document


def furnish(url: str, token: str, database: Path) -> JsonObject:
    """Returns the passwords and keys that it made."""
    document = configuration(url, token, database)
    with opened() as actor:
        from reach_admin.access.actions import keys, people
        from reach_admin.access.specs import KeySpec
        from reach_admin.config.actions import apply
        from reach_admin.people.models import ROLES

        apply(actor, document)
        passwords = {role: "-".join(secrets.token_hex(2) for _ in range(4)) for role in ROLES}
        for role, password in passwords.items():
            people.create_person(actor, role, password)
            people.set_role(actor, role, role)
        scripted = KeySpec(label="The demo's script")
        return {
            "passwords": passwords,
            "keys": {agent: keys.create_key(actor, agent, scripted) for agent in document["agents"]},
            "your_key": keys.create_key(actor, "support-agent", KeySpec(label="Your curl line")),
            "has_database": "order-db" in document["connectors"],
        }
