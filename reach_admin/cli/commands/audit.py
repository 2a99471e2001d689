import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reach_admin.cli.installation import opened

if TYPE_CHECKING:
    from reach_admin.audit.filters import Filters

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FILTER = click.option(
    "--filter",
    "filters",
    multiple=True,
    metavar="NAME=VALUE",
    help="A search filter, such as resource=order:42.",
)


@click.group()
def audit() -> None:
    """Prove, export and erase what the ledger holds."""


@audit.command()
def checkpoint() -> None:
    """Seal the ledger and print a signed checkpoint. Keep it outside the database."""
    with opened():
        from reach_admin.audit.proof import sealing

        click.echo(sealing.checkpoint().encode(), nl=False)


@audit.command()
@click.option("--checkpoint", type=_FILE, help="An earlier checkpoint, which the ledger must extend.")
def verify(checkpoint: Path | None) -> None:
    """Check every entry, and name the first bad one."""
    with opened() as actor, _progress("Verifying") as progress:
        from reach_admin.audit.proof import verification, witnessing

        result = verification.verify(actor, witnessing.read(checkpoint) if checkpoint else None, progress)
    if result.problem:
        more = f" There are {len(result.findings):,} findings in all." if result.findings[1:] else ""
        raise click.ClickException(f"Verification failed. {result.problem}{more} (Run {result.id}.)")
    gone = f" ({result.erased:,} with erased bodies, {result.archived:,} archived)"
    extends = " It extends the checkpoint given." if checkpoint else ""
    counted = f"{result.entries:,} entries{gone if result.erased or result.archived else ''}"
    state = (
        f"has no damage but what was acknowledged ({result.acknowledged:,})"
        if result.acknowledged
        else "is intact"
    )
    click.echo(f"The ledger {state}: {counted} verified in {result.seconds:.1f} s.{extends}")


@audit.command()
@click.argument("run", type=int)
@click.option("--comment", required=True, help="What was found out. It is recorded.")
def acknowledge(run: int, comment: str) -> None:
    """Accept the findings of a failed run of `verify`, so that only new damage raises the alarm."""
    with opened() as actor:
        from reach_admin.audit.proof import findings

        failure = findings.acknowledge(actor, run, comment)
    for problem in [one["problem"] for one in failure.findings] or [failure.problem]:
        click.echo(f"Acknowledged: {problem}")


@audit.command("public-key")
@click.option("--all", "every", is_flag=True, help="Also those from before each rotation.")
def public_key(every: bool) -> None:
    """Print the key with which outsiders check checkpoints and evidence."""
    with opened():
        from reach_admin.audit.proof.models import Log

        for key in Log.objects.get().public_keys()[: None if every else 1]:
            click.echo(key)


@audit.command()
@click.option("--format", type=click.Choice(["jsonl", "csv"]), default="jsonl", show_default=True)
@_FILTER
def export(format: str, filters: tuple[str, ...]) -> None:
    """Print every ledger entry, or those of the calls that match."""
    with opened() as actor:
        from reach_admin.audit.export import lines

        sys.stdout.buffer.writelines(lines(actor, format, _parsed(filters) if filters else None))


@audit.command()
@click.option("--call", type=click.UUID, help="One call, with those made for it.")
@click.option("--trace", type=click.UUID, help="Every call of one trace.")
@_FILTER
def evidence(call: str | None, trace: str | None, filters: tuple[str, ...]) -> None:
    """Print entries with their proofs, for `audit verify-evidence`."""
    if [bool(call), bool(trace), bool(filters)].count(True) != 1:
        raise click.UsageError("Give one of --call, --trace and --filter.")
    with opened() as actor:
        from reach_admin.audit.proof.evidence import of_call, of_search, of_trace

        if call:
            lines = of_call(actor, call)
        else:
            lines = of_trace(actor, trace) if trace else of_search(actor, _parsed(filters))
        sys.stdout.buffer.writelines(lines)


@audit.command("verify-evidence")
@click.argument("file", type=_FILE)
@click.option("--key", required=True, help="What `audit public-key` printed, or a file that holds it.")
@click.option("--show", is_flag=True, help="Print the entries as JSON Lines, once all are verified.")
def verify_evidence(file: Path, key: str, show: bool) -> None:
    """Check evidence or an archive offline: no database, no data folder."""
    from connectors import jsontext
    from reach_admin.audit.proof.bundles import Reader
    from reach_admin.audit.proof.notes import PublicKey

    text = Path(key).read_text("utf-8-sig", "replace") if os.path.isfile(key) else key
    keys = [PublicKey.parse(one) for one in text.split() or [""]]
    reader, entries, erased = Reader(file, keys), 0, 0
    for entry in reader.entries():
        entries, erased = entries + 1, erased + (entry.body is None)
    if show:
        sys.stdout.buffer.writelines(
            jsontext.dumps(one.shown()) + b"\n" for one in Reader(file, keys).entries()
        )
    tree = f"the tree of {reader.head.size:,} that {reader.head.origin} signed"
    click.echo(
        f"The evidence is intact: {entries:,} entries ({erased:,} with erased bodies) are in {tree}.",
        err=show,
    )


@audit.command()
@click.option("--on-behalf-of", help="The calls made for this person.")
@click.option("--resource", help="The calls that touched this resource, such as order:42.")
@click.option("--session", "session_id", help="The calls of this session.")
@click.option("--call", "call_id", help="One call.")
@click.option("--containing", help="Whatever holds this text in an argument or a result. Reads every body.")
@click.option("--reason", default="", help="Kept with the record, such as a request's number.")
@click.option("--dry-run", is_flag=True, help="Only count.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def erase(reason: str, dry_run: bool, yes: bool, **named: str | None) -> None:
    """Erase a subject's arguments and results, in every copy. Facts and proofs stay."""
    if sum(value is not None for value in named.values()) != 1:
        raise click.UsageError("Give one of --on-behalf-of, --resource, --session, --call and --containing.")
    with opened() as actor:
        from reach_admin.audit.proof.subjects import Subject
        from reach_admin.gateway import erasure
        from reach_admin.registry.validation import validate

        subject = validate(Subject, named)
        if not dry_run and not yes:
            found = erasure.erase(actor, subject, dry_run=True)
            click.confirm(f"Erase {found} for good?", abort=True, err=True)
        found = erasure.erase(actor, subject, reason, dry_run=dry_run)
    click.echo(f"{'Would erase' if dry_run else 'Erased'} {found}.")
    if found.still_open:
        left = f"{found.still_open:,} calls have yet to end and are left. Decide them, then erase again."
        if not dry_run:
            raise click.ClickException(left)
        click.echo(left, err=True)


@audit.command()
@click.argument("month", required=False)
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
def archive(month: str | None, file: Path | None) -> None:
    """Move a past MONTH (2026-01) into FILE (.jsonl or .jsonl.gz). Without them, list the months."""
    if month and not file:
        raise click.UsageError("Give the file to write, such as ledger-2026-01.jsonl.gz.")
    with opened() as actor:
        from reach_admin.audit.proof.archiving import months
        from reach_admin.cli.schema.roles import as_owner
        from reach_admin.gateway import erasure

        if month and file:
            with as_owner("Archiving"), _progress("Verifying") as progress:
                count = erasure.archive(actor, month, file, progress)
            click.echo(f"Archived {count:,} entries of {month} to {file}.")
            return
        for one in (found := months()):
            click.echo(
                f"{one.name}: about {one.entries:,} entries, {one.bytes / 2**20:,.0f} MiB without bodies"
            )
        if not found:
            click.echo("No month is over yet.", err=True)


@audit.command("rotate-key")
@click.option("--resume", is_flag=True, help="Make no new key: finish a rotation that was interrupted.")
def rotate_key(resume: bool) -> None:
    """Replace the secret key and encrypt all that is stored again. Prints the new public key."""
    with opened() as actor:
        from reach_admin.gateway.rekeying import rotate

        done = rotate(actor, new_key=not resume)
    click.echo(
        f"The key {done.key_id} is current, and {done.values:,} values were encrypted again. "
        "Back it up, and keep the earlier keys: they verify the entries of their time.",
        err=True,
    )
    click.echo(done.public_key)


def _parsed(filters: tuple[str, ...]) -> Filters:
    from reach_admin.audit.filters import Filters

    given = {name: value for name, _, value in (one.partition("=") for one in filters)}
    for name, value in given.items():
        if name not in Filters.model_fields or not value.strip():
            raise click.UsageError(
                f"A filter is NAME=VALUE, and the names are {', '.join(Filters.model_fields)}."
            )
    return Filters.parse(given)


@contextmanager
def _progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A line that is rewritten on a terminal; elsewhere a new line now and then."""
    terminal, shown = sys.stderr.isatty(), time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal shown
        if time.monotonic() - shown > (0.2 if terminal else 10):
            line, shown = f"{label}: {done:,} of {total:,} entries ({done / total:.0%})", time.monotonic()
            click.echo(f"\r{line}" if terminal else line, nl=not terminal, err=True)

    try:
        yield show
    finally:
        if terminal:
            click.echo("\r\033[K", nl=False, err=True)


COMMANDS = [audit]
