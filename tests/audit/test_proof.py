"""A database superuser, with triggers disabled, tries to change history quietly."""

import base64
import os

import pytest
from django.db import DatabaseError, connection, transaction
from standardwebhooks import Webhook

from reach_admin.audit.policy import AuditPolicy, Checkpoints
from reach_admin.audit.proof import bulk, merkle, sealing, standing
from reach_admin.audit.proof.models import Log, Progress
from reach_admin.audit.proof.tree import Tree
from reach_admin.audit.proof.verification import verify
from reach_admin.audit.recording import record
from reach_admin.errors import Invalid, NotAllowed
from reach_admin.gateway.monitoring.models import Delivery
from reach_admin.gateway.tasks import audit as tasks
from reach_admin.people.actor import Actor
from reach_admin.registry.actions.installation import save_settings
from tests.support.ledger import as_superuser

pytestmark = pytest.mark.usefixtures("ledger")
ADMIN = Actor.command_line()
SECRET = base64.b64encode(os.urandom(32)).decode()
REST = "at, call_id, event, actor, status, team, owner, connector, facts, mac"
FORGED = """replace(facts, '"actor":"', '"actor":"x')"""


def swap(table, column):
    swapped = f"UPDATE {table} SET {column} = -(301 - {column}) WHERE {column} IN (100, 201)"
    return [swapped, f"UPDATE {table} SET {column} = -{column} WHERE {column} < 0"]


CHANGED_COLUMNS = {
    "at": "at + interval '1 microsecond'",
    "call_id": "NULL",
    **dict.fromkeys(("event", "actor", "status", "team", "owner", "connector"), "'other'"),
}
TAMPERING = [
    *(
        ([f"UPDATE reach_ledger SET {c} = {v} WHERE id = 100"], 100, f"`{c}`")
        for c, v in CHANGED_COLUMNS.items()
    ),
    (["UPDATE reach_ledger SET at = 'infinity' WHERE id = 100"], 100, "`at`"),
    ([f"UPDATE reach_ledger SET facts = {FORGED}, actor = 'x' || actor WHERE id >= 100"], 100, "MAC"),
    (["UPDATE reach_ledger SET facts = '[' WHERE id = 100"], 100, "MAC"),
    (["UPDATE reach_ledger SET mac = '' WHERE id = 100"], 100, "MAC"),
    (["UPDATE reach_ledger_body SET text = text || ' ' WHERE entry_id = 100"], 100, "its body is not"),
    (["DELETE FROM reach_ledger_body WHERE entry_id = 100"], 100, "no erasure was recorded"),
    (["DELETE FROM reach_ledger WHERE id = 100"], 100, "was removed"),
    (
        ["DELETE FROM reach_ledger WHERE id = 100", "DELETE FROM reach_leaf WHERE entry_id = 100"],
        None,
        "position 99",
    ),
    (
        ["DELETE FROM reach_ledger WHERE id > 290", "DELETE FROM reach_leaf WHERE entry_id > 290"],
        None,
        "position 290",
    ),
    (
        [f"INSERT INTO reach_ledger SELECT 9000, {REST} FROM reach_ledger WHERE id = 5"],
        9000,
        "inserted by hand",
    ),
    ([f"INSERT INTO reach_ledger SELECT 100, {REST} FROM reach_ledger WHERE id = 5"], 100, "second time"),
    (
        [
            f"INSERT INTO reach_ledger SELECT 9000, {REST} FROM reach_ledger WHERE id = 5",
            "INSERT INTO reach_leaf (position, entry_id, hash, tie) VALUES (9000, 9000, '', '')",
        ],
        9000,
        "no checkpoint covers",
    ),
    (swap("reach_ledger", "id"), 100, "not the entry that was sealed"),
    (swap("reach_leaf", "position"), 202, "was moved"),
    (
        [
            *swap("reach_ledger", "id"),
            *swap("reach_ledger_body", "entry_id"),
            *swap("reach_leaf", "entry_id"),
        ],
        201,
        "moved",
    ),
    (
        ["UPDATE reach_node SET hash = sha256(hash) WHERE (height, number) = (6, 1)"],
        None,
        "positions 64 to 127",
    ),
    (["UPDATE reach_log SET size = size - 1"], None, "head of the tree"),
    (["UPDATE reach_log SET checkpoint = ''"], None, "stored checkpoint"),
    (["DELETE FROM reach_log"], None, "head of the tree was removed"),
]


def write(count=1):
    for _ in range(count):
        record(ADMIN, "test.noted")
    return bulk.fetch("SELECT max(id) FROM reach_ledger")[0][0]


def cut_back_to(log):
    """What someone who kept a copy of an earlier head can do."""
    tail = f"SELECT entry_id FROM reach_leaf WHERE position >= {log.size}"
    as_superuser(
        f"DELETE FROM reach_ledger WHERE id IN ({tail})",
        f"DELETE FROM reach_leaf WHERE position >= {log.size}",
        f"DELETE FROM reach_node WHERE (number + 1) << height > {log.size}",
        "DELETE FROM audit_actionwriter",
    )
    log.save()


def test_each_kind_of_tampering_is_found_and_its_entry_named():
    assert verify(ADMIN).ok
    for statements, entry_id, words in TAMPERING:
        with transaction.atomic():
            as_superuser(*statements)
            result = verify(ADMIN)
            assert (result.entry_id, words in (result.problem or "")) == (entry_id, True), (
                statements,
                result.problem,
            )
            transaction.set_rollback(True)
    with pytest.raises(DatabaseError, match="append-only"), connection.cursor() as cursor:
        cursor.execute("DELETE FROM reach_leaf")


@pytest.mark.parametrize(
    ("statements", "offset", "words"),
    [
        (
            [f"UPDATE reach_ledger SET facts = {FORGED} WHERE id = @"],
            0,
            "could not be sealed: it was changed",
        ),
        (["DELETE FROM reach_ledger WHERE id = @"], 0, "removed before it could be sealed"),
        (
            ["DELETE FROM reach_ledger WHERE id = @", "DELETE FROM reach_unsealed WHERE entry_id = @"],
            1,
            "gap",
        ),
        (["DELETE FROM reach_unsealed WHERE entry_id = @ + 1"], 1, "neither sealed nor waiting"),
        (
            [
                f"INSERT INTO reach_ledger SELECT @ + 2, {REST} FROM reach_ledger WHERE id = @",
                "INSERT INTO reach_ledger_body SELECT @ + 2, text FROM reach_ledger_body WHERE entry_id = @",
                "INSERT INTO reach_unsealed SELECT id, at FROM reach_ledger WHERE id = @ + 2",
            ],
            2,
            "is a copy",
        ),
    ],
)
def test_tampering_before_sealing_is_found(statements, offset, words):
    target = write(3) - 1
    as_superuser(*(one.replace("@", str(target)) for one in statements))
    result = verify(ADMIN)
    assert words in result.problem
    assert result.entry_id == target + offset


def test_the_key_signs_neither_a_forged_entry_nor_a_changed_head():
    size, forged = Log.objects.get().size, write()
    as_superuser(f"UPDATE reach_ledger SET facts = {FORGED} WHERE id = {forged}")
    write()
    assert (sealing.seal(), sealing.seal(), Log.objects.get().size) == (1, 0, size + 1)

    as_superuser("UPDATE reach_log SET edge = overlay(edge PLACING sha256(edge) FROM 1)")
    write()
    with pytest.raises(sealing.BrokenHead):
        sealing.seal()
    assert sealing.backlog() == 2


def test_an_earlier_checkpoint_shows_a_tail_that_was_cut_off_or_rewritten(ledger, tmp_path):
    head, kept = Log.objects.get(), tmp_path / "checkpoint"
    write(3)
    note = ledger.run("audit", "checkpoint").stdout
    kept.write_text(note, "utf-8-sig", newline="\r\n")
    write()
    assert "extends the checkpoint" in ledger.run("audit", "verify", "--checkpoint", kept).stdout

    cut_back_to(head)
    failed = ledger.run("audit", "verify", "--checkpoint", kept, check=False)
    assert (failed.returncode, failed.stdout, failed.stderr.count("\n")) == (1, "", 1)
    assert "cut short" in failed.stderr
    write(5)
    assert "not those that the checkpoint covers" in verify(ADMIN, note).problem
    assert standing.latest_verification(ADMIN).ok is False
    with pytest.raises(Invalid, match="signature does not match"):
        verify(ADMIN, note.replace(f"\n{head.size + 3}\n", "\n1\n"))
    with pytest.raises(NotAllowed):
        verify(Actor("auditor", "person", on_teams=frozenset({("auditor", "team-0")})))


def test_stored_proofs_hold_at_every_size():
    head, edge = Log.objects.get().head(), merkle.Edge()
    tree = Tree(head)
    query = "SELECT facts FROM reach_leaf JOIN reach_ledger ON id = entry_id ORDER BY position"
    for position, (facts,) in enumerate(bulk.fetch(query)):
        leaf = merkle.leaf_hash(facts.encode())
        edge.extend([leaf])
        assert merkle.is_included(leaf, position, head.size, tree.inclusion(position), head.root)
        assert merkle.is_consistent(edge.size, edge.root(), head.size, head.root, tree.consistency(edge.size))
    assert edge.root() == head.root


def deliver(**policy):
    Progress.objects.update(at=None)
    tasks.deliver_checkpoints(Checkpoints(**policy))
    return {one.to: one.error for one in standing.standing(ADMIN).deliveries}


def test_a_restored_ledger_starts_a_new_origin_under_the_same_key(tmp_path):
    backed_up, file = Log.objects.get(), tmp_path / "checkpoint"
    write(9)
    deliver(file=str(file))
    later = file.read_text()
    cut_back_to(backed_up)

    first = sealing.start_new_origin(ADMIN)
    log = Log.objects.get()
    assert (log.origin != backed_up.origin, log.public_keys()) == (True, backed_up.public_keys())
    [(cited,)] = bulk.fetch("SELECT facts::json->'continues' FROM reach_ledger WHERE event = 'log.restored'")
    assert cited == {"origin": backed_up.origin, "size": backed_up.size, "root": backed_up.head().root.hex()}
    assert verify(ADMIN, backed_up.checkpoint).ok
    assert "restored from a backup" in verify(ADMIN, later).problem
    assert deliver(file=str(file)) == {"file": None}
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == [first, later]


def test_checkpoints_reach_a_webhook_signed_and_are_retried(upstream):
    policy = {"webhook": f"{upstream.url}/witness", "secret": SECRET}
    upstream.on("POST", 500)
    assert deliver(**policy) == {"webhook": "The receiver answered HTTP 500."}
    upstream.on("POST", 204)
    tasks.deliver_checkpoints(Checkpoints(**policy))
    tasks.deliver_checkpoints(Checkpoints(**policy))

    assert upstream.count() == 2
    event = Webhook(SECRET).verify(upstream.seen[-1].body, dict(upstream.seen[-1].headers))
    assert (event["type"], event["data"]["checkpoint"]) == ("audit.checkpoint", sealing.checkpoint())


def test_a_checkpoint_replaces_no_other_file(ledger, tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "something other than a checkpoint" in deliver(file=str(tmp_path / "notes"))["file"]
    assert (tmp_path / "notes").read_text() == "mine"
    assert "own data" in deliver(file=str(ledger.home / "checkpoint"))["file"]


def test_the_schedule_checks_against_the_delivered_file_and_raises_an_alert(upstream, tmp_path):
    save_settings(
        ADMIN, {"notifications": {"audit": {"webhook": upstream.url, "secret": SECRET}}}, prune=False
    )
    sealing.seal()
    head, file = Log.objects.get(), tmp_path / "checkpoint"
    policy = AuditPolicy(checkpoints=Checkpoints(file=str(file)))
    write(2)
    deliver(file=str(file))
    tasks.verify_if_due(policy)
    assert standing.latest_verification(ADMIN).ok

    kept = file.read_text()
    cut_back_to(head)
    tasks.verify_if_due(policy)
    assert standing.latest_verification(ADMIN).ok, "none was due"
    tasks.verify_if_due(policy.model_copy(update={"verify_every": 0}))
    assert "cut short" in standing.latest_verification(ADMIN).problem
    assert "cut short" in deliver(file=str(file))["file"]
    assert file.read_text() == kept
    alerts = sorted(Delivery.objects.values_list("type", flat=True))
    assert alerts == ["audit.delivery_failed", "audit.verification_failed"]
