"""Finds drivers by entry point, ours and third parties' alike, and imports each on first use."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from connectors.base import Driver
from connectors.errors import Misconfigured

_GROUP = "agent_reach.drivers"
# The pipeline has stages of its own for these, so no plugin may take their names.
_RUN_BY_THE_GATEWAY = {"events": "connectors.events:EventsDriver", "flow": "connectors.flow:FlowDriver"}


@cache
def _entry_points() -> dict[str, EntryPoint]:
    own = (EntryPoint(kind, driver, _GROUP) for kind, driver in _RUN_BY_THE_GATEWAY.items())
    return {entry.name: entry for entry in (*entry_points(group=_GROUP), *own)}


def kinds() -> list[str]:
    return sorted(_entry_points())


@cache
def driver_class(kind: str) -> type[Driver[Any]]:
    entry = _entry_points().get(kind)
    if entry is None:
        raise Misconfigured(f"There is no kind '{kind}'. The kinds are: {', '.join(kinds())}.")
    try:
        loaded: type[Driver[Any]] = entry.load()
    except ModuleNotFoundError as error:
        # Not `pip install NAME[EXTRA]`: under `uv tool` that would fetch whatever an index has by that name.
        project = entry.dist.name if entry.dist else "its package"
        raise Misconfigured(
            f"The kind '{kind}' needs the module {error.name}. Install {project} again from its source with "
            f"that extra, as in pip install '.[{kind}]' or uv tool install '.[{kind}]', and restart it."
        ) from error
    return loaded
