"""The tools bound to one past: which are offered, their schemas, and calling them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pulse_utils.errors import PulseError, explain, suggest
from pulse_utils.measures.past import Past
from pulse_utils.tools.peers import PeerPool
from pulse_utils.tools.tool import Arguments, Result, Scope, Tool, ToolError

# Each is a file in this folder, which ends with its `TOOL`.
TOOL_NAMES = (
    "get_daily_summary",
    "get_behavioral_timeline",
    "query_sensing",
    "query_raw_events",
    "compare_to_baseline",
    "get_receptivity_history",
    "find_similar_days",
    "find_peer_cases",
)
TOOLS: dict[str, Tool] = {name: import_module(f"pulse_utils.tools.{name}").TOOL for name in TOOL_NAMES}
TEXT_LIMIT = 16_000


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    input_schema: dict[str, Any]


def check_tool_names(names: Collection[str], extra: Collection[str] = ()) -> None:
    for name in names:
        if name not in TOOLS and name not in extra:
            raise PulseError(f"tools: {name} is not a tool. {suggest(name, [*TOOLS, *extra])}")


class Toolbox:
    """The eight tools for one moment, and any `extra` ones. `tools` is an allow-list of the eight.

    Without `peers` there is no peer search. `diary` is the entry written at that moment. `streams` are those that the
    study has. A tool that could find nothing in this study and condition can be called, but is not among `names`.
    `cache` is for PULSE's own runs.
    """

    def __init__(
        self,
        past: Past,
        peers: PeerPool | None = None,
        diary: str = "",
        tools: Collection[str] | None = None,
        extra: Sequence[Tool] = (),
        streams: Collection[str] | None = None,
        cache: Path | None = None,
    ) -> None:
        check_tool_names(tools or ())
        present = {name: spec for name, spec in past.streams.items() if streams is None or name in streams}
        self.scope = Scope(past, peers, diary if past.has_a_diary else "", present, cache)
        allowed = [tool for name, tool in TOOLS.items() if tools is None or name in tools]
        self.tools = {
            tool.name: tool
            for tool in [*allowed, *extra]
            if (past.streams or not tool.needs_sensing) and (peers is not None or not tool.needs_peers)
        }
        has_history = bool(past.access.visible_items(past.config))
        self.names = [
            name
            for name, tool in self.tools.items()
            if (present or not tool.needs_sensing) and (has_history or not tool.needs_history)
        ]

    def call(self, tool: str, /, **arguments: Any) -> Result[Any]:
        """Run a tool with its `arguments`. A mistake in the call raises `ToolError`."""
        if tool not in self.tools:
            raise ToolError(f"There is no tool named {tool}. {suggest(tool, self.names)}")
        form = self.tools[tool].arguments
        try:
            # Models often send null for an argument that they mean to leave out.
            checked = form.model_validate({name: value for name, value in arguments.items() if value is not None})
        except ValidationError as error:
            raise ToolError(f"{tool}: {explain(error, form.model_fields)}") from None
        result = self.tools[tool].function(self.scope, **dict(checked))
        if len(result.text) <= TEXT_LIMIT:
            return result
        start = result.text[:TEXT_LIMIT].rsplit("\n", 1)[0]
        note = f"The rest is cut: a result has {TEXT_LIMIT:,} characters at most. Ask for less."
        return Result(result.findings, f"{start}\n{note}")

    def every_call(self) -> list[tuple[str, Arguments]]:
        """Each tool on every stream, metric and mode that has data."""
        calls = []
        for name in self.names:
            tool = self.tools[name]
            own = tool.every_call(self.scope) if tool.every_call else [tool.default_call(self.scope)]
            calls += [(name, arguments) for arguments in own]
        return calls

    def specs(self) -> list[ToolSpec]:
        """What a model is told. It depends on none of the person's data, so it is the same for every survey."""
        specs = []
        for name in self.names:
            tool = self.tools[name]
            properties = tool.schema["properties"] | tool.choices(self.scope)
            properties = {argument: schema for argument, schema in properties.items() if schema is not None}
            specs.append(ToolSpec(name, tool.description, tool.schema | {"properties": properties}))
        return specs
