"""A flow's record repeats its steps' arguments and results, so it must hide what theirs do."""

from collections.abc import Iterator, Mapping

from connectors import Json
from connectors.flow import placeholder_names
from reach_admin.audit.redaction import redact
from reach_admin.registry.catalog import Listing, Tool


def sensitive_paths(flow: Tool, listings: Mapping[str, Listing]) -> Iterator[str]:
    """Those of its steps' operations, and its own arguments that fill a step's sensitive one."""
    for step in flow.operation.binding.steps.values():
        connector, _, operation = step.call.partition(".")
        listing = listings.get(connector)
        if listing and (tool := listing.defined.get(operation)):
            templates: list[Json] = []
            redact(step.payload, tool.sensitive, templates)
            yield from tool.spec.sensitive
            yield from (name for name in placeholder_names(templates) if not name.startswith("steps."))
