import json
from typing import Any

import click

from reach_admin.cli.installation import opened

_HEADINGS = (
    "health",
    "calls",
    "errors",
    "refused",
    "p50 ms",
    "p95 ms",
    "pool",
    "breaker",
    "queue",
    "held",
    "attention",
)


@click.command()
@click.option("--connection", help="Only this connector.")
@click.option(
    "--window",
    default=3600,
    show_default=True,
    type=click.IntRange(60, 3650 * 86400),
    help="The seconds that calls, errors and latency cover.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, as the admin API gives it.")
def stats(connection: str | None, window: int, as_json: bool) -> None:
    """Show each connector's health, volume, errors, latency, pool, breaker and queue."""
    with opened() as actor:
        from django.core.serializers.json import DjangoJSONEncoder

        from reach_admin.audit.proof.sealing import seal
        from reach_admin.gateway.monitoring import stats as monitoring

        # Calls are counted as they are sealed, and there may be no worker to do that.
        seal()
        rows = monitoring.stats(actor, connection, window=window)
    if as_json:
        click.echo(json.dumps(rows, cls=DjangoJSONEncoder, ensure_ascii=False, indent=2))
    elif rows:
        _print_table(rows)
    else:
        click.echo("There are no connectors yet. Add one with `apply` or `register`.", err=True)


def _print_table(rows: list[dict[str, Any]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(one, justify="left" if one in ("health", "breaker") else "right") for one in _HEADINGS]
    table = Table("connector", *columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, _cells(row)))
    # Wider than any terminal, so that a name or a number is never cut short.
    Console(width=1000, markup=False, highlight=False, emoji=False).print(table)
    for row in rows:
        if row["health"]["cause"]:
            click.echo(f"{row['connection']}: {row['health']['cause']}")


def _cells(row: dict[str, Any]) -> list[object]:
    latency, pool, jobs = row["latency_ms"], row["pool"], row["jobs"]
    return [
        row["connection"],
        row["health"]["state"],
        row["calls"],
        f"{row['errors']} ({row['error_rate']:.1%})" if row["errors"] else 0,
        row["refused"],
        *("-" if latency[name] is None else latency[name] for name in ("p50", "p95")),
        f"{pool['in_use']}/{pool['size']}" if pool else row["in_flight"],
        row["breaker"],
        jobs["queued"],
        jobs["pending_approval"],
        jobs["unknown"] + jobs["dead"],
    ]


COMMANDS = [stats]
