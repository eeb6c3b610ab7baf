"""A toolbox as an MCP server: in memory for runs, and over stdio for any other client."""

from functools import cache
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from pulse_utils.tools.scope import ToolError
from pulse_utils.tools.toolbox import Toolbox, findings_type

VERSION = version("pulse-utils")
READ_ONLY = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)


@cache
def _output_schema(tool: str) -> dict[str, Any]:
    return findings_type(tool).model_json_schema()


def make_server(toolbox: Toolbox, *, findings: bool = True) -> Server[Any]:
    """Each result carries the text and, as structured content, the `findings`. Only a `ToolError` is a result."""

    async def list_tools(_context: Any, _params: Any) -> types.ListToolsResult:
        tools = [
            types.Tool(
                **vars(spec), output_schema=_output_schema(spec.name) if findings else None, annotations=READ_ONLY
            )
            for spec in toolbox.specs()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(_context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = toolbox.call(params.name, **(params.arguments or {}))
        except ToolError as error:
            return types.CallToolResult(content=[types.TextContent(type="text", text=str(error))], is_error=True)
        text = types.TextContent(type="text", text=result.text)
        return types.CallToolResult(
            content=[text], structured_content=result.findings.model_dump() if findings else None
        )

    server = Server("pulse", version=VERSION, on_list_tools=list_tools, on_call_tool=call_tool)
    server.middleware.clear()  # By default, it traces every call for OpenTelemetry.
    return server


async def serve_stdio(toolbox: Toolbox) -> None:
    server = make_server(toolbox)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())
