"""A condition says what the model is given. The loop never asks for its name."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from pulse_utils.errors import PulseError, explain, suggest
from pulse_utils.measures.access import AT_ONCE, TIMING, OwnHistory, one_spelling, time_of_asking
from pulse_utils.project import project_files
from pulse_utils.study.reading import read_yaml
from pulse_utils.tools import Access, Past, PeerPool, Toolbox
from pulse_utils.tools.tool import Arguments, Tool
from pulse_utils.tools.toolbox import TOOLS, check_tool_names

CONDITIONS = ("struct_sense", "struct_multi", "auto_sense", "auto_multi", "callm")
DEFINING = ("sensing", "diary", "agentic")
# These make another kind of condition, so that one with a file has them only if its file says so.
CONTROLLING = ("evidence", "votes", "moments")
ITS_OWN = (*DEFINING, *CONTROLLING, "opening")  # No other condition takes these over.
FEW_CONTROLS = ("everything", "no_history", "no_sensing", "silent_day")


def _as_names(value: Any) -> Any:
    names = [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value
    return sorted(set(names)) if isinstance(names, list | tuple) and all(isinstance(n, str) for n in names) else names


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]  # a list, or names separated by commas
Span = Annotated[str, BeforeValidator(one_spelling)]
TimeOfAsking = Annotated[str, BeforeValidator(time_of_asking)]


class Condition(BaseModel):
    """One file of `params/conditions/` or `params/controls/`.

    Every field but the name is a switch, and so a notebook parameter too. `tools` and `streams` are allow-lists, and
    None allows all.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, validate_by_name=True)

    name: str = Field(alias="condition", min_length=1)
    sensing: bool
    diary: bool
    agentic: bool
    own_history: OwnHistory = "all"
    answers_delay: Span = AT_ONCE
    answers_for: TimeOfAsking | None = None
    horizon: Span = AT_ONCE
    memory: bool = True
    peers: bool = True
    tools: Names | None = None
    without_tools: Names | None = None
    streams: Names | None = None
    opening: Literal["plain", "briefing"] = "plain"
    evidence: Literal["summary", "everything"] = "summary"
    votes: PositiveInt | Literal["agent"] = 1
    moments: Literal["answered", "skipped"] = "answered"

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.agentic and self.evidence == "everything":
            raise ValueError("an agentic condition fetches its own evidence. Set agentic to false, or drop evidence.")
        if self.opening == "briefing" and not self.agentic:
            raise ValueError("opening is for an agentic condition. Name one, such as auto_briefed, or drop opening.")
        if self.follows_the_agent and not self.sensing:
            raise ValueError("votes: agent and moments: skipped follow an agent, and those have sensing. Turn it on.")
        if self.votes == "agent" and self.moments == "skipped":
            raise ValueError("the agent made no calls at skipped moments. Give votes a number.")
        return self

    @property
    def follows_the_agent(self) -> bool:
        """Whether it needs the agent's run first."""
        return self.votes == "agent" or self.moments == "skipped"

    @property
    def shared_switches(self) -> dict[str, Any]:
        """Those that any of the five conditions can take."""
        return self.model_dump(exclude={"name", *DEFINING, *CONTROLLING})

    def twin(self, agentic: bool) -> str:
        """The cell of the factorial that has the diary if this condition does."""
        return f"{'auto' if agentic else 'struct'}_{'multi' if self.diary else 'sense'}"

    @property
    def access(self) -> Access:
        """What `Past` may show under it."""
        timing = {name: getattr(self, name) for name in TIMING}
        return Access(self.diary, self.own_history, self.streams if self.sensing else (), **timing)

    def toolbox(
        self, past: Past, peers: PeerPool, diary: str, extra: Sequence[Tool] = (), cache: Path | None = None
    ) -> Toolbox:
        """The tools that an agentic model may call, or whose results a structured one is handed."""
        tools = [name for name in TOOLS if self.tools is None or name in self.tools]
        if not self.agentic and self.evidence == "summary":
            tools = [name for name in tools if TOOLS[name].is_handed_over]
        extra = [tool for tool in extra if self.offers(tool.name)]
        # The peers show which streams the study has, so every survey of a fold gets the same schemas.
        return Toolbox(past, peers if self.peers else None, diary, tools, extra, peers.streams or past.available, cache)

    def offers(self, extra_tool: str) -> bool:
        """Whether a user's own tool is on offer. `tools` limits only the built-in ones."""
        return self.agentic and extra_tool not in (self.without_tools or ())

    def handed_calls(self, toolbox: Toolbox) -> list[tuple[str, Arguments]]:
        """The calls whose results are in the first prompt."""
        if self.agentic:
            calls = {name: toolbox.tools[name].briefing_call for name in toolbox.names if self.opening == "briefing"}
            return [(name, arguments) for name, arguments in calls.items() if arguments is not None]
        return toolbox.every_call() if self.evidence == "everything" else [(name, {}) for name in toolbox.names]

    def resolved(self, extra_tools: Collection[str]) -> "Condition":
        """With `tools` as the built-in ones that are left."""
        check_tool_names([*(self.tools or ()), *(self.without_tools or ())], extra_tools)
        removed = set(self.without_tools or ()) & set(TOOLS)
        if self.tools is None and not removed:
            return self
        allowed = set(TOOLS) if self.tools is None else set(TOOLS) & set(self.tools)
        return self.model_copy(update={"tools": tuple(sorted(allowed - removed))})


SWITCHES = tuple(field for field in Condition.model_fields if field != "name")


def control_files() -> dict[str, Path]:
    """The files of `params/controls/`, by name."""
    return project_files("params/controls", "*.yaml")


def condition_files() -> dict[str, Path]:
    """The file of each condition and control, by name."""
    return control_files() | project_files("params/conditions", "*.yaml")


def choose_controls(names: tuple[str, ...] | None) -> list[str]:
    """The controls that the `controls` parameter asks for."""
    files = control_files()
    for name in names or ():
        if name not in (*files, "all", "none"):
            raise PulseError(
                f"controls: there is no params/controls/{name}.yaml. {suggest(name, [*files, 'all', 'none'])}"
            )
    return [name for name in sorted(files) if {name, "all"} & set(FEW_CONTROLS if names is None else names)]


def load_condition(name: str, *, extra_tools: Collection[str] = (), **switches: Any) -> Condition:
    """The condition of that `name`, with any of the `switches` that is not None in place of its file's.

    `extra_tools` names the user's own tools, which a switch may then name too.
    """
    files = condition_files()
    given = {switch: value for switch, value in switches.items() if value is not None}
    if name not in files and not set(DEFINING) <= set(given):
        raise PulseError(
            f"condition: there is no params/conditions/{name}.yaml. {suggest(name, files)} "
            f"A condition of your own needs {', '.join(DEFINING)}."
        )
    place = str(files.get(name, f"condition {name}"))
    stored = read_yaml(files[name]) if name in files else {}
    # The file may hold other notebook parameters, which are the run's to obey.
    stored = {switch: value for switch, value in stored.items() if switch in SWITCHES}
    fixed = {switch: Condition.model_fields[switch].default for switch in CONTROLLING if name in files}
    is_control = name in files and files[name].parent.name == "controls"
    fixed |= {switch: value for switch, value in stored.items() if is_control or switch in ITS_OWN}
    try:
        condition = Condition.model_validate(stored | given | {"condition": name})
        defined = Condition.model_validate(stored | given | fixed | {"condition": name})
    except ValidationError as error:
        raise PulseError(f"{place}: {explain(error, SWITCHES)}") from None
    for switch in fixed:
        if getattr(condition, switch) != getattr(defined, switch):
            raise PulseError(
                f"{switch} is {getattr(condition, switch)}, but {name} is defined with {fixed[switch]}, so its "
                "results would be mislabelled. Pass one condition file only, or give your condition a new name."
            )
    return condition.resolved(extra_tools)
