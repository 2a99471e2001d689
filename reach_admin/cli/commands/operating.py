from collections.abc import Callable

import click

from reach_admin.cli.installation import opened


@click.command()
@click.option("--connection", help="Only this connector.")
def probe(connection: str | None) -> None:
    """Make a real handshake with each connector."""
    with opened() as actor:
        from reach_admin.gateway.probing import probe_connector
        from reach_admin.jobs.review import made_visible
        from reach_admin.registry.models import Connector

        names = [connection] if connection else list(Connector.objects.values_list("name", flat=True))
        failed = []
        for name in names:
            found = probe_connector(actor, name)
            status, detail = "ok" if found.ok else "failed", made_visible(" ".join(found.detail.split()))
            click.echo(f"{name}: {status}, {found.latency_ms:g} ms, credential {found.credential}. {detail}")
            for warning in found.warnings:
                click.echo(f"Warning: {made_visible(warning)}", err=True)
            failed += [] if found.ok else [name]
        if not names:
            click.echo("There are no connectors yet. Add one with `apply` or `register`.", err=True)
        if failed:
            raise click.ClickException(f"The probe failed for {', '.join(failed)}.")


def _switch(name: str, summary: str, *, paused: bool) -> click.Command:
    @click.command(name, help=summary)
    @click.option("--connection", help="One connector.")
    @click.option("--agent", help="One agent.")
    @click.option("--writes", is_flag=True, help="Every write.")
    def switch(connection: str | None, agent: str | None, writes: bool) -> None:
        if [bool(connection), bool(agent), writes].count(True) != 1:
            raise click.UsageError("Give one of --connection, --agent and --writes.")
        with opened() as actor:
            from reach_admin.access.actions.agents import pause_agent
            from reach_admin.registry.actions import switches

            if writes:
                switches.pause_writes(actor, paused=paused)
            else:
                action: Callable[..., None] = pause_agent if agent else switches.pause_connector
                action(actor, agent or connection, paused=paused)
            click.echo(f"{'Paused' if paused else 'Resumed'} {connection or agent or 'all writes'}.")

    return switch


@click.command()
@click.argument("action", type=click.Choice(["open", "reset"]))
@click.option("--connection", required=True)
def breaker(action: str, connection: str) -> None:
    """Hold a connector's circuit breaker open, or reset it."""
    with opened() as actor:
        from reach_admin.registry.actions.switches import set_breaker

        set_breaker(actor, connection, opened=action == "open")
        click.echo(
            f"The breaker of {connection} is {'open until it is reset' if action == 'open' else 'closed'}."
        )


COMMANDS = [
    probe,
    breaker,
    _switch("pause", "Stop a connector, an agent or all writes. Jobs wait.", paused=True),
    _switch("resume", "Lift a pause.", paused=False),
]
