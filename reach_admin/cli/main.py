"""`agent-reach`. Commands import Django inside their functions, once it is set up, so `--help` is quick."""

import atexit
import gc
import os
import sys

import click

from reach_admin.discovery import modules_in
from reach_admin.errors import ActionError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="agent-reach")
def commands() -> None:
    """A gateway between AI agents and business systems."""


def main() -> None:
    # Looking for cycles among what is imported, again and again and then at exit, is a sixth of a command.
    gc.set_threshold(20_000, 20, 20)
    atexit.register(gc.freeze)
    for module in modules_in("reach_admin.cli.commands"):
        for command in module.COMMANDS:
            commands.add_command(command)
    commands.add_command(commands.commands["start"], "serve")
    try:
        sys.exit(commands(prog_name="agent-reach", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("Interrupted.", 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (ActionError, OSError) as error:
        _fail(str(error))


def _fail(cause: str, code: int = 1) -> None:
    click.echo(f"Error: {' '.join(cause.splitlines())}", err=True)
    sys.exit(code)


if __name__ == "__main__":
    main()
