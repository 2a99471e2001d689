"""The gateway's tools as LangChain tools."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from agent_reach.clients import Client
from agent_reach.plans import JsonObject, TaskOptions

try:
    from langchain_core.tools import BaseTool, ToolException
except ImportError as error:
    raise ImportError("LangChain tools need the extra: pip install './client[langchain]'") from error

if TYPE_CHECKING:
    from typing import Unpack


class ReachTool(BaseTool):
    """A refusal reaches the model as a tool error that it can act on."""

    client: Client
    options: JsonObject

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any], JsonObject]:
        # As keywords, arguments named `self` or `config` would collide with LangChain's own.
        return (tool_input,), {}

    def _run(self, payload: JsonObject) -> str:
        result = self.client.call(tool=self.name, payload=payload, **self.options)
        if result.error:
            raise ToolException(result.for_model())
        return result.for_model()


def tools(
    client: Client,
    q: str | None = None,
    *,
    tags: Sequence[str] = (),
    limit: int | None = None,
    **options: Unpack[TaskOptions],
) -> list[BaseTool]:
    """Chosen as by `Client.tools`. The options go with every call."""
    functions = [one["function"] for one in client.tools(q, format="openai", tags=tags, limit=limit)]
    return [
        ReachTool(
            name=function["name"],
            description=function["description"],
            args_schema=function["parameters"],
            handle_tool_error=True,
            client=client,
            options=dict(options),
        )
        for function in functions
    ]
