"""Rotating the secret key, and encrypting everything that is stored with the new one."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from allauth.mfa.models import Authenticator
from cryptography.exceptions import InvalidTag
from django.apps import apps
from django.db import connection, models, transaction

from reach_admin import keyring
from reach_admin.audit.proof import bulk, sealing
from reach_admin.audit.proof.models import Log
from reach_admin.audit.recording import record
from reach_admin.errors import Conflict, Invalid
from reach_admin.people.actor import Actor

PAGES, ROWS, PASSES = 1000, 100, 5


@dataclass(frozen=True)
class Rotation:
    key_id: str
    values: int
    """How many were encrypted again."""
    public_key: str


def rotate(actor: Actor, *, new_key: bool = True) -> Rotation:
    """Safe while the gateway runs. Earlier secrets stay, because they vouch for the entries of their time."""
    actor.require("admin")
    if keyring.is_from_environment():
        if len(keyring.keys()) < 2:
            raise Invalid(
                "The key comes from REACH_SECRET_KEY. Put a new secret before the present one there, with a "
                "space between, restart every process, and run this again."
            )
    elif new_key:
        keyring.add_key()
        time.sleep(keyring.NOTICED_WITHIN)
    key = keyring.current()
    values = sum(_encrypt_again(table, column, bytes.fromhex(key.id)) for table, column in _columns())
    values += _encrypt_second_factors(key.id)
    public_key = str(Log.objects.get().public_keys()[0])
    record(actor, "secret_key.rotated", subject=key.id, count=values, public_key=public_key)
    sealing.seal()
    return Rotation(key.id, values, public_key)


def _columns() -> Iterator[tuple[str, str]]:
    """By convention, what `keyring.encrypt` returns is stored in a field named `sealed...` or `exact`."""
    for model in apps.get_models():
        for field in model._meta.local_concrete_fields:
            if isinstance(field, models.BinaryField) and field.name.startswith(("sealed", "exact")):
                yield connection.ops.quote_name(model._meta.db_table), field.attname


@transaction.atomic
def _encrypt_second_factors(key_id: str) -> int:
    """These are in allauth's own table, as hex within JSON."""
    done = 0
    for factor in Authenticator.objects.select_for_update().filter(data__has_any_keys=["secret", "seed"]):
        for name in factor.data.keys() & {"secret", "seed"}:
            if not factor.data[name].startswith(key_id):
                factor.data[name] = keyring.encrypt(keyring.decrypt(bytes.fromhex(factor.data[name]))).hex()
                factor.save(update_fields=["data"])
                done += 1
    return done


def _encrypt_again(table: str, column: str, key_id: bytes) -> int:
    stale, done = f"substring({column} FOR 4) <> %s", 0
    # A row that is locked, or that moves behind us, is left for another pass.
    for _ in range(PASSES):
        if not bulk.fetch(f"SELECT true FROM {table} WHERE {stale} LIMIT 1", key_id):
            return done
        size = "SELECT pg_relation_size(%s::regclass) / current_setting('block_size')::int"
        for page in range(0, bulk.fetch(size, table)[0][0], PAGES):
            while count := _encrypt_some(table, column, key_id, page):
                done += count
        time.sleep(0.05)
    raise Conflict(
        f"{table} still has values under an earlier key. Give every process the new key, "
        "then run this again with --resume."
    )


@transaction.atomic
def _encrypt_some(table: str, column: str, key_id: bytes, page: int) -> int:
    query = f"""
        SELECT ctid::text, {column} FROM {table} WHERE ctid >= %s::tid AND ctid < %s::tid
        AND substring({column} FOR 4) <> %s LIMIT {ROWS} FOR NO KEY UPDATE SKIP LOCKED"""
    rows = bulk.fetch(query, f"({page},0)", f"({page + PAGES},0)", key_id)
    try:
        fresh = [(keyring.encrypt(keyring.decrypt(sealed)), place) for place, sealed in rows]
    except InvalidTag, ValueError:
        raise Conflict(f"A value in {table}.{column} is damaged and cannot be decrypted.") from None
    if any(not sealed.startswith(key_id) for sealed, _ in fresh):
        raise Conflict("The key was rotated again meanwhile. That rotation will finish the work.")
    with bulk.cursor() as cursor:
        cursor.executemany(f"UPDATE {table} SET {column} = %s WHERE ctid = %s::tid", fresh)
    return len(rows)
