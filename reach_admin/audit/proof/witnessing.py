"""The checkpoint file that is kept outside the database."""

from pathlib import Path

from reach_admin.audit.proof.models import Log
from reach_admin.audit.proof.tree import Tree
from reach_admin.audit.proof.verification import read_checkpoint
from reach_admin.durable import write_durably
from reach_admin.errors import Conflict, Invalid

LARGEST_CHECKPOINT = 64 * 1024


def read(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(LARGEST_CHECKPOINT).decode(errors="replace")


def kept(log: Log, path: Path) -> str | None:
    """The checkpoint there, unless it is from before a restore. Raises Invalid if it is something else."""
    if path.exists() and not path.is_file():
        raise Invalid(f"{path} is not a file.")
    note = read(path) if path.exists() else ""
    try:
        return note if note and read_checkpoint(log, note).origin >= log.origin else None
    except Invalid:
        raise Invalid(f"{path} holds something other than a checkpoint of this ledger.") from None


def deliver(log: Log, path: Path) -> None:
    """Replaces only a checkpoint that the new one extends: any other is evidence, or someone's file."""
    if earlier := kept(log, path):
        if departure := Tree(log.head()).departure_from(read_checkpoint(log, earlier)):
            raise Conflict(f"{departure} {path} was left as it is.")
    elif path.exists() and (restored_over := read(path)):
        size = read_checkpoint(log, restored_over).size
        path.replace(path.with_name(f"{path.name}.before-restore-{size}"))
    write_durably(path, [log.checkpoint.encode()], replace=True, mode=0o644)
