import os

import click

from reach_admin.cli.installation import opened


@click.group()
def key() -> None:
    """Agents' keys."""


@key.command("create")
@click.argument("agent")
@click.option("--label", default="", help="Where it is used.")
@click.option("--expires-in", type=float, help="Seconds until it expires.")
@click.option("--scope", multiple=True, help="Narrow it to operations that match. Repeatable.")
@click.option("--rps", type=float, help="A rate limit for this key alone.")
@click.option("--burst", type=int, help="Calls that may come at once, with --rps.")
def create_key(
    agent: str,
    label: str,
    expires_in: float | None,
    scope: tuple[str, ...],
    rps: float | None,
    burst: int | None,
) -> None:
    """Print a new key. It is never shown again."""
    with opened() as actor:
        from reach_admin.access.actions import keys
        from reach_admin.access.specs import KeySpec
        from reach_admin.registry.validation import validate

        limit = None if rps is None and burst is None else {"rps": rps, "burst": burst}
        given = {"label": label, "expires_in": expires_in, "scope": list(scope) or None, "rate_limit": limit}
        click.echo(keys.create_key(actor, agent, validate(KeySpec, given)))


@key.command("revoke")
@click.argument("prefix")
def revoke_key(prefix: str) -> None:
    """Revoke the key that begins with these 12 characters."""
    with opened() as actor:
        from reach_admin.access.actions import keys

        keys.revoke_key(actor, prefix)
        click.echo(f"Revoked {prefix[:12]}.")


@key.command("rotate")
@click.argument("prefix")
@click.option(
    "--overlap", default=86400.0, show_default=True, help="Seconds for which the old key still works."
)
def rotate_key(prefix: str, overlap: float) -> None:
    """Print a new key like this one."""
    with opened() as actor:
        from reach_admin.access.actions import keys

        click.echo(keys.rotate_key(actor, prefix, overlap))


@click.group()
def user() -> None:
    """People."""


@user.command("create")
@click.argument("name")
@click.option(
    "--role", "roles", multiple=True, required=True, type=click.Choice(["admin", "approver", "auditor"])
)
@click.option("--team", help="The team that the role covers. Without it, the whole installation.")
@click.option("--email", default="")
def create_user(name: str, roles: tuple[str, ...], team: str | None, email: str) -> None:
    """Create a person. The password comes from a prompt or REACH_PASSWORD."""
    password = os.environ.get("REACH_PASSWORD") or click.prompt(
        "Password", hide_input=True, confirmation_prompt=True, err=True
    )
    with opened() as actor:
        from django.db import transaction

        from reach_admin.access.actions import people

        with transaction.atomic():
            people.create_person(actor, name, password, email=email)
            for role in roles:
                people.set_role(actor, name, role, team=team)
        click.echo(f"Created {name}: {' and '.join(roles)} of {team or 'the whole installation'}.")


@user.command("grant")
@click.argument("name")
@click.option("--role", required=True, type=click.Choice(["admin", "approver", "auditor"]))
@click.option("--team", help="The team that the role covers.")
@click.option("--connection", help="The one connector that the role covers.")
@click.option("--revoke", is_flag=True, help="Take the role away instead.")
def grant(name: str, role: str, team: str | None, connection: str | None, revoke: bool) -> None:
    """Give a person another role, or take one away."""
    with opened() as actor:
        from reach_admin.access.actions import people

        people.set_role(actor, name, role, team=team, connector=connection, held=not revoke)
        scope = connection or team or "the whole installation"
        click.echo(f"{name} is {'no longer' if revoke else 'now'} an {role} of {scope}.")


@user.command("token")
@click.argument("name")
@click.option("--expires-in", default=90 * 86400.0, help="Seconds until it expires.  [default: 90 days]")
def token(name: str, expires_in: float) -> None:
    """Print a new personal token for the admin API."""
    with opened() as actor:
        from reach_admin.access.actions import people

        click.echo(people.create_token(actor, name, expires_in=expires_in))


COMMANDS = [key, user]
