"""Whatever the configuration file can say has a control in the console, and a place in the admin API."""

import re
from collections import defaultdict

import pytest

from connectors.kinds import driver_class, kinds
from reach_admin.access.specs import AgentSpec, RoleSpec
from reach_admin.config.schema import Configuration
from reach_admin.console.schemaforms import schema_of
from reach_admin.registry.installation import InstallationSpec
from reach_admin.registry.specs import ConnectorSpec, OperationSpec
from tests.support.forms import closed_parts
from tests.support.gateway import unique

ITEM, VALUE = 0, "*"
# The smallest connector of each kind that declares operations. Nothing is called.
DECLARING = {
    "http": {"url": "http://127.0.0.1:1"},
    "sql": {"url": "postgresql://shop@127.0.0.1:1/shop"},
    "mcp": {"url": "http://127.0.0.1:1/mcp"},
    "grpc": {"host": "127.0.0.1", "port": 1},
    "queue": {"url": "amqp://127.0.0.1:1", "queues": ["orders"]},
    "flow": {},
}


class Variant(str):
    """A step of a path that stands for `type: this`."""


def leaves(schema, path=()):
    """The path of every field, with its schema."""
    if schema.get("format") == "secret":
        yield path, schema
    elif schema.get("properties"):
        for name, one in schema["properties"].items():
            if not (name == "type" and path and isinstance(path[-1], Variant)):
                yield from leaves(one, (*path, name))
    elif "discriminator" in schema:
        for one in schema["oneOf"]:
            yield from leaves(one, (*path, Variant(one["properties"]["type"]["const"])))
    elif schema.get("items", {}).get("properties"):
        yield from leaves(schema["items"], (*path, ITEM))
    elif isinstance(schema.get("additionalProperties"), dict):
        yield from leaves(schema["additionalProperties"], (*path, VALUE))
    elif path:
        yield path, schema


def paths(model, *under, but=()):
    return [(*under, *path) for path, _ in leaves(schema_of(model)) if path[0] not in but]


def without_a_control(client, pages, wanted):
    """Adds rows and opens parts on the way to each field, as a person would."""
    names = {
        ".".join(["f", *({ITEM: "n", VALUE: "n.value"}.get(step, step) for step in path)]) for path in wanted
    }
    found = set()
    for url in pages:
        pieces, templates = [client.get(url).raise_for_status().text], {}
        for piece in pieces:
            templates |= dict(re.findall(r'<template id="(.*?)">(.*?)</template>', piece, re.S))
            piece = re.sub(r"<template.*?</template>", "", piece, flags=re.S)
            found |= set(
                re.findall(r'<(?:input(?! type="hidden")|select|textarea)[^>]*? name="(.*?)"', piece)
            )
            for template, rows in re.findall(r'data-add-row="(.*?)" data-rows="(.*?)"', piece):
                found.add(rows)
                if any(name.startswith(f"{rows}.") for name in names):
                    pieces.append(templates[template].replace("@row@", f"{rows}.n"))
            for part in closed_parts(piece):
                if any(name.startswith(f"{part}.") for name in names):
                    pieces.append(client.get(url, headers={"X-Form-Part": part}).raise_for_status().text)
    return sorted(names - found)


def test_the_walk_leaves_out_no_section_and_no_kind():
    assert Configuration.model_fields.keys() - InstallationSpec.model_fields.keys() == {
        "connectors",
        "roles",
        "agents",
    }
    assert {kind for kind in kinds() if driver_class(kind).binding_model} == DECLARING.keys()
    assert ("auth", "oauth2", "client_secret") in paths(driver_class("http").settings_model)


def test_every_setting_of_a_connector_has_a_control(gateway, web):
    client, name = web(gateway.admin), gateway.connector({"kind": "http", "settings": DECLARING["http"]})
    for kind in kinds():
        wanted = paths(driver_class(kind).settings_model, "settings")
        wanted += [("builtins",)] if driver_class(kind).builtins else []
        assert without_a_control(client, [f"/connectors/-/new/{kind}"], wanted) == [], kind
    # A shadow is offered only where there is another connector.
    gateway.connector({"kind": "http", "settings": DECLARING["http"]})
    # The kind is a card to choose, and operations have pages of their own.
    wanted = paths(ConnectorSpec, but=("kind", "settings", "operations"))
    pages = [f"/connectors/{name}/{tab}" for tab in ("settings", "rollout")]
    assert without_a_control(client, pages, wanted) == []


@pytest.mark.parametrize("kind", DECLARING)
def test_every_field_of_an_operation_has_a_control(gateway, web, kind):
    name = gateway.connector({"kind": kind, "mode": "paused", "settings": DECLARING[kind]})
    wanted = paths(driver_class(kind).binding_model, "binding")
    if kind == "http":
        wanted += paths(OperationSpec, but=("binding", "input", "output"))
        wanted += [
            (side, "more", part) for side in ("input", "output") for part in ("fields", "%24defs", "other")
        ]
    assert without_a_control(web(gateway.admin), [f"/connectors/{name}/new-operation"], wanted) == []
    gateway.admin.delete(f"connectors/{name}")


def test_every_field_of_an_agent_a_role_and_the_installation_has_a_control(gateway, web):
    client, role, agent = web(gateway.admin), unique("role"), gateway.agent().name
    gateway.apply(roles={role: {}})

    def as_sentence(model):
        return [
            (*path[:2], "action") if path[2:] in [("allow",), ("deny",), ("hold",)] else path
            for path in paths(model)
        ]

    for pages, wanted in (
        ([f"/agents/{agent}/rules", f"/agents/{agent}/settings"], as_sentence(AgentSpec)),
        ([f"/agents/-/roles/{role}"], as_sentence(RoleSpec)),
        ([f"/settings/edit/{section}" for section in InstallationSpec.model_fields], paths(InstallationSpec)),
    ):
        assert without_a_control(client, pages, wanted) == []


def unheard(gateway, document, model, *under):
    """The fields at which the API does not object to a value that no field takes."""
    by_variant, missed = defaultdict(list), []
    for path, schema in leaves(schema_of(model), under):
        if schema.keys() & {"type", "enum", "anyOf"}:
            by_variant[tuple(step for step in path if isinstance(step, Variant))].append(path)
    for wanted in by_variant.values():
        sent = document
        for path in wanted:
            sent = with_value(sent, path, [[None]])
        reply = gateway.admin.post("config", config=sent, dry_run=True).json()
        heard = [tuple(one["place"]) for one in reply["error"]["problems"] if "no such" not in one["cause"]]
        for path in wanted:
            place = tuple("n" if step == VALUE else step for step in path if not isinstance(step, Variant))
            missed += [] if any(one[: len(place)] == place for one in heard) else [path]
    return missed


def with_value(holder, path, value):
    if not path:
        return value
    step, *rest = path
    if isinstance(step, Variant):
        return with_value({**(holder or {}), "type": step}, rest, value)
    if step == ITEM:
        return [with_value(holder and holder[0], rest, value)]
    step = "n" if step == VALUE else step
    return {**(holder or {}), step: with_value((holder or {}).get(step), rest, value)}


def test_the_admin_api_takes_every_field(gateway):
    """An action stores its whole model, so a field that is validated is set."""
    missed = unheard(gateway, {}, InstallationSpec)
    for section, model in (("connectors", ConnectorSpec), ("roles", RoleSpec), ("agents", AgentSpec)):
        missed += unheard(gateway, {}, model, section, VALUE)
    for kind in kinds():
        driver, connector = driver_class(kind), {"kind": kind, "settings": DECLARING.get(kind, {})}
        document, at = {"connectors": {"n": connector}}, ("connectors", VALUE)
        missed += unheard(gateway, document, driver.settings_model, *at, "settings")
        if driver.binding_model:
            missed += unheard(gateway, document, driver.binding_model, *at, "operations", VALUE, "binding")
    assert missed == []
