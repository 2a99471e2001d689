from pathlib import Path
from typing import TYPE_CHECKING

import click

from reach_admin.cli.commands.configuration import FILE, in_words, read_file, show
from reach_admin.cli.installation import opened
from reach_admin.errors import Invalid

if TYPE_CHECKING:
    from reach_admin.people.actor import Actor
    from reach_admin.registry.actions.imports import ImportReport, Proposal

_SIGNS = {"added": "+", "dropped": "-", "changed": "~"}


@click.command()
@click.argument("name", required=False)
@click.option("--openapi", metavar="FILE_OR_URL", help="A Swagger 2.0 or OpenAPI 3 document.")
@click.option("--url", metavar="BASE", help="The API's base URL, in place of the document's first server.")
@click.option("--connection", type=FILE, help="A file that holds one connector and its `name`.")
def register(name: str | None, openapi: str | None, url: str | None, connection: Path | None) -> None:
    """Create or update a connector from an OpenAPI document, or from a file of its own."""
    if bool(openapi) == bool(connection) or (openapi and not name) or (connection and url):
        raise click.UsageError("Give NAME --openapi FILE_OR_URL [--url BASE], or --connection FILE.")
    with opened() as actor:
        if connection:
            _register_file(actor, connection, name)
        elif name and openapi:
            _register_openapi(actor, name, openapi, url)


def _register_file(actor: Actor, file: Path, name: str | None) -> None:
    from reach_admin.config import actions

    document = read_file(file)
    named = document.pop("name", None)
    if not isinstance(name := name or named, str):
        raise click.ClickException(
            f"{file}: give the connector a `name`. A whole configuration is for `apply`."
        )
    try:
        show(actions.apply(actor, {"connectors": {name: document}}))
    except Invalid as invalid:
        raise click.ClickException(f"{file}: {invalid}") from None


def _register_openapi(actor: Actor, name: str, source: str, url: str | None) -> None:
    from reach_admin.gateway import importing
    from reach_admin.registry.openapi import MAX_DOCUMENT_BYTES

    if "://" in source:
        imported = importing.fetch_openapi(actor, source)
    else:
        with Path(source).open("rb") as file:
            imported = importing.read_openapi(file.read(MAX_DOCUMENT_BYTES + 1))
    if not (url or imported.url or _exists(name)):
        raise click.ClickException(
            "The document does not give its server's address in full. Give --url BASE."
        )
    done = importing.register_openapi(actor, name, imported, {"settings": {"url": url}} if url else None)
    _say(f"{'+' if done.created else '~'} connector {name} at {done.url}")
    _report(name, done.report)
    for note in done.notes:
        _say(f"Warning: {note}", err=True)


def _exists(name: str) -> bool:
    from reach_admin.registry.models import Connector

    return Connector.objects.filter(name=name).exists()


@click.command()
@click.argument("name")
def discover(name: str) -> None:
    """Import the operations that an MCP or gRPC connector's upstream lists."""
    with opened() as actor:
        from reach_admin.gateway.importing import discover_operations

        _report(name, discover_operations(actor, name))


@click.command()
@click.argument("name")
@click.argument("operations", nargs=-1)
@click.option("--dry-run", is_flag=True, help="Print what would be accepted and change nothing.")
@click.option("--revision", type=int, help="Only if the connector is still at this revision.")
def accept(name: str, operations: tuple[str, ...], dry_run: bool, revision: int | None) -> None:
    """Accept what an import has proposed for a connector: these operations, or all that wait."""
    with opened() as actor:
        from contextlib import nullcontext

        from reach_admin.config.actions import rolled_back
        from reach_admin.registry.actions.imports import accept_operations

        with rolled_back() if dry_run else nullcontext():
            accepted = accept_operations(actor, name, operations or None, revision=revision)
        _show(accepted)
        if not accepted:
            click.echo("Nothing waits to be accepted.")
        elif dry_run:
            click.echo("This was a dry run: nothing has changed.", err=True)


def _report(name: str, report: ImportReport) -> None:
    if report.offered:
        click.echo(f"Operations imported: {len(report.offered)}.")
    _show(report.waiting)
    if report.waiting:
        click.echo(f"No agent is offered these until: agent-reach accept {name} --revision {report.revision}")
    elif not report.offered:
        click.echo("No changes to its operations.")
    if report.passed_over:
        click.echo(f"Not offered, as an admin chose: {len(report.passed_over)}. `accept` takes them by name.")
    for label, reason in report.skipped:
        _say(f"Left out {label}: {reason}")
    if report.offered:
        _advise(name)


def _advise(name: str) -> None:
    from reach_admin.registry.advice import advise, in_brief
    from reach_admin.registry.catalog import listings

    for line in in_brief(advise(listings([name])[name].tools.values())):
        _say(line, err=True)


def _show(proposals: list[Proposal]) -> None:
    for proposal in proposals:
        _say(f"{_SIGNS[proposal.change]} {proposal.name}")
        for difference in proposal.differences:
            _say(f"    {in_words(difference)}")


def _say(line: str, *, err: bool = False) -> None:
    """A document's text must not steer the terminal or pass for another line."""
    from reach_admin.jobs.review import made_visible

    click.echo(made_visible(" ".join(line.splitlines())), err=err)


COMMANDS = [register, discover, accept]
