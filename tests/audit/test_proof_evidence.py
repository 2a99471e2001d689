import json
from base64 import b64decode

import pytest

from reach_admin.audit.proof import evidence, merkle
from reach_admin.audit.proof.bundles import Reader
from reach_admin.audit.proof.notes import Checkpoint, PublicKey, Signer
from reach_admin.errors import Conflict, Invalid
from reach_admin.people.actor import Actor
from tests.support.gateway import Gateway, call_id, unique
from tests.support.ledger import as_superuser
from tests.support.orders import Shop
from tests.support.upstream import Upstream


@pytest.fixture(scope="module")
def refund(gateway):
    preview = {"operation": "get_order", "payload": {"order_id": "{order_id}"}}
    with Upstream() as upstream:
        orders = Shop(gateway, upstream, write={"risk": "high", "preview": preview})
        held = orders.refund(reason="包裹破损")
        gateway.approver.approve(held).raise_for_status()
        assert orders.agent.outcome(held)["status"] == "succeeded"
        orders.get()
    return orders, held


@pytest.fixture(scope="module")
def key(gateway):
    return PublicKey.parse(gateway.auditor.get("audit/checkpoint").json()["public_keys"][0])


def read(path, content, key):
    path.write_bytes(content)
    return [entry.shown() for entry in Reader(path, [key]).entries()]


def test_an_outsider_checks_a_call_with_only_the_public_key(gateway, refund, tmp_path):
    file, nowhere = tmp_path / "evidence.jsonl", tmp_path / "no-home"
    file.write_text(
        gateway.run("audit", "evidence", "--call", call_id(refund[1])).stdout, "utf-8-sig", newline="\r\n"
    )
    key = gateway.run("audit", "public-key").stdout

    checked = Gateway(nowhere).run("audit", "verify-evidence", file, "--key", key, "--show")

    entries = [json.loads(line) for line in checked.stdout.splitlines()]
    own = {entry["event"]: entry for entry in entries if entry["call"] == call_id(refund[1])}
    assert own["approval.granted"]["actor"] == gateway.approver.name
    assert own["call.held"]["body"]["reason"] == "包裹破损"
    assert own["call.finished"]["status"] == "succeeded"
    assert "preview" in {entry.get("purpose") for entry in entries}
    assert "intact" in checked.stderr
    assert not nowhere.exists()


def test_evidence_for_a_trace_or_a_search_covers_what_its_reader_may_see(gateway, refund, key, tmp_path):
    orders, held = refund

    def calls(**query):
        entries = read(tmp_path / "file", gateway.auditor.get("audit/evidence", **query).content, key)
        return {entry["call"] for entry in entries if "purpose" not in entry}

    assert calls(trace_id=held["meta"]["trace_id"]) == {call_id(held)}
    assert len(calls(connection=orders.name)) == 2
    team = unique("team")
    gateway.agent(team=team)
    outsider = gateway.person("auditor", team=team)
    assert outsider.get("audit/evidence", call_id=call_id(held)).status_code == 404
    assert outsider.get("audit/evidence", connection=orders.name).status_code == 404
    assert gateway.auditor.get("audit/evidence").status_code == 422


def test_changed_evidence_is_refused(gateway, refund, key, tmp_path):
    content = gateway.auditor.get("audit/evidence", call_id=call_id(refund[1])).content
    lines = content.splitlines(keepends=True)
    without_body = json.dumps({**json.loads(lines[1]), "body": None}).encode() + b"\n"
    for changed, cause in [
        (content.replace(gateway.approver.name.encode(), b"other"), "not in the signed tree"),
        (content.replace(b'amount\\":30', b'amount\\":3'), "body that is not the one recorded"),
        (b"".join(lines[:2] + lines[3:]), "added or removed"),
        (b"".join([lines[0], without_body, *lines[2:]]), "added or removed"),
        (b"".join(lines[:-1]), "cut short"),
        (content + lines[1], "after the closing signature"),
        (lines[0] + b"[]", "damaged near line 2"),
        (b"\xff\x00", "damaged"),
        (b"", "cut short"),
    ]:
        with pytest.raises(Invalid, match=cause):
            read(tmp_path / "file", changed, key)
    with pytest.raises(Invalid, match="not signed by this log's key"):
        read(tmp_path / "file", content, Signer(key.name, b"x" * 32).public)


def test_the_api_proves_inclusion_and_consistency(gateway, refund, key):
    def proof(path):
        reply = gateway.auditor.get(path).json()
        return Checkpoint.verified(reply["checkpoint"], [key]), [b64decode(one) for one in reply["proof"]]

    old, path = proof("audit/inclusion/1")
    [(facts,)] = gateway.sql(
        "SELECT facts FROM reach_ledger JOIN reach_leaf ON id = entry_id WHERE position = 1"
    )
    assert merkle.is_included(merkle.leaf_hash(facts.encode()), 1, old.size, path, old.root)
    gateway.person("auditor")
    new, path = proof(f"audit/consistency/{old.size}")
    assert new.size > old.size
    assert merkle.is_consistent(old.size, old.root, new.size, new.root, path)
    assert gateway.auditor.get(f"audit/consistency/{10**30}").status_code == 422


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE reach_ledger SET facts = facts || ' ' WHERE id = 7",
        "DELETE FROM reach_ledger_body WHERE entry_id = 7",
    ],
)
def test_no_evidence_is_signed_for_an_entry_that_was_tampered_with(ledger, statement):
    [(call,)] = ledger.sql("SELECT call_id FROM reach_ledger WHERE id = 7")
    as_superuser(statement)
    with pytest.raises(Conflict, match="Entry 7"):
        list(evidence.of_call(Actor.command_line(), call))
