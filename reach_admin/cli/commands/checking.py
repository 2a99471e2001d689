import click

from reach_admin.cli.installation import opened


@click.command()
@click.option("--deploy", is_flag=True, help="Also check what serving beyond this machine needs.")
def check(deploy: bool) -> None:
    """Check the database, the secret key and the settings. Any problem is a failure."""
    with opened():
        from django.conf import settings
        from django.core import checks

        if deploy and not settings.PUBLIC_URL.startswith("https://"):
            raise click.ClickException("Set REACH_PUBLIC_URL to the https address at which people reach it.")
        found = checks.run_checks(include_deployment_checks=deploy)
        problems = [one for one in found if one.is_serious(checks.WARNING) and not one.is_silenced()]
        for problem in problems:
            click.echo(problem, err=True)
        if problems:
            raise click.ClickException(f"Problems found: {len(problems)}.")
        click.echo("No problems found.")


COMMANDS = [check]
