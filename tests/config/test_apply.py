"""Configuration as code."""

import pytest
import yaml

from tests.support.gateway import unique
from tests.support.orders import ORDER, orders

SECRET = "s3cret-Zq81-upstream"
AUTH = {"auth": {"type": "bearer", "token": SECRET}}


def document(name, url="http://127.0.0.1:9", rules=None, **fields):
    agent = {"rules": rules or [{"allow": f"{name}.get_order"}]}
    return {"connectors": {name: orders(url, **{"settings": AUTH, **fields})}, "agents": {name: agent}}


def test_the_commands_apply_a_file_as_people_save_it_and_export_it_without_secrets(
    gateway, upstream, tmp_path
):
    name, file = unique("订单"), tmp_path / "reach.yaml"
    text = yaml.safe_dump(document(name, upstream.url, description="订单服务: 1e3"), allow_unicode=True)
    file.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())

    assert f"+ connector {name}" in gateway.run("apply", file, "--dry-run").stdout
    assert gateway.admin.get(f"connectors/{name}").status_code == 404
    assert f"+ agent {name}" in gateway.run("apply", file).stdout
    assert gateway.key(name).call(f"{name}.get_order", ORDER)["code"] == 0

    exported = gateway.run("export").stdout
    assert SECRET not in exported
    ours = {section: {name: yaml.safe_load(exported)[section][name]} for section in ("connectors", "agents")}
    assert ours["connectors"][name]["description"] == "订单服务: 1e3"
    assert gateway.apply(**ours)["changes"] == []


def test_a_bad_file_names_the_place_in_one_line(gateway, tmp_path):
    file = tmp_path / "reach.yaml"
    file.write_text(f"connectors:\n  a: {{token: {SECRET}\n  b: [")
    done = gateway.run("apply", file, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "line 3" in done.stderr
    assert SECRET not in done.stderr


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"rules": [{"allow": "@.get_ordr"}]}, "rules[0].allow: no operation matches"),
        ({"rules": [{"deny": "nowhere.*"}]}, "rules[0].deny: there is no connector 'nowhere'"),
        ({"rules": [{"hold": "@.refund", "when": "payload.amont > 1"}]}, "has the argument 'amont'"),
        ({"rules": [{"hold": "@.refund", "when": "payload['amont'] > 1"}]}, "has the argument 'amont'"),
        ({"rules": [{"hold": "@.refund", "when": "amount > 1"}]}, "rules[0].when: not a CEL condition"),
        ({"rules": [{"hold": "@.refund", "when": "1 + 1"}]}, "must be true or false"),
        ({"rules": [{"allow": "@.refund", "budget": {"limit": 1, "sum": "total"}}]}, "argument 'total'"),
        ({"rules": [{"allow": "@.*", "deny": "@.*"}]}, "exactly one of"),
        ({"rules": [{"allow": "@.*", "window": {"timezone": "Mars"}}]}, "window.timezone: not a time zone"),
        ({"rules": [{"allow": "@.*", "resorces": []}]}, "rules[0].resorces: there is no such setting"),
        ({"write": {"resource": "order:{id}"}}, "refund.resource: the operation has no argument 'id'"),
        ({"write": {"preview": {"operation": "refund"}}}, "preview.operation: this connector has no read"),
        ({"write": {"fallback": "other.refund"}}, "a write never falls back"),
        ({"write": {"input": {"type": "objct"}}}, "refund.input: not a usable JSON Schema"),
        ({"write": {"input": {"$ref": "http://10.0.0.8/schema"}}}, "refund.input: not a usable JSON Schema"),
        ({"read": {"binding": {"method": "GET", "path": "/{nope}"}}}, "get_order.binding"),
        ({"builtins": ["http.got"]}, "builtins[0]: no such builtin"),
        ({"settings": {"params": {"version": 1.10}}}, "put the value of version in quotes"),
        ({"kind": "ftp"}, "kind: There is no kind 'ftp'"),
    ],
)
def test_what_cannot_work_is_refused_with_its_place_and_nothing_changes(gateway, change, problem):
    name = unique("orders")
    change = yaml.safe_load(yaml.safe_dump(change).replace("@.", f"{name}."))
    response = gateway.admin.post("config", config=document(name, **change))
    assert response.status_code == 422
    assert problem in response.json()["error"]["message"]
    assert gateway.admin.get(f"connectors/{name}").status_code == 404


def test_editing_a_description_keeps_the_secret_and_changing_the_address_does_not(gateway, upstream):
    name = unique("orders")
    gateway.apply(**document(name, upstream.url))
    stored = gateway.admin.get(f"connectors/{name}").json()["definition"]
    assert stored["settings"]["auth"]["token"] == {"stored": True}

    gateway.connector({**stored, "description": "Reworded"}, name)
    gateway.key(name).call(f"{name}.get_order", ORDER)
    assert upstream.seen[-1].headers["Authorization"] == f"Bearer {SECRET}"

    moved = {**stored, "settings": {**stored["settings"], "url": "http://10.0.0.9"}}
    assert "enter its secrets again" in gateway.admin.put(f"connectors/{name}", **moved).text
    assert "no secret is stored" in gateway.admin.put(f"connectors/{unique('copy')}", **moved).text


def test_only_pruning_removes(gateway):
    team = unique("team")
    admin, first, second = gateway.person("admin", team=team), unique("first"), unique("second")
    whole = orders("http://10.0.0.8", team=team)
    less = {"connectors": {first: {**whole, "operations": {"get_order": whole["operations"]["get_order"]}}}}
    admin.post("config", config={"connectors": {first: whole, second: whole}}).raise_for_status()

    assert admin.post("config", config=less).json()["changes"] == []
    changes = admin.post("config", config=less, prune=True).json()["changes"]
    assert [(change["name"], change["change"]) for change in changes] == [
        (first, "changed"),
        (second, "deleted"),
    ]
    assert [one["place"] for one in changes[0]["differences"]] == ["operations.refund"]


def test_applying_never_lifts_a_pause(gateway, shop, upstream):
    made = shop(mode="paused")
    warnings = gateway.apply(connectors={made.name: orders(upstream.url, mode="live")})["warnings"]
    assert any("stays paused" in warning for warning in warnings)
    assert made.get()["error"]["type"] == "paused"


def test_a_dry_run_set_during_a_pause_holds_once_it_is_lifted(gateway, shop, upstream):
    made = shop(agent={"mode": "paused"})
    gateway.apply(agents={made.agent.name: {"mode": "dry_run", "rules": [{"allow": made.write}]}})
    gateway.switch(f"agents/{made.agent.name}/pause", paused=False)
    assert (made.refund()["status"], upstream.count()) == ("simulated", 0)


def test_applying_what_is_there_takes_as_few_queries_for_many_items_as_for_one(gateway, upstream):
    from django.db import connection
    from django.test.utils import CaptureQueriesContext

    from reach_admin.config.actions import apply, rolled_back
    from reach_admin.people.actor import Actor

    def queries(count):
        documents = [document(unique("orders"), upstream.url) for _ in range(count)]
        config = {part: {k: v for one in documents for k, v in one[part].items()} for part in documents[0]}
        with rolled_back():
            apply(Actor.command_line(), config)
            with CaptureQueriesContext(connection) as made:
                assert not apply(Actor.command_line(), config).changes
        return len(made)

    assert queries(10) == queries(1)


def test_a_connector_with_nothing_to_call_says_what_to_do(gateway):
    applied = gateway.apply(
        connectors={
            unique("bare"): {"kind": "http", "settings": {"url": "http://10.0.0.8"}},
        }
    )
    [warning] = [warning for warning in applied["warnings"] if "nothing to call" in warning]
    assert "http.get" in warning
    gateway.admin.delete(f"connectors/{applied['changes'][0]['name']}").raise_for_status()


def test_two_editors_do_not_overwrite_each_other(gateway):
    agent = gateway.agent()
    path = f"agents/{agent.name}?revision={gateway.admin.get(f'agents/{agent.name}').json()['revision']}"
    assert [gateway.admin.put(path, description=text).status_code for text in "ab"] == [200, 409]


def test_a_file_that_gives_a_teams_connector_to_a_teamless_agent_shares_it_openly(gateway, upstream):
    name = unique("orders")
    config = document(name, upstream.url, team=unique("support"))
    gateway.apply(**config)
    assert gateway.admin.get(f"connectors/{name}").json()["definition"]["shared_with"] == ["default"]
    assert gateway.apply(**config)["changes"] == []


def test_a_change_is_recorded_with_who_made_it(gateway):
    agent = gateway.agent(description="Before")
    gateway.apply(agents={agent.name: {"rules": [], "description": "After"}})
    query = """SELECT event, actor, text::json->'changes' FROM reach_ledger
        JOIN reach_ledger_body ON entry_id = id WHERE facts::json->>'agent' = %s ORDER BY id"""
    entries = gateway.sql(query, agent.name)
    assert [event for event, *_ in entries] == ["agent.created", "key.created", "agent.changed"]
    assert entries[-1][1:] == (
        gateway.admin.name,
        [{"place": "description", "before": "Before", "after": "After"}],
    )


def test_sharing_is_removed_only_by_pruning_or_by_name(gateway):
    name, definition = unique("orders"), orders("http://10.0.0.8", team=unique("support"))
    gateway.connector({**definition, "shared_with": ["default"]}, name)
    assert gateway.apply(connectors={name: definition})["changes"] == []
    assert gateway.apply(connectors={name: {**definition, "shared_with": []}})["changes"]
    gateway.admin.delete(f"connectors/{name}").raise_for_status()


def test_naming_a_team_without_approvers_is_warned_of(gateway):
    agent = {"rules": [{"hold": "*.*", "approval": {"team": unique("finance")}}]}
    [warning] = gateway.apply(agents={unique("agent"): agent})["warnings"]
    assert "it has 0" in warning
