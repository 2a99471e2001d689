"""Giving each committed entry its place in the tree, once, and signing the result."""

import logging
from collections.abc import Sequence

from django.db import transaction
from django.utils import timezone

from connectors import JsonObject
from reach_admin.audit.proof import bulk, counting, merkle, notes
from reach_admin.audit.proof.models import LOWEST_STORED_HEIGHT, Log, Node, Unsealed
from reach_admin.audit.proof.vouching import Voucher
from reach_admin.audit.recording import record
from reach_admin.errors import Conflict, Invalid
from reach_admin.people.actor import Actor

logger = logging.getLogger(__name__)

BATCH = 1000
Sealable = tuple[int, bytes, JsonObject]
"""An entry's id, and its facts as stored and as parsed."""

# In order of id, which keeps each writer's entries in the order of its running number.
_TAKE = """
    WITH taken AS (
        DELETE FROM reach_unsealed WHERE entry_id = ANY(ARRAY(
            SELECT entry_id FROM reach_unsealed WHERE refused_by IS DISTINCT FROM %s
            ORDER BY entry_id LIMIT %s))
        RETURNING entry_id, at)
    SELECT entry_id, convert_to(facts, 'UTF8'), mac FROM taken LEFT JOIN LATERAL (
        SELECT facts, mac FROM reach_ledger WHERE id = entry_id AND at = taken.at
            AND NOT EXISTS (SELECT FROM reach_leaf WHERE reach_leaf.entry_id = id) LIMIT 1) entry ON true
    ORDER BY entry_id"""
_REFUSE = """
    INSERT INTO reach_unsealed (entry_id, at, refused_by)
    SELECT refused, coalesce((SELECT min(at) FROM reach_ledger WHERE id = refused), now()), %s
    FROM unnest(%s::bigint[]) refused"""


class BrokenHead(Conflict):
    """Signing on top of it would lend the key to whoever changed it."""


def seal(*, wait: bool = True) -> int:
    """Seals all that has committed, and says how many. Without `wait`, leaves it to a sealer at work."""
    voucher, sealed = Voucher(), 0
    while True:
        with transaction.atomic():
            log = Log.objects.select_for_update(skip_locked=not wait).first()
            if log is None:
                return sealed
            rows = bulk.fetch(_TAKE, voucher.key_ids, BATCH)
            entries = _authentic(rows, voucher)
            if entries or not log.checkpoint:
                append(log, entries, voucher)
        sealed += len(entries)
        if len(rows) < BATCH:
            return sealed


def checkpoint() -> str:
    """A signed checkpoint that covers all that has committed."""
    seal()
    log = Log.objects.get()
    trusted_edge(log)
    return log.checkpoint


def start_new_origin(actor: Actor) -> str:
    """For a restored ledger. Returns its first checkpoint.

    The log that was backed up may have gone on to sign larger trees, which this one will not extend.
    """
    actor.require("admin")
    seal()
    with transaction.atomic():
        log = Log.objects.select_for_update().get()
        edge = trusted_edge(log)
        cited = {"origin": log.origin, "size": log.size, "root": edge.root().hex()}
        # Origins sort by age, so that a restore can be told from a return to an older head.
        log.origin = f"{log.name}/{timezone.now():%Y%m%dT%H%M%S.%fZ}"
        record(actor, "log.restored", {"checkpoint": log.checkpoint}, subject=log.origin, continues=cited)
        sign(log, edge)
    return checkpoint()


def backlog() -> int:
    return Unsealed.objects.count()


def append(log: Log, entries: Sequence[Sealable], voucher: Voucher) -> None:
    """For a log that the caller has locked, and entries that it knows to be authentic."""
    edge = trusted_edge(log)
    hashes = [merkle.leaf_hash(stored) for _, stored, _ in entries]
    with (
        bulk.cursor() as cursor,
        cursor.copy("COPY reach_leaf (position, entry_id, hash, tie) FROM STDIN (FORMAT BINARY)") as copy,
    ):
        copy.set_types(["int8", "int8", "bytea", "bytea"])
        for position, ((entry_id, _, facts), leaf) in enumerate(zip(entries, hashes, strict=True), log.size):
            copy.write_row((position, entry_id, leaf, voucher.tie(facts["key"], position, entry_id, leaf)))
    Node.objects.bulk_create(
        Node(height=height, number=number, hash=value)
        for height, number, value in edge.extend(hashes)
        if height >= LOWEST_STORED_HEIGHT
    )
    counting.count([facts for _, _, facts in entries])
    sign(log, edge)


def sign(log: Log, edge: merkle.Edge) -> None:
    log.size, log.edge, log.sealed_at = edge.size, edge.packed(), timezone.now()
    log.checkpoint = notes.sign(notes.Checkpoint(log.origin, edge.size, edge.root()).text(), log.signers())
    log.save()


def trusted_edge(log: Log) -> merkle.Edge:
    packed = bytes(log.edge)
    edge = merkle.Edge(log.size, packed)
    if not log.checkpoint and not log.size and not packed:
        return edge
    try:
        head = log.head()
    except Invalid as error:
        raise BrokenHead(f"The stored checkpoint cannot be trusted: {error}.") from None
    whole = len(packed) == log.size.bit_count() * merkle.HASH_BYTES
    if not whole or head != notes.Checkpoint(log.origin, log.size, edge.root()):
        raise BrokenHead("The head of the tree is not the one that was last signed.")
    return edge


def _authentic(rows: list[tuple[int, bytes | None, bytes]], voucher: Voucher) -> list[Sealable]:
    """The rest stay unsealed for verification to name, or for a sealer that has their key."""
    entries, refused = [], []
    for entry_id, stored, mac in rows:
        if stored and (facts := voucher.authentic(stored, mac)):
            entries.append((entry_id, stored, facts))
        else:
            refused.append(entry_id)
    if refused:
        logger.error(
            "%d entries were not sealed, from %d on: no key vouches for them", len(refused), refused[0]
        )
        with bulk.cursor() as cursor:
            cursor.execute(_REFUSE, [voucher.key_ids, refused])
    return entries
