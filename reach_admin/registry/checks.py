"""What must be true of a connector before it is saved, beyond the shape of its document."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from connectors import (
    Driver,
    DriverError,
    Forbidden,
    HostAccess,
    JsonObject,
    Settings,
    flow,
    placeholders,
    selectors,
)
from connectors.secrets import secrets_in
from reach_admin.errors import Invalid, NotAllowed, Problem
from reach_admin.people.actor import Actor
from reach_admin.registry import conditions
from reach_admin.registry.catalog import Listing, Tool, gateway_host
from reach_admin.registry.specs import ConnectorSpec, Read

Place = tuple[str | int, ...]


def secret_sources(spec: object) -> list[HostAccess]:
    return [
        HostAccess("env" if secret.source == "env" else "path", secret.reference)
        for secret in secrets_in(spec)
        if secret.source in ("env", "file")
    ]


def needs_own_machine(actor: Actor, reached: list[HostAccess], *place: str) -> bool:
    """Whether these use the gateway's machine. Raises if nobody may, or if this actor may not."""
    if actor.kind != "command" and any(access.kind == "command" for access in reached):
        raise NotAllowed("A connector that runs a command can be set up only from the command line.")
    reached = [*reached, *_resolved(reached)]
    try:
        for access in reached:
            gateway_host(local=True).check(access)
    except Forbidden as refusal:
        raise Invalid(Problem(place, refusal.message)) from None
    try:
        for access in reached:
            gateway_host(local=False).check(access)
    except Forbidden as refusal:
        if not actor.has("admin"):
            raise NotAllowed(refusal.message) from None
        return True
    return False


def _resolved(reached: list[HostAccess]) -> Iterator[HostAccess]:
    for access in reached:
        if access.kind == "address":
            # A name that does not resolve yet is judged when a call connects to it.
            with suppress(OSError, UnicodeError):
                for found in socket.getaddrinfo(access.value, None, type=socket.SOCK_STREAM):
                    yield HostAccess("address", str(found[4][0]))


def reached_by(settings: Settings) -> list[HostAccess]:
    return [*settings.host_access(), *secret_sources(settings)]


def check_builtins(spec: ConnectorSpec, driver: type[Driver[Any]]) -> None:
    problems = []
    for index, name in enumerate(spec.builtins):
        if name not in driver.builtins:
            offered = ", ".join(driver.builtins) or "none"
            problems.append(Problem(("builtins", index), f"no such builtin; this kind has {offered}"))
    for name, operation in spec.operations.items():
        if name not in driver.builtins:
            if driver.binding_model is None:
                problems.append(Problem(("operations", name), "this kind has only builtins"))
        elif name not in spec.builtins:
            problems.append(Problem(("operations", name), "list it under `builtins` too"))
        elif fixed := operation.model_fields_set & {"effect", "input", "binding"}:
            problems.append(Problem(("operations", name, min(fixed)), "this is fixed for a builtin"))
    if problems:
        raise Invalid(*problems)


def check_operations(listing: Listing) -> None:
    problems: list[Problem] = []
    for name, tool in listing.defined.items():
        try:
            problems += [Problem(("operations", name, *at), cause) for at, cause in _problems(tool)]
        except Invalid as invalid:
            problems += invalid.under("operations", name).problems
    if listing.row.kind in ("flow", "events"):
        problems += _fields_without_effect(listing)
    if listing.spec.probe:
        problems += [
            Problem(("probe", *at), cause) for at, cause in _read_problems(listing.spec.probe, listing)
        ]
    if not problems:
        problems += _driver_problems(listing)
    if problems:
        raise Invalid(*problems)


def _driver_problems(listing: Listing) -> Iterator[Problem]:
    driver = listing.build_driver()
    for name, tool in listing.defined.items():
        try:
            if not tool.is_builtin:
                driver.check(tool.operation)
        except (ValueError, DriverError) as error:
            yield Problem(("operations", name, "binding"), str(error))


def _problems(tool: Tool) -> Iterator[tuple[Place, str]]:
    spec = tool.spec
    try:
        _ = tool.operation, tool.arguments
    except ValueError as error:
        yield ("input",), str(error)
        return
    if spec.input.get("type", "object") != "object":
        yield ("input", "type"), "the arguments must be an object"
    if tool.listing.row.kind == "flow":
        yield from _flow_problems(tool)
    if spec.effect == "write" and spec.fallback:
        yield ("fallback",), "a write never falls back to another connector"
    for field in ("reconcile", "idempotency_header"):
        if spec.effect == "read" and getattr(spec, field):
            yield (field,), "this is for writes"
    for field in ("resource", "summary"):
        yield from _unknown_arguments((field,), getattr(spec, field), spec.input)
    for name in spec.choices:
        yield from _unknown_arguments(("choices", name), f"{{{name}}}", spec.input)
    reads: list[tuple[Place, Read | None]] = [(("preview",), spec.preview), (("reconcile",), spec.reconcile)]
    reads += [(("prechecks", index), check) for index, check in enumerate(spec.prechecks)]
    reads += [(("choices", name), choices) for name, choices in spec.choices.items()]
    for place, read in reads:
        if read:
            yield from (((*place, *at), cause) for at, cause in _read_problems(read, tool.listing))
            yield from _unknown_arguments((*place, "payload"), read.payload, spec.input)
            yield from _condition_problems((*place, "when"), getattr(read, "when", None), spec.input)
    for place, part in (*reads, (("result",), spec.result)):
        yield from _selector_problems((*place, "select"), getattr(part, "select", None))


def _selector_problems(place: Place, expression: str | None) -> Iterator[tuple[Place, str]]:
    try:
        if expression is not None:
            selectors.checked(expression)
    except ValueError as error:
        yield place, str(error)


def _read_problems(read: Read, listing: Listing) -> Iterator[tuple[Place, str]]:
    target = listing.defined.get(read.operation)
    if target is None or target.effect != "read":
        yield ("operation",), f"this connector has no read named '{read.operation}'"
        return
    yield from ((("payload",), cause) for cause in payload_problems(read.payload, target))


def payload_problems(payload: JsonObject, target: Tool) -> Iterator[str]:
    declared = target.spec.input
    for name in declared.get("required", ()):
        if name not in payload and "default" not in declared.get("properties", {}).get(name, {}):
            yield f"'{target.name}' needs the argument '{name}'"
    if unknown := conditions.unknown_path([[name] for name in payload], [declared]):
        yield f"'{target.name}' has no argument '{unknown}'"


def _flow_problems(tool: Tool) -> Iterator[tuple[Place, str]]:
    binding, schema = tool.operation.binding, tool.spec.input
    templates: dict[Place, object] = {("binding", "returns"): binding.returns}
    for name, step in binding.steps.items():
        place = ("binding", "steps", name)
        templates[(*place, "payload")] = step.payload
        yield from _condition_problems((*place, "when"), step.when, schema, flow.VARIABLES)
    for at, template in templates.items():
        paths = [
            name.split(".") for name in flow.placeholder_names(template) if not name.startswith("steps.")
        ]
        if unknown := conditions.unknown_path(([path[0]] for path in paths), [schema]):
            yield at, f"the flow has no argument '{unknown}'"


def _fields_without_effect(listing: Listing) -> Iterator[Problem]:
    """For the kinds that have no upstream."""
    cause = f"this does not apply to the kind {listing.row.kind}"
    for field in ("fallback", "shadow", "probe", "rate_limit"):
        if getattr(listing.spec, field):
            yield Problem((field,), cause)
    for name, tool in listing.defined.items():
        shaping = tool.spec.result
        if listing.row.kind == "events" and shaping and (shaping.select or shaping.max_tokens):
            yield Problem(
                ("operations", name, "result"), "events can be masked, but not projected or trimmed"
            )
        for field in ("preview", "prechecks", "choices", "reconcile", "idempotency_header", "fallback"):
            if getattr(tool.spec, field):
                yield Problem(("operations", name, field), cause)


def _unknown_arguments(place: Place, template: object, schema: JsonObject) -> Iterator[tuple[Place, str]]:
    known = {"$call_id", *schema.get("properties", {})}
    paths = [name.split(".") for name in placeholders.names(template) if name not in known]
    if unknown := conditions.unknown_path(paths, [schema]):
        yield place, f"the operation has no argument '{unknown}'"


def _condition_problems(
    place: Place, text: str | None, schema: JsonObject, variables: tuple[str, ...] = ()
) -> Iterator[tuple[Place, str]]:
    if not text:
        return
    try:
        compiled = conditions.condition(text, variables) if variables else conditions.on_result(text)
        if unknown := conditions.unknown_path(compiled.payload_paths(), [schema]):
            yield place, f"the operation has no argument '{unknown}'"
    except ValueError as error:
        yield place, str(error)
