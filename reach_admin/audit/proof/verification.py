"""Verifying the whole ledger, and keeping the result."""

import time
from collections.abc import Callable
from contextlib import suppress

from django.utils import timezone

from reach_admin.audit.models import LedgerEntry
from reach_admin.audit.proof import bulk, sealing
from reach_admin.audit.proof.models import Log, Unsealed, Verification
from reach_admin.audit.proof.notes import Checkpoint
from reach_admin.audit.proof.removals import Removals
from reach_admin.audit.proof.scanning import CHUNK, Scan, Tampered
from reach_admin.audit.proof.tree import Tree
from reach_admin.audit.proof.vouching import Voucher
from reach_admin.errors import Invalid
from reach_admin.people.actor import READERS, Actor

Progress = Callable[[int, int], None]
"""Told how many entries are done, and of how many."""

# In one statement, and so of one moment.
_COUNTS = """
    SELECT size, (SELECT count(*) FROM reach_leaf),
        (SELECT count(*) FROM reach_ledger) - (SELECT count(*) FROM reach_unsealed),
        (SELECT min(entry_id) FROM reach_leaf WHERE position < 0 OR position >= size)
    FROM reach_log"""
_OUTSIDERS = """
    SELECT min(id) FROM reach_ledger WHERE NOT EXISTS (SELECT FROM reach_leaf WHERE entry_id = id)
    AND NOT EXISTS (SELECT FROM reach_unsealed WHERE entry_id = id)"""


def verify(actor: Actor, earlier: str | None = None, progress: Progress | None = None) -> Verification:
    """Stops at the first problem. `earlier` is a signed checkpoint that the ledger must extend."""
    actor.require(*READERS)
    began, scan = time.monotonic(), Scan()
    result = Verification()
    try:
        _verify(scan, earlier, progress)
    except (Tampered, sealing.BrokenHead) as found:
        result.problem, result.entry_id = str(found), getattr(found, "entry_id", None)
    result.entries, result.erased, result.archived = scan.edge.size, scan.erased, scan.archived
    result.finished_at, result.seconds = timezone.now(), time.monotonic() - began
    result.save()
    return result


def read_checkpoint(log: Log, note: str) -> Checkpoint:
    """From a file as an editor, a mail program or a shell may have left it."""
    tidied = note.removeprefix("\ufeff").replace("\r\n", "\n").strip() + "\n"
    try:
        return Checkpoint.verified(tidied, log.public_keys())
    except Invalid as error:
        raise Invalid(f"The checkpoint given cannot be used: {error}.") from None


def _verify(scan: Scan, earlier: str | None, progress: Progress | None) -> None:
    # A broken head is reported last, since the scan may be able to name an entry.
    with suppress(sealing.BrokenHead):
        sealing.seal()
    logs = list(Log.objects.all()[:2])
    if len(logs) != 1:
        raise Tampered("The head of the tree was removed, or another was put beside it.")
    [log] = logs
    given = None if earlier is None else read_checkpoint(log, earlier)
    _check_refused()
    for start in range(0, log.size, CHUNK):
        scan.advance(min(log.size, start + CHUNK))
        if progress:
            progress(scan.edge.size, log.size)
    if sealing.trusted_edge(log).root() != scan.edge.root():
        raise Tampered("The entries do not make the tree that was last signed.")
    _check_nothing_else()
    if given and (departure := Tree(log.head()).departure_from(given)):
        raise Tampered(departure)


def _check_refused() -> None:
    refused = Unsealed.objects.filter(refused_by__isnull=False).order_by("entry_id").first()
    if refused is None:
        return
    voucher, entry = Voucher(), LedgerEntry.objects.filter(id=refused.entry_id).values_list("facts", "mac")
    if not entry:
        raise Tampered("was removed before it could be sealed", refused.entry_id)
    stored, mac = entry[0][0].encode(), bytes(entry[0][1])
    problem = "was changed, or queued twice" if voucher.authentic(stored, mac) else voucher.objection(stored)
    raise Tampered(f"could not be sealed: it {problem}", refused.entry_id)


def _check_nothing_else() -> None:
    """Every leaf has its entry by now, so any other row shows in the counts."""
    [(size, leaves, sealed, stray)] = bulk.fetch(_COUNTS)
    if leaves != size:
        problem = "has a leaf that no checkpoint covers" if stray is not None else "A new leaf was removed."
        raise Tampered(problem, stray)
    if sealed != size - len(Removals().archived):
        [(outsider,)] = bulk.fetch(_OUTSIDERS)
        if outsider is not None:
            raise Tampered("was inserted by hand: it is neither sealed nor waiting to be", outsider)
