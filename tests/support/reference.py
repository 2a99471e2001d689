"""Writes docs/reference.md from the models and commands: `python -m tests.support.reference`."""

import json
from pathlib import Path

import click

from reach_admin.cli.installation import set_up_django
from reach_admin.discovery import modules_in

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
INTRODUCTION = """# Reference

Generated from the code by `python -m tests.support.reference`. Durations are seconds. Each driver's
`settings` and `binding` are under [connectors](connectors/README.md).
"""


def _cell(text):
    return " ".join(str(text).split()).replace("|", "\\|")


def _table(heads, rows):
    lines = [heads, ["---"] * len(heads), *([_cell(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _title(name):
    return name.removesuffix("Spec")


def _kind(schema):
    if "$ref" in schema:
        name = _title(schema["$ref"].rpartition("/")[2])
        return f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(_kind(one) for one in schema["anyOf"] if one.get("type") != "null")
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if schema.get("format") == "secret":
        return "secret"
    if "items" in schema:
        return f"list of {_kind(schema['items'])}"
    values = next(iter(schema.get("patternProperties", {}).values()), schema.get("additionalProperties"))
    return f"names to {_kind(values)}" if isinstance(values, dict) and values else schema.get("type", "any")


def _settings(name, schema):
    def default(field, described):
        if field in schema.get("required", ()):
            return "required"
        value = described.get("default")
        return "" if value in (None, "") or isinstance(value, dict) else f"`{json.dumps(value)}`"

    rows = [
        (f"`{field}`", _kind(described), default(field, described), described.get("description", ""))
        for field, described in schema["properties"].items()
    ]
    return f"### {_title(name)}\n\n{_table(['Setting', 'Type', 'Default', 'Meaning'], rows)}"


def _named(commands, prefix=""):
    for command in sorted(commands, key=lambda one: one.name):
        if isinstance(command, click.Group):
            yield from _named(command.commands.values(), f"{prefix}{command.name} ")
        else:
            yield f"{prefix}{command.name}", command


def commands():
    """Each command with its full name, such as `audit verify`."""
    return _named(one for module in modules_in("reach_admin.cli.commands") for one in module.COMMANDS)


def _usage(name, command):
    context = click.Context(command)
    arguments = [one.make_metavar(context) for one in command.params if isinstance(one, click.Argument)]
    options = [f"`{one.opts[0]}`" for one in command.params if isinstance(one, click.Option)]
    return f"`{' '.join([name, *arguments])}`", command.help.split("\n\n")[0], ", ".join(options)


def page():
    from reach_admin.config.schema import Configuration
    from reach_admin.jobs.outcomes import ERROR_TYPES

    schema = Configuration.model_json_schema()
    errors = [
        (f"`{name}`", f"`{kind.status}`", kind.http_status, "yes" if kind.retryable else "no", kind.meaning)
        for name, kind in ERROR_TYPES.items()
    ]
    parts = [
        INTRODUCTION.strip(),
        "## Commands\n\nEach takes `--help`, and works whether or not the gateway is running.",
        _table(["Command", "Does", "Options"], (_usage(*named) for named in commands())),
        "## The configuration file",
        _settings("Top level", schema),
        *(_settings(name, definition) for name, definition in schema["$defs"].items()),
        "## Error types\n\nA write that may have been applied has the status `unknown` instead, and"
        " a job that is out of attempts `dead`. Neither is retryable.",
        _table(["Type", "Status", "HTTP", "Retryable", "Meaning"], errors),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    set_up_django()
    PAGE.write_text(page())
