import os
from functools import partial
from pathlib import Path

import click

from reach_admin import home
from reach_admin.cli.commands.configuration import FILE, apply_file
from reach_admin.cli.installation import opened, set_up_django

config_option = click.option("--config", type=FILE, help="A configuration file to apply.")


@click.command()
@config_option
def init(config: Path | None) -> None:
    """Create the data folder, keys and database. Safe to repeat."""
    _initialise(config)


def _initialise(config: Path | None) -> None:
    with opened() as actor:
        from reach_admin.people.models import User

        if config:
            apply_file(actor, config)
        click.echo(f"The data folder is {home.folder()}.", err=True)
        if not User.objects.exists():
            click.echo("Create the first admin with: agent-reach user create NAME --role admin", err=True)


@click.command()
@config_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8600, show_default=True, type=click.IntRange(1, 65535))
@click.option("--workers", type=click.IntRange(1, 256), help="Web processes.  [default: the cores, up to 4]")
@click.option("--only", type=click.Choice(["web", "worker", "scheduler"]), help="Run just this part.")
def start(config: Path | None, host: str, port: int, workers: int | None, only: str | None) -> None:
    """Run the gateway until it is signalled."""
    from reach_admin.cli.address import check_free, is_ready, local_url
    from reach_admin.cli.children import apart
    from reach_admin.cli.parts import parts
    from reach_admin.cli.supervisor import Supervisor

    if home.owner_url():
        raise click.ClickException(
            "REACH_DATABASE_OWNER_URL is for `init`. Unset it here, so that what serves never holds it."
        )
    serves = only in (None, "web")
    if serves:
        check_free(host, port)
    url = os.environ["REACH_LISTENING_URL"] = local_url(host, port)
    supervisor = Supervisor()
    with supervisor.running():
        set_up_django()
        apart(partial(_initialise, config), lambda: supervisor.stopping)
        supervisor.add(*parts(host, port, workers or min(os.cpu_count() or 1, 4), only))
        if serves and supervisor.until(lambda: is_ready(host, port)):
            click.echo(f"Agent-Reach is serving at {os.environ.get('REACH_PUBLIC_URL') or url}")
        supervisor.until()


@click.command("db-url")
def db_url() -> None:
    """Print a connection string for psql. The embedded database answers while the gateway runs."""
    click.echo(home.database_url())


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": []})
@click.argument("arguments", nargs=-1)
def django(arguments: tuple[str, ...]) -> None:
    """Run one of Django's own commands, such as makemigrations."""
    from django.core.management import execute_from_command_line

    from reach_admin.cli.installation import close_django, database

    with database():
        set_up_django()
        try:
            execute_from_command_line(["agent-reach django", *arguments])
        finally:
            close_django()


COMMANDS = [init, start, db_url, django]
