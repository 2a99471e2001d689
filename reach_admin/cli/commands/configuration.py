from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reach_admin.cli.installation import opened
from reach_admin.errors import Invalid

if TYPE_CHECKING:
    from reach_admin.config.actions import Applied
    from reach_admin.people.actor import Actor

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_LONGEST_VALUE = 200
_SIGNS = {"created": "+", "deleted": "-", "changed": "~"}


def read_file(file: Path) -> dict[str, Any]:
    from reach_admin.config import files

    try:
        with file.open("rb") as opened_file:
            return files.read(opened_file.read(files.LARGEST + 1))
    except Invalid as invalid:
        raise click.ClickException(f"{file}: {invalid}") from None


def apply_file(actor: Actor, file: Path, *, dry_run: bool = False, prune: bool = False) -> None:
    from reach_admin.config import actions

    change = partial(actions.apply, actor, read_file(file), prune=prune)
    try:
        if dry_run:
            rehearse(actor, change)
        else:
            show(change())
    except Invalid as invalid:
        raise click.ClickException(f"{file}: {invalid}") from None


def rehearse(actor: Actor, change: Callable[[], Applied]) -> None:
    from reach_admin.gateway.backtest import backtest

    report = backtest(actor, change)
    show(report.made)
    if report.made.changes and report.examined:
        newly = ", ".join(f"{count:,} newly {word}" for word, count in report.newly.items() if count)
        click.echo(
            f"Backtest: {report.changed:,} of {report.examined:,} calls since {report.since:%Y-%m-%d %H:%M}"
            f" UTC would go differently{newly and ': '}{newly}."
        )
        for group in report.groups:
            click.echo(
                "    {count:,} by {agent} to {connection}.{operation}: {before} -> {after}".format(**group)
            )
        if report.unjudged:
            click.echo(
                f"    {report.unjudged:,} could not be judged: what the rules read is erased or redacted"
            )
    click.echo("This was a dry run: nothing has changed.", err=True)


def show(applied: Applied) -> None:
    for change in applied.changes:
        click.echo(f"{_SIGNS[change.verb]} {change.kind} {change.name}")
        if change.verb == "changed":
            for difference in change.differences():
                click.echo(f"    {in_words(difference)}")
            if change.secrets_changed:
                click.echo("    a secret has changed")
    if not applied.changes:
        click.echo("No changes.")
    for warning in applied.warnings:
        click.echo(f"Warning: {warning}", err=True)


def in_words(difference: dict[str, Any]) -> str:
    from connectors import jsontext

    def spelt(value: Any) -> str:
        text = jsontext.dumps(value).decode()
        return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"

    place, before, after = difference["place"], difference.get("before"), difference.get("after")
    if isinstance(before, list) and isinstance(after, list):
        items = [f"-{spelt(one)}" for one in before if one not in after]
        items += [f"+{spelt(one)}" for one in after if one not in before]
        return f"~ {place}: {', '.join(items) or 'reordered'}"
    if "before" not in difference or "after" not in difference:
        return f"+ {place}: {spelt(after)}" if "after" in difference else f"- {place}: {spelt(before)}"
    return f"~ {place}: {spelt(before)} -> {spelt(after)}"


@click.command()
@click.argument("file", type=FILE)
@click.option("--dry-run", is_flag=True, help="Print the difference and its backtest, and change nothing.")
@click.option("--prune", is_flag=True, help="Remove whatever the file does not name.")
def apply(file: Path, dry_run: bool, prune: bool) -> None:
    """Apply a configuration file, all or nothing, and print the difference."""
    with opened() as actor:
        apply_file(actor, file, dry_run=dry_run, prune=prune)


@click.command()
def export() -> None:
    """Print the configuration as YAML. Stored secrets appear as {stored: true}."""
    with opened() as actor:
        from reach_admin.config import files
        from reach_admin.config.export import export

        click.echo(files.write(export(actor)), nl=False)


COMMANDS = [apply, export]
