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


def _new_password() -> str:
    return os.environ.get("REACH_PASSWORD") or str(
        click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    )


def _link(route: str, secret: str) -> str:
    from django.conf import settings
    from django.urls import get_script_prefix, reverse

    return f"{settings.LINK_URL}/{reverse(route, args=[secret]).removeprefix(get_script_prefix())}"


@user.command("create")
@click.argument("name")
@click.option(
    "--role", "roles", multiple=True, required=True, type=click.Choice(["admin", "approver", "auditor"])
)
@click.option("--team", help="The team that the role covers. Without it, the whole installation.")
@click.option("--email", default="")
def create_user(name: str, roles: tuple[str, ...], team: str | None, email: str) -> None:
    """Create a person. The password comes from a prompt or REACH_PASSWORD."""
    password = _new_password()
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

        held = f"an {role} of {connection or team or 'the whole installation'}"
        if people.set_role(actor, name, role, team=team, connector=connection, held=not revoke):
            click.echo(f"{name} is {'no longer' if revoke else 'now'} {held}.")
        else:
            click.echo(f"Nothing changed: {name} was {'not' if revoke else 'already'} {held}.")


@user.command("vouch")
@click.argument("name")
def vouch(name: str) -> None:
    """Let someone whom a team's admin invited hold roles outside that team."""
    with opened() as actor:
        from reach_admin.access.actions import people

        people.vouch_for(actor, name)
        click.echo(f"{name} can now hold roles in any team.")


@user.command("token")
@click.argument("name")
@click.option("--expires-in", default=90 * 86400.0, help="Seconds until it expires.  [default: 90 days]")
@click.option("--label", default="", help="Where it is used.")
def token(name: str, expires_in: float, label: str) -> None:
    """Print a new personal token for the admin API."""
    with opened() as actor:
        from reach_admin.access.actions import people

        click.echo(people.create_token(actor, name, label=label, expires_in=expires_in))


@user.command("revoke-token")
@click.argument("prefix")
def revoke_token(prefix: str) -> None:
    """Revoke the personal token that begins with these 12 characters."""
    with opened() as actor:
        from reach_admin.access.actions import people

        people.revoke_token(actor, prefix)
        click.echo(f"Revoked {prefix[:12]}.")


@user.command("list")
def list_users() -> None:
    """Print each person's name, state and roles, parted by tabs."""
    with opened() as actor:
        from reach_admin.access.actions import directory

        everyone = list(directory.visible_people(actor))
        grants = directory.grants_of(actor, everyone)
        for one in everyone:
            roles = ", ".join(map(str, grants[one.pk]))
            click.echo(f"{one.username}\t{'active' if one.is_active else 'deactivated'}\t{roles}")


@user.command("invite")
@click.argument("name")
@click.option("--role", type=click.Choice(["admin", "approver", "auditor"]))
@click.option("--team", help="The team that the role covers. Without it, the whole installation.")
@click.option("--email", default="")
def invite(name: str, **given: str | None) -> None:
    """Print a link with which a new person chooses a password, once, within a week."""
    with opened() as actor:
        from reach_admin.access.actions import invitations
        from reach_admin.people.specs import InvitationSpec
        from reach_admin.registry.validation import validate

        _, secret = invitations.invite(actor, validate(InvitationSpec, {"name": name, **given}))
        click.echo(_link("join", secret))


@user.command("reset")
@click.argument("name")
@click.option("--link", is_flag=True, help="Print a link with which they choose it themselves, within a day.")
@click.option("--second-factors", is_flag=True, help="Also remove their passkeys, app and recovery codes.")
def reset(name: str, link: bool, second_factors: bool) -> None:
    """Set a person's password, from a prompt or REACH_PASSWORD, and end their sessions."""
    password = None if link else _new_password()
    with opened() as actor:
        from reach_admin.access.actions import credentials

        if password is None:
            click.echo(_link("reset_password", credentials.create_reset_link(actor, name)))
        else:
            credentials.set_password(actor, name, password)
            click.echo(f"Set the password of {name}.")
        if second_factors:
            credentials.remove_second_factors(actor, name)


@user.command("deactivate")
@click.argument("name")
def deactivate(name: str) -> None:
    """Stop a person at once: their sessions end and their tokens are revoked."""
    with opened() as actor:
        from reach_admin.access.actions import people

        people.set_active(actor, name, active=False)
        click.echo(f"Deactivated {name}.")


@user.command("reactivate")
@click.argument("name")
def reactivate(name: str) -> None:
    """Let a person sign in again, with the roles that they had."""
    with opened() as actor:
        from reach_admin.access.actions import people

        people.set_active(actor, name, active=True)
        click.echo(f"Reactivated {name}.")


COMMANDS = [key, user]
