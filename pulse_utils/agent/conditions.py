"""A condition says what the model is given. The loop never asks for its name."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from pulse_utils.errors import PulseError, closest, explain, suggest
from pulse_utils.project import project_files
from pulse_utils.study.files import read_yaml
from pulse_utils.tools import Access, Past, PeerPool, Toolbox
from pulse_utils.tools.access import OwnHistory
from pulse_utils.tools.toolbox import check_tool_names

CONDITIONS = ("struct_sense", "struct_multi", "auto_sense", "auto_multi", "callm")
DEFINING = ("sensing", "diary", "agentic")
# What a structured condition is handed, each with its default arguments.
STRUCTURED_EVIDENCE = ("get_daily_summary", "find_peer_cases")


def _as_names(value: Any) -> Any:
    names = [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value
    return sorted(set(names)) if isinstance(names, list | tuple) and all(isinstance(n, str) for n in names) else names


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]  # a list, or names separated by commas


class Condition(BaseModel):
    """One file of `params/conditions/`. `tools` and `streams` are allow-lists, and None allows all."""

    model_config = ConfigDict(extra="forbid", frozen=True, validate_by_name=True)

    name: str = Field(alias="condition", min_length=1)
    sensing: bool
    diary: bool
    agentic: bool
    own_history: OwnHistory = "all"
    memory: bool = True
    peers: bool = True
    tools: Names | None = None
    streams: Names | None = None

    @property
    def access(self) -> Access:
        return Access(diary=self.diary, own_history=self.own_history, streams=self.streams if self.sensing else ())

    def toolbox(self, past: Past, peers: PeerPool, diary: str) -> Toolbox:
        """The tools that an agentic model may call, or whose results a structured one is handed."""
        tools = self.tools
        if not self.agentic:
            tools = tuple(tool for tool in STRUCTURED_EVIDENCE if tools is None or tool in tools)
        return Toolbox(past, peers if self.peers else None, diary, tools)


SWITCHES = tuple(field for field in Condition.model_fields if field != "name")


def load_condition(name: str, **switches: Any) -> Condition:
    """The condition of that name, with any switch that is not None in place of its file's."""
    files = project_files("params/conditions", "*.yaml")
    given = {switch: value for switch, value in switches.items() if value is not None}
    if name not in files and not set(DEFINING) <= set(given):
        raise PulseError(
            f"condition: there is no params/conditions/{name}.yaml. {suggest(name, files)} "
            f"A condition of your own needs {', '.join(DEFINING)}."
        )
    place = str(files.get(name, f"condition {name}"))
    stored = read_yaml(files[name]) if name in files else {}
    if not isinstance(stored, dict):
        raise PulseError(f"{place}: expected lines of `name: value`. Start with `condition: {name}`.")
    # The file may hold other notebook parameters, which are papermill's to pass on. A misspelt switch is an error.
    stored = {switch: value for switch, value in stored.items() if closest(switch, SWITCHES)}
    try:
        condition = Condition.model_validate(stored | given | {"condition": name})
    except ValidationError as error:
        raise PulseError(f"{place}: {explain(error, SWITCHES)}") from None
    for switch in DEFINING:
        if switch in stored and getattr(condition, switch) != stored[switch]:
            raise PulseError(
                f"{switch} is {getattr(condition, switch)}, but {name} is defined with {stored[switch]}, so its "
                "results would be mislabelled. Pass one condition file only, or give your condition a new name."
            )
    check_tool_names(condition.tools or ())
    return condition
