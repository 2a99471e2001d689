"""Recording from an action, inside the transaction that makes its change."""

import secrets

import orjson
from django.db import connection, transaction

from connectors.jsontext import Json, JsonObject
from reach_admin.audit.entries import RECORD, Entry, encode
from reach_admin.audit.models import ActionWriter
from reach_admin.people.actor import Actor


def record(actor: Actor, event: str, body: JsonObject | None = None, **facts: Json) -> None:
    """`team`, `connector` and `agent` among the facts decide who may read the entry."""
    record_entry(Entry(event, actor.name, {"actor_kind": actor.kind, **facts}, body or {}))


@transaction.atomic(savepoint=False)
def record_entry(entry: Entry) -> None:
    # The running number is a row, so a rollback leaves no gap; skipping locked rows means no waiting.
    writer = ActionWriter.objects.select_for_update(skip_locked=True).first()
    writer = writer or ActionWriter(name=secrets.token_hex(8))
    writer.last_number += 1
    writer.save()
    with connection.cursor() as cursor:
        cursor.execute(RECORD, [orjson.dumps([encode(entry, writer.name, writer.last_number)]).decode()])
