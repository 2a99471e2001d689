import json
from datetime import timedelta

import psycopg
import pytest
from django.apps import apps
from django.db import models
from django.utils import timezone

from reach_admin import keyring
from reach_admin.audit.models import Body, Call, LedgerEntry
from reach_admin.audit.policy import AuditPolicy
from reach_admin.audit.proof import archiving, evidence, feed, rollups
from reach_admin.audit.proof.bundles import Reader
from reach_admin.audit.proof.models import Log
from reach_admin.audit.proof.subjects import Subject
from reach_admin.audit.proof.verification import verify
from reach_admin.audit.recording import record
from reach_admin.errors import Conflict, Invalid, NotFound, Unavailable
from reach_admin.gateway import erasure
from reach_admin.gateway.models import Event
from reach_admin.gateway.tasks import audit as tasks
from reach_admin.people.actor import Actor
from reach_admin.registry.validation import validate
from tests.support.gateway import call_id, unique
from tests.support.ledger import CALLS, as_superuser

ADMIN = Actor.command_line()
DAY = 86400


def copies_of(text):
    """The tables that hold the text in any column, encrypted or not."""
    found = set()
    for model in apps.get_models():
        for field in model._meta.local_concrete_fields:
            rows = model._base_manager.filter(**{f"{field.attname}__isnull": False})
            if isinstance(field, models.BinaryField) and field.name.startswith(("sealed", "exact")):
                opened = map(keyring.decrypt, rows.values_list(field.attname, flat=True))
                held = any(text in str(value) for value in opened)
            else:
                as_text = rows.alias(written=models.functions.Cast(field.attname, models.TextField()))
                held = as_text.filter(written__contains=text).exists()
            found |= {model._meta.db_table} if held else set()
    return found


def erase(gateway, reason="", dry_run=False, **subject):
    return (
        gateway.admin.post("audit/erase", subject=subject, reason=reason, dry_run=dry_run)
        .raise_for_status()
        .json()
    )


def test_erasing_a_person_leaves_no_copy(gateway, shop, upstream):
    person, secret = unique("customer"), unique("private").replace("-", "")
    upstream.on("GET", {"phone": secret, "rows": [f"{secret} {number}" for number in range(200)]})
    upstream.on("POST", {"for": secret})
    preview = {"operation": "get_order", "payload": {"order_id": "{order_id}"}}
    orders = shop(
        read={"save_as": "order", "sensitive": ["phone"], "result": {"max_tokens": 200}},
        write={"risk": "high", "preview": preview},
        agent={"on_behalf_of": ["*"]},
    )
    orders.get(order_id=secret, on_behalf_of=person, session_id="chat")
    held = orders.refund(order_id=secret, on_behalf_of=person, key="once")
    assert held["status"] == "pending_approval", held
    gateway.auditor.get("audit/evidence", on_behalf_of=person).raise_for_status()
    assert erase(gateway, dry_run=True, on_behalf_of=person)["still_open"] >= 1
    gateway.approver.approve(held, comment=secret).raise_for_status()
    assert orders.agent.outcome(held)["status"] == "succeeded"
    upstream.on("GET", {})
    other = orders.get(on_behalf_of=f"{person}-2")
    tables = {"reach_ledger_body", "reach_call", "reach_job", "reach_session_value", "reach_result_page"}
    assert copies_of(secret) == tables

    counted = erase(gateway, dry_run=True, on_behalf_of=person)
    assert erase(gateway, f"Request 7 from {person}", on_behalf_of=person) == counted
    assert (counted["calls"], counted["still_open"], counted["others"]) == (4, 0, 1)
    assert copies_of(secret) == set()
    assert gateway.ledger(other)[0]["body"]["on_behalf_of"] == f"{person}-2"
    assert erase(gateway, call_id=call_id(other))["bodies"] == 1
    assert copies_of(person) == set()

    found = gateway.auditor.get("calls", connection=orders.name, approver=gateway.approver.name).json()
    assert [call["call_id"] for call in found["results"]] == [call_id(held)]
    assert gateway.auditor.get("audit/evidence", call_id=call_id(held)).text.count('"body":null') >= 4
    again = orders.refund(order_id=secret, on_behalf_of=person, key="once")
    assert (again["status"], again["meta"]["erased"], upstream.count("POST")) == ("succeeded", True, 1)


def test_erasing_by_text_reaches_results_sensitive_fields_and_events(gateway, shop, upstream):
    orders, address = shop(read={"sensitive": ["email"]}), f"{unique('ann')}@example.com"
    replies = [{"email": address}, {"note": f"写信给{address.upper()}。"}, {"note": f"jo{address}"}]
    calls = []
    for reply in replies:
        upstream.on("GET", reply)
        calls.append(orders.get())
    content, soon = keyring.encrypt({"to": address}), timezone.now() + timedelta(hours=1)
    Event.objects.create(stream=address[:9], number=1, digest="d", type="t", expires_at=soon, sealed=content)

    assert erase(gateway, containing=address) == {"calls": 2, "bodies": 2, "others": 1, "still_open": 0}
    assert [gateway.ledger(call)[0]["body"] is None for call in calls] == [True, True, False]
    assert Event.objects.get(stream=address[:9]).sealed is None


def test_erasing_a_call_erases_its_replays(gateway, shop):
    order = unique("order")
    read = shop().get(order)
    gateway.admin.post(f"calls/{call_id(read)}/replay").raise_for_status()
    assert erase(gateway, call_id=call_id(read))["calls"] == 2
    assert not Body.objects.filter(text__contains=order).exists()


def test_erasing_one_step_erases_its_whole_flow_and_their_replays(gateway, shop, upstream):
    made, order, address = shop(), unique("order"), unique("street")
    upstream.on("GET /orders/" + order, {"address": address})
    steps = {
        "order": {"call": made.read, "payload": {"order_id": order}},
        "parcel": {"call": made.read, "payload": {"order_id": "{steps.order.address}"}},
    }
    operation = {"effect": "read", "binding": {"steps": steps}}
    desk = gateway.connector({"kind": "flow", "operations": {"go": operation}})
    flow = gateway.agent({"allow": f"{desk}.*"}, {"allow": made.read}).call(f"{desk}.go")
    gateway.admin.post(f"traces/{flow['meta']['trace_id']}/replay").raise_for_status()
    erase(gateway, call_id=flow["meta"]["steps"][0]["call_id"])
    assert copies_of(address) == set()


def test_a_subject_is_found_though_the_ledger_redacts_it(gateway, shop, upstream):
    orders = shop(read={"sensitive": ["order_id", "email"], "save_as": "order"})
    order, person = unique("order"), f"{unique('customer')}@example.com"
    upstream.on("GET", {"email": person, "id": "42"})
    orders.get(order, session_id="chat")
    orders.refund(order_id={"$session": "order.id"}, session_id="chat")
    assert erase(gateway, dry_run=True, resource=f"order:{order}")["calls"] == 1

    erase(gateway, containing=person)
    assert copies_of(person) == set()


def test_a_person_is_found_whose_name_is_also_a_sensitive_value(gateway, shop, upstream):
    orders = shop(read={"sensitive": ["email"], "save_as": "order"}, agent={"on_behalf_of": ["*"]})
    person = f"{unique('customer')}@example.com"
    upstream.on("GET", {"email": person, "id": "42"})
    orders.get(on_behalf_of=person, session_id="chat")
    refund = orders.refund(order_id={"$session": "order.id"}, session_id="chat")
    assert gateway.ledger(refund)[0]["body"]["on_behalf_of"] == "[redacted]"
    assert erase(gateway, on_behalf_of=person)["calls"] == 2
    assert copies_of(person) == set()


def test_erasing_by_text_reaches_keys_and_json_carried_as_text(gateway, shop, upstream):
    orders, name = shop(), unique("张三")
    others = erase(gateway, dry_run=True, containing="payload")["calls"]
    for reply in ({"by_name": {name: 1}}, {"text": json.dumps({"name": name})}):
        upstream.on("GET", reply)
        orders.get()
    assert erase(gateway, dry_run=True, containing=name)["calls"] == 2
    assert erase(gateway, dry_run=True, containing="payload")["calls"] == others, (
        "our own keys are not searched"
    )


def test_a_held_call_is_left_whole_and_only_an_admin_of_everything_erases(gateway, shop):
    orders, order = shop(write={"risk": "high"}), unique("order")
    held = orders.refund(order_id=order)

    assert erase(gateway, resource=f"order:{order}") == {
        "calls": 0,
        "bodies": 0,
        "others": 0,
        "still_open": 1,
    }
    assert gateway.approver.review(held)["payload"]["order_id"] == order
    for person in (gateway.auditor, gateway.person("admin", connector=orders.name)):
        assert person.post("audit/erase", subject={"call_id": call_id(held)}).status_code == 403
    for subject in ({}, {"resource": " "}, {"resource": "a", "session_id": "b"}):
        assert gateway.admin.post("audit/erase", subject=subject).status_code == 422


def test_proofs_hold_after_an_erasure_which_excuses_no_other_body(ledger):
    before, call = Log.objects.get().checkpoint, Call.objects.order_by("id")[20]
    assert ledger.run("audit", "erase", "--session", call.session_id, input="n\n", check=False).returncode
    assert verify(ADMIN).erased == 0
    done = erasure.erase(ADMIN, Subject(session_id=call.session_id))

    result = verify(ADMIN, before)
    assert (result.problem, result.erased) == (None, done.bodies)
    assert done.calls == Call.objects.filter(session_id=call.session_id).count()
    as_superuser("DELETE FROM reach_ledger_body WHERE entry_id = 200")
    assert verify(ADMIN).entry_id == 200


def test_bodies_expire_only_when_told_to(ledger):
    record(ADMIN, "settings.changed", {"kept": True})
    tasks.expire_if_due(AuditPolicy())
    assert Body.objects.count() == LedgerEntry.objects.count()

    tasks.expire_if_due(AuditPolicy(keep_bodies=40 * DAY))
    erasure.expire(40 * DAY)
    cutoff = timezone.now() - timedelta(days=40)
    old = LedgerEntry.objects.filter(at__lt=cutoff)
    assert set(LedgerEntry.objects.filter(body=None)) == set(old)
    assert all(
        term.startswith("approver=") for call in Call.objects.filter(at__lt=cutoff) for term in call.terms
    )
    assert LedgerEntry.objects.filter(event="bodies.expired").count() == 1
    result = verify(ADMIN)
    assert (result.problem, result.erased) == (None, old.count())
    with pytest.raises(Invalid, match="in seconds"):
        validate(AuditPolicy, {"keep_bodies": 90})


def test_archived_months_verify_offline_and_the_rest_still_verifies(ledger, tmp_path):
    log, (first, second, *_) = Log.objects.get(), archiving.months()
    erasure.erase(ADMIN, Subject(call_id=first.ledger().first().call_id))
    facts, archived = set(first.ledger().values_list("facts", flat=True)), second.ledger().count()

    ledger.run("audit", "archive", second.name, tmp_path / "second.jsonl")
    assert erasure.archive(ADMIN, first.name, tmp_path / "first.jsonl.gz") == len(facts)

    assert {
        entry.facts for entry in Reader(tmp_path / "first.jsonl.gz", log.public_keys()).entries()
    } == facts
    assert not Call.objects.filter(at__lt=second.end - timedelta(hours=1)).exists()
    assert Body.objects.count() == LedgerEntry.objects.count()
    result = verify(ADMIN, log.checkpoint)
    assert (result.problem, result.archived) == (None, len(facts) + archived)
    assert rollups.totals(ADMIN, first.start).count == CALLS
    assert feed.read(ADMIN).items[0].position == result.archived
    assert "proof" in json.loads(list(evidence.of_call(ADMIN, Call.objects.first().id))[1])
    as_superuser(f"DELETE FROM reach_ledger WHERE id = {result.archived + 1}")
    assert verify(ADMIN).entry_id == result.archived + 1


def test_archiving_loses_nothing_when_it_cannot_go_ahead(ledger, tmp_path):
    month, file = archiving.months()[0], tmp_path / "month.jsonl"
    entries = month.ledger().count()
    with pytest.raises(NotFound, match="Months that can"):
        erasure.archive(ADMIN, f"{timezone.now():%Y-%m}", file)
    file.write_text("mine")
    with pytest.raises(Conflict, match="already exists"):
        erasure.archive(ADMIN, month.name, file)
    file.unlink()
    as_superuser("UPDATE reach_ledger SET actor = actor || 'x' WHERE id = 1")
    with pytest.raises(Conflict, match="does not verify"):
        erasure.archive(ADMIN, month.name, file)
    as_superuser("UPDATE reach_ledger SET actor = rtrim(actor, 'x') WHERE id = 1")

    with psycopg.connect(ledger.database_url) as reader:
        reader.execute("SELECT count(*) FROM reach_ledger")
        with pytest.raises(Unavailable, match="Run it again"):
            erasure.archive(ADMIN, month.name, file)
    assert verify(ADMIN).ok
    assert erasure.archive(ADMIN, month.name, file) == entries == verify(ADMIN).archived
    assert all(entry.body for entry in Reader(file, Log.objects.get().public_keys()).entries())
