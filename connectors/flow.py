"""Flows: operations made of other connectors' operations. The gateway runs the steps; this describes them."""

import re
from collections.abc import Iterator
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from connectors import placeholders, selectors
from connectors.base import Context, Driver, Model, Operation, Probe, Request, Result, Settings
from connectors.errors import Misconfigured
from connectors.jsontext import Json, JsonObject

SELECT = "$select"
VARIABLES = ("payload", "steps")
StepName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")]
# A quote that is never closed runs to the end, or the search would start again at each one inside it.
_QUOTED = r"""'(?:\\.|[^'\\])*'?|"(?:\\.|[^"\\])*"?|`[^`]*`?"""
_STEP_NAMED = re.compile(rf"{_QUOTED}|(?<![\w.])(steps)\b(?:\s*\.\s*(\w+))?")


def selections(template: Json) -> Iterator[str]:
    """The expression of each `{"$select": JMESPATH}` in a template."""
    if isinstance(template, dict) and list(template) == [SELECT]:
        yield str(template[SELECT])
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from selections(item)


def placeholder_names(template: Json) -> Iterator[str]:
    if isinstance(template, str):
        yield from placeholders.names(template)
    elif isinstance(template, list) or (isinstance(template, dict) and list(template) != [SELECT]):
        for item in template.values() if isinstance(template, dict) else template:
            yield from placeholder_names(item)


def _steps_in(expression: str) -> set[str]:
    found = {name for variable, name in _STEP_NAMED.findall(expression) if variable}
    if "" in found:
        raise ValueError("name each step as `steps.NAME`, so that the order can be worked out")
    return found


def _steps_used(template: Json) -> set[str]:
    for expression in selections(template):
        selectors.parsed(expression)
    paths = (name.split(".") for name in placeholder_names(template))
    named = {path[1] for path in paths if path[0] == "steps" and len(path) > 1}
    return named.union(*map(_steps_in, selections(template)))


class Step(Model):
    call: Annotated[str, StringConstraints(pattern=r"^[^.]+\..+$")]
    """The operation, as `connector.operation`."""
    payload: JsonObject = Field(default_factory=dict)
    """Its arguments. `{name}` is an argument of the flow, `{steps.NAME.field}` is from a step's result, and
    `{$select: JMESPATH}` computes a value from `payload` and `steps`."""
    when: str | None = Field(None, min_length=1)
    """A CEL condition on `payload` and `steps`. The step is skipped if it is false."""
    after: list[StepName] = Field(default_factory=list)
    """Steps that must end first, beside those that it names."""

    @cached_property
    def inputs(self) -> set[str]:
        """The steps whose results it is made from."""
        return _steps_used(self.payload)

    @cached_property
    def reads(self) -> set[str]:
        return self.inputs | _steps_in(self.when or "")

    @cached_property
    def needs(self) -> set[str]:
        return self.reads | set(self.after)


class Flow(Model):
    steps: dict[StepName, Step] = Field(min_length=1, max_length=50)
    """By name. Steps that do not need one another run at the same time."""
    returns: Json = None
    """The result, written like a step's payload. Unless set, every step's result by its name."""

    @model_validator(mode="after")
    def _can_be_ordered(self) -> Self:
        needs = {name: step.needs for name, step in self.steps.items()}
        if unknown := _steps_used(self.returns).union(*needs.values()) - self.steps.keys():
            raise ValueError(f"there is no step '{min(unknown)}'")
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as cycle:
            raise ValueError(f"these steps wait for one another: {' > '.join(cycle.args[1])}") from None
        return self


class FlowDriver(Driver[Settings]):
    title = "Flows"
    settings_model = Settings
    binding_model = Flow

    def check(self, operation: Operation) -> None:
        flow: Flow = operation.binding
        for expression in selections([flow.returns, *(step.payload for step in flow.steps.values())]):
            selectors.checked(expression)

    async def execute(self, request: Request, context: Context) -> Result:
        raise Misconfigured("A flow runs only in the gateway, which judges each of its steps.")

    async def probe(self) -> Probe:
        return Probe("Flows have no upstream of their own. Probe the connectors that their steps call.")
