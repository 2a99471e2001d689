from pathlib import Path

import click

from reach_admin.cli.commands.configuration import FILE
from reach_admin.cli.installation import opened


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Write the whole installation, secret keys included, to a new file. Calls go on meanwhile."""
    with opened() as actor:
        from reach_admin.cli.backup.writing import write_backup

        write_backup(actor, file)
    click.echo(f"Wrote {file}. It holds the secret keys, so keep it as safe as they are.")


@click.command()
@click.argument("file", type=FILE)
@click.option("--replace", is_flag=True, help="Lose whatever this installation holds now.")
@click.pass_context
def restore(context: click.Context, file: Path, replace: bool) -> None:
    """Restore a backup into this data folder or database, and verify its ledger."""
    from reach_admin.cli.backup import keys, manifest
    from reach_admin.cli.commands.audit import verify

    contents, secrets = manifest.read(file)
    with keys.adopting(secrets), opened(migrated=False) as actor:
        from reach_admin.cli.backup.restoring import restore
        from reach_admin.cli.schema import migrating, roles

        with migrating.exclusively(), roles.as_owner("Restoring"):
            restore(actor, file, contents, replace=replace)
    click.echo(f"Restored the installation as it was at {contents.made_at}.")
    click.echo(
        "All that happened later is lost, so revoke again any key, token or role that was revoked since.\n"
        "Unfinished writes are now unknown, and all writes are paused until: agent-reach resume --writes",
        err=True,
    )
    context.invoke(verify)  # Opening the installation again also gives a runtime role its rights.


COMMANDS = [backup, restore]
