"""What a tool is: what it is given, what it gives back, and what else PULSE needs to know of it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, create_model

from pulse_utils.measures.access import SILENCE, Access
from pulse_utils.measures.norms import Norms
from pulse_utils.measures.past import Past
from pulse_utils.study.streams import Stream
from pulse_utils.tools.peers import PeerPool

Findings = TypeVar("Findings", covariant=True)
Arguments = dict[str, Any]
Evidence = dict[str, float]  # Its names appear in the offline model's reasoning. What is unknown is left out.
Streams = dict[str, Stream]
OF_ANSWERS = ("diary", "own_history", *SILENCE)  # the switches that hide any part of a survey


class ToolError(Exception):
    """A mistake in a call. The message goes back to the model, which can try again."""


@dataclass(frozen=True)
class Result(Generic[Findings]):
    """Typed findings, and the same in words."""

    findings: Findings
    text: str


@dataclass(frozen=True)
class Scope:
    """One moment's past, the peers, and the diary written at that moment.

    `streams` are those that the study has, and so the only ones that a schema or a text may name as lacking.
    `cache` is a folder for `recall`.
    """

    past: Past
    peers: PeerPool | None
    diary: str
    streams: Streams
    cache: Path | None = None
    _norms: dict[float | None, Norms] = field(default_factory=dict)

    def norms(self, hours_before: float | None = None) -> Norms:
        if hours_before not in self._norms:
            self._norms[hours_before] = Norms(self.past, hours_before)
        return self._norms[hours_before]


@dataclass(frozen=True)
class Probe:
    """A call that the offline model may make. It can find something only if what it `needs` has data.

    That is a stream, any `sensing`, or the `diary`. Conditions share its findings if they agree on what it `reads`.
    A night's rest ends at a survey, so whatever uses one reads the switches that hide surveys.
    """

    arguments: Arguments = field(default_factory=dict, hash=False)
    needs: str | None = None
    reads: tuple[str, ...] = OF_ANSWERS
    tool: str = ""


@dataclass(frozen=True)
class Tool:
    """The function takes a `Scope`. Its other arguments become the schema, and its docstring is what a model reads."""

    function: Callable[..., Result[Any]]
    needs_sensing: bool = True
    needs_peers: bool = False
    needs_history: bool = False
    # Whether a structured condition is handed its result.
    is_handed_over: bool = False
    # The call whose result is in the first message under `opening: briefing`, if any.
    briefing_call: Arguments | None = None
    # Its required arguments, for a dry run.
    default_call: Callable[[Scope], Arguments] = lambda scope: {}
    # The calls that show all it has, for the `everything` control and `pulse check`. By default, the one above.
    every_call: Callable[[Scope], list[Arguments]] | None = None
    # Schemas of arguments that depend on the study or the condition. None takes an argument away.
    choices: Callable[[Scope], dict[str, Any]] = lambda scope: {}
    # The findings that stay in a run's records, beside the text.
    recorded: tuple[str, ...] = ()
    # For the offline model: the calls that it may make, and the numbers that it takes from their findings.
    probes: Callable[[Streams, Access], list[Probe]] = lambda streams, access: []
    evidence: Callable[[Any], Evidence] = lambda findings: {}

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return " ".join(str(self.function.__doc__).split())

    @cached_property
    def arguments(self) -> type[BaseModel]:
        _scope, *parameters = inspect.signature(self.function).parameters.values()
        fields: dict[str, Any] = {
            one.name: (one.annotation, ... if one.default is one.empty else one.default) for one in parameters
        }
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)

    @cached_property
    def schema(self) -> dict[str, Any]:
        return lean_schema(self.arguments)

    @cached_property
    def findings_type(self) -> type[BaseModel] | None:
        return next(iter(get_args(inspect.signature(self.function).return_annotation)), None)


def lean_schema(model: type[BaseModel]) -> dict[str, Any]:
    """A flat model's JSON schema without titles and null options, which cost tokens on every request."""

    def lean(field: dict[str, Any]) -> dict[str, Any]:
        merged = field.get("anyOf", [{}])[0] | field
        return {key: value for key, value in merged.items() if key not in ("title", "anyOf") and value is not None}

    schema = lean(model.model_json_schema())
    return schema | {"properties": {name: lean(field) for name, field in schema["properties"].items()}}
