"""Damage that an auditor has acknowledged raises no alarm, and any other still does."""

import re

import pytest
from django.db import transaction

from reach_admin.audit.proof import findings, sealing, standing
from reach_admin.audit.proof.findings import acknowledge
from reach_admin.audit.proof.verification import verify
from reach_admin.errors import Conflict, Invalid, NotAllowed
from reach_admin.people.actor import Actor
from tests.audit.test_proof import ADMIN, FORGED, TAMPERING, write
from tests.support.ledger import as_superuser

pytestmark = pytest.mark.usefixtures("ledger")
AUDITOR = Actor("auditor", "person", everywhere=frozenset({"auditor"}))


def change_actor(where, to="other"):
    as_superuser(f"UPDATE reach_ledger SET actor = '{to}' WHERE {where}")


def test_acknowledged_damage_is_passed_over_and_later_damage_is_not():
    for statements, _, _ in TAMPERING:
        if "reach_log" in statements[0]:
            continue
        with transaction.atomic():
            as_superuser(*statements)
            failure = verify(ADMIN)
            acknowledge(AUDITOR, failure.id, "A mistake in maintenance.")
            assert not standing.latest_verification(ADMIN).alarming
            latest, again = write(), verify(ADMIN)
            assert (again.problem, again.acknowledged) == (None, len(failure.findings)), statements
            change_actor(f"id = {latest}")
            assert [one["entry_id"] for one in verify(ADMIN).findings] == [latest], statements
            transaction.set_rollback(True)


def test_a_removal_stays_acknowledged_however_the_tree_grows():
    as_superuser("DELETE FROM reach_ledger WHERE id = 100", "DELETE FROM reach_leaf WHERE entry_id = 100")
    failure = verify(ADMIN)
    assert ["gap" in one["problem"] for one in failure.findings] == [False, True]
    acknowledge(AUDITOR, failure.id, "Known.")
    write(512 - failure.entries % 512)
    assert verify(ADMIN).ok


def test_an_acknowledged_loss_leaves_the_rest_of_the_tree_checked():
    as_superuser("DELETE FROM reach_ledger WHERE id = 100", "DELETE FROM reach_leaf WHERE entry_id = 100")
    acknowledge(AUDITOR, verify(ADMIN).id, "Known.")
    as_superuser("UPDATE reach_node SET hash = sha256(hash) WHERE (height, number) = (6, 1)")
    assert "do not make the tree that was last signed" in verify(ADMIN).findings[-1]["problem"]


def test_an_acknowledged_loss_excuses_no_other_writers_gap():
    as_superuser("DELETE FROM reach_ledger WHERE id = (SELECT max(id) FROM reach_ledger)")
    acknowledge(AUDITOR, verify(ADMIN).id, "Known.")
    removed = write(3) - 1
    as_superuser(
        f"DELETE FROM reach_ledger WHERE id = {removed}",
        f"DELETE FROM reach_unsealed WHERE entry_id = {removed}",
    )
    assert "gap" in verify(ADMIN).problem


def test_a_second_change_to_the_same_entry_is_new():
    change_actor("id = 100")
    acknowledge(AUDITOR, verify(ADMIN).id, "Known.")
    change_actor("id = 100", "another")
    as_superuser("UPDATE reach_ledger_body SET text = text || ' ' WHERE entry_id = 100")
    assert [one["entry_id"] for one in verify(ADMIN).findings] == [100, 100]


def test_a_forged_acknowledgement_excuses_nothing():
    change_actor("id = 100")
    acknowledge(AUDITOR, verify(ADMIN).id, "Known.")
    as_superuser(f"UPDATE reach_ledger SET facts = {FORGED} WHERE event = '{findings.ACKNOWLEDGED}'")
    assert 100 in [one["entry_id"] for one in verify(ADMIN).findings]


def test_a_broken_head_is_reported_until_it_is_put_right():
    as_superuser("UPDATE reach_log SET checkpoint = ''")
    acknowledge(AUDITOR, verify(ADMIN).id, "Restoring tonight.")
    assert verify(ADMIN).alarming


def test_much_damage_is_reported_a_part_at_a_time(monkeypatch):
    monkeypatch.setattr(findings, "MOST", 3)
    change_actor("id BETWEEN 100 AND 104")
    acknowledge(AUDITOR, verify(ADMIN).id, "Known.")
    assert standing.standing(ADMIN).verifying
    assert [one["entry_id"] for one in verify(ADMIN).findings] == [103, 104]


def test_only_an_auditor_of_the_installation_acknowledges_once_and_says_why(ledger):
    change_actor("id = 100")
    run = verify(ADMIN).id
    for actor in (
        Actor("admin", "person", everywhere=frozenset({"admin"})),
        Actor("auditor", "person", on_teams=frozenset({("auditor", "team-0")})),
    ):
        with pytest.raises(NotAllowed):
            acknowledge(actor, run, "Known.")
    with pytest.raises(Invalid):
        acknowledge(AUDITOR, run, " ")
    assert "Entry 100" in ledger.run("audit", "acknowledge", run, "--comment", "Known.").stdout
    with pytest.raises(Conflict):
        acknowledge(AUDITOR, run, "Again.")
    assert "no damage but what was acknowledged (1)" in ledger.run("audit", "verify").stdout


def test_a_gap_names_every_number_in_it():
    last = write(4)
    as_superuser(
        f"DELETE FROM reach_ledger WHERE id = {last - 2}",
        f"DELETE FROM reach_unsealed WHERE entry_id = {last - 2}",
    )
    sealing.seal()
    as_superuser(f"UPDATE reach_ledger SET mac = '' WHERE id = {last - 1}")
    [(first, final)] = re.findall(r"numbers (\d+) to (\d+) were removed", str(verify(ADMIN).findings))
    assert int(final) - int(first) == 1
