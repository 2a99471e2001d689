import click

from reach_admin.cli.installation import opened


@click.command()
@click.option("--deploy", is_flag=True, help="Also check what serving beyond this machine needs.")
def check(deploy: bool) -> None:
    """Check the database, the broker, the secret key and the settings. Any problem is a failure."""
    with opened():
        from django.conf import settings
        from django.core import checks

        from reach_admin.celery import broker_trouble
        from reach_admin.cli.schema.advice import advice

        if deploy and not settings.PUBLIC_URL.startswith("https://"):
            raise click.ClickException("Set REACH_PUBLIC_URL to the https address at which people reach it.")
        found = [*checks.run_checks(include_deployment_checks=deploy), *(advice() if deploy else [])]
        if trouble := broker_trouble():
            found.append(checks.Error(f"The broker cannot be reached: {trouble}"))
        shown = [one for one in found if not one.is_silenced()]
        problems = [one for one in shown if one.is_serious(checks.WARNING)]
        for one in shown:
            line = f"{'Problem' if one in problems else 'Note'}: {one.msg} {one.hint or ''}"
            click.echo(line.rstrip(), err=True)
        if problems:
            raise click.ClickException(f"Problems found: {len(problems)}.")
        click.echo("No problems found.")


COMMANDS = [check]
