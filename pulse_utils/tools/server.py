"""A toolbox as an MCP server: in memory for runs, and over stdio for any other client."""

from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from pydantic import create_model

from pulse_utils.tools.tool import ToolError
from pulse_utils.tools.toolbox import Toolbox

if TYPE_CHECKING:  # It takes half a second to import, and an offline run has no use for it.
    from mcp.server.lowlevel import Server

VERSION = version("pulse-utils")


def make_server(toolbox: Toolbox, *, findings: bool = False, instructions: str | None = None) -> "Server[Any]":
    """Each result carries the text, also as structured content, since some clients show a model only that.

    The `findings` are for programs on this machine: they hold whole diaries, and have no limit. Only a `ToolError` is
    a result.

    It serves the tools of a `toolbox`, and gives a client the `instructions`.
    """
    from mcp import types
    from mcp.server.lowlevel import Server

    read_only = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)

    async def list_tools(_context: Any, _params: Any) -> types.ListToolsResult:
        tools = []
        for spec in toolbox.specs():
            typed = toolbox.tools[spec.name].findings_type if findings else None
            schema = create_model(spec.name, __base__=typed, text=(str, ...)).model_json_schema()
            tools.append(types.Tool(**vars(spec), output_schema=schema, annotations=read_only))
        return types.ListToolsResult(tools=tools)

    async def call_tool(_context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = toolbox.call(params.name, **(params.arguments or {}))
        except ToolError as error:
            return types.CallToolResult(content=[types.TextContent(type="text", text=str(error))], is_error=True)
        text = types.TextContent(type="text", text=result.text)
        typed = result.findings.model_dump() if findings and result.findings else {}
        return types.CallToolResult(content=[text], structured_content={"text": result.text, **typed})

    server = Server(
        "pulse", version=VERSION, instructions=instructions, on_list_tools=list_tools, on_call_tool=call_tool
    )
    server.middleware.clear()  # By default, it traces every call for OpenTelemetry.
    return server


async def serve_stdio(toolbox: Toolbox, instructions: str) -> None:
    from mcp.server.stdio import stdio_server

    server = make_server(toolbox, instructions=instructions)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())
