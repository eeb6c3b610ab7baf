"""Running a model's tool calls."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from pulse_utils.agent.conversation import Call, Model
from pulse_utils.errors import PulseError, first_error
from pulse_utils.tools import Toolbox, make_server

RunCall = Callable[[Call], Awaitable[None]]  # It fills in the call's result.


@asynccontextmanager
async def calling(toolbox: Toolbox, model: Model) -> AsyncIterator[RunCall]:
    """A `model`'s calls go to the `toolbox` through an MCP server in memory, unless it can `run` them by itself."""
    if hasattr(model, "run"):
        yield partial(model.run, toolbox)
        return
    from mcp import Client, types

    async def run(call: Call) -> None:
        result = await client.call_tool(call.tool, call.arguments)
        call.result = "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))
        call.is_error, call.findings = result.is_error, result.structured_content

    server = make_server(toolbox, findings=True)
    try:  # The server is our own, so it is not asked for its version, nor checked again.
        async with Client(
            server, mode=types.LATEST_PROTOCOL_VERSION, raise_exceptions=True, validate_tool_results=False
        ) as client:
            yield run
    except ExceptionGroup as errors:  # The client wraps an error in groups, where no caller could catch it.
        error = first_error(errors)
        if isinstance(error.__cause__, PulseError):  # from a user's own tool
            raise error.__cause__ from None
        raise error from error.__cause__
