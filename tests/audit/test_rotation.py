import time

import pytest
from allauth.mfa.models import Authenticator

from reach_admin import keyring
from reach_admin.audit.proof.verification import verify
from reach_admin.errors import Invalid
from reach_admin.gateway.rekeying import rotate
from reach_admin.people.actor import Actor
from reach_admin.people.models import User
from tests.support.gateway import at_once, call_id
from tests.support.orders import Shop
from tests.support.servers import eventually

SEALED_COLUMNS = r"""
    SELECT table_name, column_name FROM information_schema.columns
    WHERE table_schema = 'public' AND data_type = 'bytea'
    AND column_name NOT IN ('mac', 'hash', 'tie', 'edge')"""


def keys_in_use(gateway):
    parts = (f"SELECT encode(substring({c} FOR 4), 'hex') FROM {t}" for t, c in gateway.sql(SEALED_COLUMNS))
    return {key for (key,) in gateway.sql(" UNION ".join(parts)) if key}


def test_the_key_is_rotated_under_a_running_gateway(own_gateway, upstream, tmp_path):
    gateway, checkpoint, proof = own_gateway.start(), tmp_path / "checkpoint", tmp_path / "evidence"
    auth = {"auth": {"type": "bearer", "token": "the-upstream-token"}}
    upstream.on("GET", {"phone": "555-0100"})
    orders = Shop(
        gateway,
        upstream,
        settings=auth,
        read={"save_as": "order", "sensitive": ["phone"]},
        write={"risk": "high"},
        agent={"on_behalf_of": ["*"]},
    )
    read, held = orders.get(session_id="chat", on_behalf_of="customer"), orders.refund(key="once")
    assert (read["status"], held["status"]) == ("succeeded", "pending_approval"), (read, held)
    before, [old_key] = gateway.admin.get("audit/checkpoint").json(), keys_in_use(gateway)
    checkpoint.write_text(before["checkpoint"])
    printed = []

    def work(index):
        if index == 0:
            try:
                printed.append(gateway.run("audit", "rotate-key").stdout.strip())
            finally:
                printed.append(None)
        while not printed:
            assert orders.get(session_id=None)["status"] == "succeeded"
            time.sleep(0.02)

    at_once(2, work)

    [new_key] = keys_in_use(gateway)
    assert new_key != old_key
    assert (gateway.home / "secret_key").stat().st_mode & 0o777 == 0o600
    assert gateway.admin.get("audit/checkpoint").json()["public_keys"] == [printed[0], *before["public_keys"]]
    assert orders.agent.state(read)["data"] == {"phone": "555-0100"}
    assert orders.agent.get("/api/sessions/chat").text.count("555-0100") == 1
    assert call_id(orders.refund(key="once")) == call_id(held)
    gateway.approver.approve(held).raise_for_status()
    assert orders.agent.outcome(held)["status"] == "succeeded"
    assert upstream.requests("POST")[0].headers["Authorization"] == "Bearer the-upstream-token"

    assert gateway.admin.post("audit/verification").status_code == 202
    assert eventually(lambda: gateway.admin.get("audit/verification").json()["latest"])["ok"]
    gateway.run("audit", "verify", "--checkpoint", checkpoint)
    proof.write_bytes(gateway.admin.get("audit/evidence", call_id=call_id(held)).content)
    gateway.run("audit", "verify-evidence", proof, "--key", before["public_keys"][0])


def test_a_key_from_the_environment_is_rotated_by_putting_a_new_one_first(ledger, monkeypatch):
    old, new, admin = (ledger.home / "secret_key").read_text().strip(), "n" * 40, Actor.command_line()
    data = {"secret": keyring.encrypt("seed").hex()}
    factor = Authenticator.objects.create(user=User.objects.create(username="admin"), type="totp", data=data)

    def use(secrets):
        monkeypatch.setenv("REACH_SECRET_KEY", secrets)
        keyring.keys(fresh=True)

    try:
        use(old)
        with pytest.raises(Invalid, match="Put a new secret before"):
            rotate(admin)
        use(f"{new} {old}")
        assert rotate(admin).values == 2
        assert verify(admin).ok
        use(new)
        assert "which is missing" in verify(admin).problem
        factor.refresh_from_db()
        assert keyring.decrypt(bytes.fromhex(factor.data["secret"])) == "seed"
    finally:
        use(old)
