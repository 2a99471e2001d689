"""Verifying the whole ledger, and keeping the result."""

import time
from collections.abc import Callable
from contextlib import suppress

from django.utils import timezone

from reach_admin.audit.proof import bulk, sealing
from reach_admin.audit.proof.findings import Enough, Findings
from reach_admin.audit.proof.models import Log, Unsealed, Verification
from reach_admin.audit.proof.notes import Checkpoint
from reach_admin.audit.proof.removals import Removals
from reach_admin.audit.proof.scanning import CHUNK, Scan, as_found
from reach_admin.audit.proof.tree import Tree
from reach_admin.audit.proof.vouching import Voucher
from reach_admin.errors import Conflict, Invalid
from reach_admin.people.actor import READERS, Actor

Progress = Callable[[int, int], None]
"""Told how many entries are done, and of how many."""

# In one statement, and so of one moment.
_COUNTS = """
    SELECT size, (SELECT count(*) FROM reach_leaf),
        (SELECT count(*) FROM reach_ledger) - (SELECT count(*) FROM reach_unsealed),
        ARRAY(SELECT entry_id FROM reach_leaf WHERE position < 0 OR position >= size ORDER BY 1)
    FROM reach_log"""
_OUTSIDERS = """
    SELECT id FROM reach_ledger WHERE NOT EXISTS (SELECT FROM reach_leaf WHERE entry_id = id)
    AND NOT EXISTS (SELECT FROM reach_unsealed WHERE entry_id = id) AND id > %s ORDER BY id LIMIT 1000"""


def verify(actor: Actor, earlier: str | None = None, progress: Progress | None = None) -> Verification:
    """`earlier` is a signed checkpoint that the ledger must extend."""
    actor.require(*READERS)
    began, findings = time.monotonic(), Findings()
    scan = Scan(findings)
    try:
        with suppress(Enough):
            _verify(scan, findings, earlier, progress)
    except Conflict as broken:
        findings.add_lasting(str(broken))
    result = Verification(findings=findings.new, acknowledged=findings.acknowledged)
    if findings.new:
        result.problem, result.entry_id = findings.new[0]["problem"], findings.new[0]["entry_id"]
    result.entries, result.erased, result.archived = scan.edge.size, scan.erased, scan.archived
    result.finished_at, result.seconds = timezone.now(), time.monotonic() - began
    result.save()
    return result


def read_checkpoint(log: Log, note: str) -> Checkpoint:
    """From a file as an editor, a mail program or a shell may have left it."""
    tidied = "".join(f"{line.rstrip()}\n" for line in note.removeprefix("\ufeff").strip().splitlines())
    try:
        return Checkpoint.verified(tidied, log.public_keys())
    except Invalid as error:
        raise Invalid(f"The checkpoint given cannot be used: {error}.") from None


def _verify(scan: Scan, findings: Findings, earlier: str | None, progress: Progress | None) -> None:
    """Raises Conflict for what is wrong with the ledger as a whole, and so cannot be passed over."""
    # A broken head is reported last, since the scan may be able to name an entry.
    with suppress(sealing.BrokenHead):
        sealing.seal()
    logs = list(Log.objects.all()[:2])
    if len(logs) != 1:
        raise Conflict("The head of the tree was removed, or another was put beside it.")
    [log] = logs
    given = None if earlier is None else read_checkpoint(log, earlier)
    _check_refused(findings)
    for start in range(0, log.size, CHUNK):
        scan.advance(min(log.size, start + CHUNK))
        if progress:
            progress(scan.edge.size, log.size)
    if not scan.makes(sealing.trusted_edge(log)):
        raise Conflict("The entries do not make the tree that was last signed.")
    _check_nothing_else(scan, findings)
    if given and (departure := Tree(log.head()).departure_from(given)):
        raise Conflict(departure)


def _check_refused(findings: Findings) -> None:
    voucher, refused = Voucher(), Unsealed.objects.filter(refused_by__isnull=False).order_by("entry_id")
    for entry_id in refused.values_list("entry_id", flat=True):
        if rows := as_found(entry_id):
            _, stored, mac, *_ = rows[0]
            cause = (
                "was changed, or queued twice"
                if voucher.authentic(stored, mac)
                else voucher.objection(stored)
            )
            findings.add(f"could not be sealed: it {cause}", rows, entry_id)
        else:
            findings.add("was removed before it could be sealed", None, entry_id)


def _check_nothing_else(scan: Scan, findings: Findings) -> None:
    """While every leaf has its entry, any other row shows in the counts."""
    [(size, leaves, sealed, strays)] = bulk.fetch(_COUNTS)
    for stray in strays:
        findings.add("has a leaf that no checkpoint covers", as_found(stray), stray)
    if leaves - len(strays) != size - scan.lost_leaves:
        raise Conflict("A new leaf was removed.")
    if findings.new or findings.acknowledged or sealed != size - len(Removals().archived):
        last = -(2**63)
        while outsiders := bulk.fetch(_OUTSIDERS, last):
            for (last,) in outsiders:
                findings.add(
                    "was inserted by hand: it is neither sealed nor waiting to be", as_found(last), last
                )
