"""The tools bound to one past: which are offered, their schemas, and calling them."""

import inspect
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from pulse_utils.errors import PulseError, explain, suggest
from pulse_utils.study.streams import KINDS
from pulse_utils.tools.features.metrics import LAST_NIGHT, metric_names
from pulse_utils.tools.past import Past
from pulse_utils.tools.peers import PeerPool
from pulse_utils.tools.queries import TOOLS
from pulse_utils.tools.scope import Result, Scope, ToolError

TEXT_LIMIT = 16_000
WORK_WITHOUT_SENSING = ("get_receptivity_history", "find_peer_cases")
DESCRIPTIONS = {name: " ".join(str(tool.__doc__).split()) for name, tool in TOOLS.items()}


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    input_schema: dict[str, Any]


@cache
def _arguments(tool: str) -> type[BaseModel]:
    _, *parameters = inspect.signature(TOOLS[tool]).parameters.values()
    fields: dict[str, Any] = {p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters}
    return create_model(tool, __config__=ConfigDict(extra="forbid"), **fields)


@cache
def findings_type(tool: str) -> type[BaseModel]:
    return get_args(inspect.signature(TOOLS[tool]).return_annotation)[0]


def lean_schema(model: type[BaseModel]) -> dict[str, Any]:
    """A flat model's JSON schema without titles and null options, which cost tokens on every request."""

    def lean(field: dict[str, Any]) -> dict[str, Any]:
        merged = field.get("anyOf", [{}])[0] | field
        return {key: value for key, value in merged.items() if key not in ("title", "anyOf") and value is not None}

    schema = lean(model.model_json_schema())
    return schema | {"properties": {name: lean(field) for name, field in schema["properties"].items()}}


@cache
def _argument_schema(tool: str) -> dict[str, Any]:
    return lean_schema(_arguments(tool))


def check_tool_names(tools: Collection[str]) -> None:
    for name in tools:
        if name not in TOOLS:
            raise PulseError(f"tools: {name} is not a tool. {suggest(name, TOOLS)}")


class Toolbox:
    """The eight tools for one moment. Without `peers` there is no peer search, and `tools` is an allow-list.

    `diary` is the entry written at that moment, which a text search matches by default.
    """

    def __init__(
        self, past: Past, peers: PeerPool | None = None, diary: str = "", tools: Collection[str] | None = None
    ) -> None:
        check_tool_names(tools or ())
        self._scope = Scope(past, peers, diary if past.access.diary else "")
        self.names = [
            name
            for name in TOOLS
            if (tools is None or name in tools)
            and (past.streams or name in WORK_WITHOUT_SENSING)
            and (peers is not None or name != "find_peer_cases")
        ]

    def call(self, tool: str, /, **arguments: Any) -> Result[Any]:
        """Run a tool. A mistake in the call raises `ToolError`."""
        if tool not in self.names:
            raise ToolError(f"There is no tool named {tool}. {suggest(tool, self.names)}")
        model = _arguments(tool)
        try:
            # Models often send null for an argument that they mean to leave out.
            checked = model.model_validate({name: value for name, value in arguments.items() if value is not None})
        except ValidationError as error:
            raise ToolError(f"{tool}: {explain(error, model.model_fields)}") from None
        result = TOOLS[tool](self._scope, **dict(checked))
        if len(result.text) <= TEXT_LIMIT:
            return result
        cut = result.text[:TEXT_LIMIT].rpartition("\n")[0]
        return Result(
            result.findings, f"{cut}\nThe rest is cut: a result has {TEXT_LIMIT:,} characters at most. Ask for less."
        )

    def specs(self) -> list[ToolSpec]:
        """What a model is told. It depends on settings and never on data, so it is the same for every survey."""
        return [ToolSpec(name, DESCRIPTIONS[name], self._schema(name)) for name in self.names]

    def _schema(self, tool: str) -> dict[str, Any]:
        past, schema = self._scope.past, _argument_schema(tool)
        properties = dict(schema["properties"])
        if "modality" in properties:
            properties["modality"] = {"type": "string", "enum": list(past.streams)}
        if "metric" in properties:
            names = [name for stream, spec in past.streams.items() for name in metric_names(stream, spec)]
            names += [f"{name}_KIND_minutes" for name, spec in past.streams.items() if spec.label and name not in KINDS]
            properties["metric"] = {"type": "string", "description": ", ".join([LAST_NIGHT, *names])}
        if "search_mode" in properties and not past.access.diary:
            properties["search_mode"] = {"type": "string", "enum": ["sensing"]}
            del properties["query"]
        elif "search_mode" in properties and not past.streams:
            properties["search_mode"] = {"type": "string", "enum": ["text"]}
        return schema | {"properties": properties}
