"""The notebook parameters: grouped by concern here, and flat for users. `docs/parameters.md` describes each.

None is dropped in silence. Each is obeyed, refused, or said to be unused.
"""

import re
from collections.abc import Collection
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
    field_validator,
    model_validator,
)

from pulse_utils.agent.agent import MAX_TURNS
from pulse_utils.agent.conditions import SWITCHES, Condition, Names, condition_files
from pulse_utils.agent.conversation import Usage
from pulse_utils.errors import PulseError, closest, explain, warn
from pulse_utils.models import backend_for
from pulse_utils.models.backend import ConnectionSettings, ModelSettings, RequestSettings
from pulse_utils.project import shipped_or_own
from pulse_utils.study.config import StateRule
from pulse_utils.study.reading import read_text, read_yaml
from pulse_utils.study.streams import CLOCK_TIME, duration

PathText = Annotated[str, BeforeValidator(lambda path: path.__fspath__() if hasattr(path, "__fspath__") else path)]


class DataSettings(BaseModel):
    study: PathText = "demo"
    peer_study: PathText | None = None
    output_dir: PathText | None = None
    seed: int = Field(0, ge=0)
    signal: float = Field(1.0, ge=0, le=1)
    state_rule: StateRule | None = None


class SplitSettings(BaseModel):
    min_surveys: int = Field(10, ge=1)
    n_evaluated: int | None = None
    folds: int | None = None
    participants: tuple[int | str, ...] | None = Field(None, min_length=1)
    max_surveys: int | None = Field(None, ge=1)

    @field_validator("participants", mode="before")
    @classmethod
    def _list_of_ids(cls, ids: Any) -> Any:
        if isinstance(ids, str):
            return [part.strip() for part in ids.split(",") if part.strip()]
        return [ids] if isinstance(ids, int | float) else ids


# Every switch of a condition is a parameter too. One that is None stays as the condition's file has it.
_switches: dict[str, Any] = {
    name: (Condition.model_fields[name].rebuild_annotation() | None, None) for name in SWITCHES
}
SwitchSettings: Any = create_model("SwitchSettings", **_switches)


class RunSettings(BaseModel):
    condition: str = "auto_multi"
    run_name: str | None = None
    repeat: int = Field(1, ge=1)
    max_turns: int = Field(MAX_TURNS, ge=1)
    prompts: PathText | None = None
    extra_tools: Names | None = None
    dry_run: bool = False
    retry_failed: bool = False
    concurrency: int = Field(5, ge=1)
    workers: int = Field(1, ge=1)
    scheduler: str | None = None

    @field_validator("run_name")
    @classmethod
    def _is_a_folder_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"\w[\w.-]*", name):
            raise ValueError(f"{name!r} cannot name a folder. Use letters, digits, dots, dashes and underscores.")
        return name


class PrivacySettings(BaseModel):
    mask: bool = True
    mask_terms: PathText | tuple[str, ...] | None = None
    peer_diaries: bool = True

    def terms(self) -> list[str]:
        """`mask_terms` is a list, or else a file with one on each line."""
        if not isinstance(self.mask_terms, str):
            return list(self.mask_terms or ())
        if not (path := Path(self.mask_terms).expanduser()).is_file():
            raise PulseError(f"mask_terms: there is no file {path}. Name one with a term on each line, or give a list.")
        return [line.strip() for line in read_text(path).splitlines() if line.strip()]


class BudgetSettings(BaseModel):
    max_cost_usd: float | None = Field(None, gt=0)
    total_cost_usd: float | None = Field(None, gt=0)
    max_tokens_total: int | None = Field(None, gt=0)
    # US dollars for a million tokens
    price_input: float | None = Field(None, ge=0)
    price_output: float | None = Field(None, ge=0)
    price_cache_read: float | None = Field(None, ge=0)
    price_cache_write: float | None = Field(None, ge=0)

    def cost_usd(self, usage: Usage) -> float | None:
        """None without prices. Cached tokens that have no price of their own cost as much as input."""
        if self.price_input is None or self.price_output is None:
            return None
        read, write = (
            self.price_input if own is None else own for own in (self.price_cache_read, self.price_cache_write)
        )
        cached = read * usage.cache_read_tokens + write * usage.cache_write_tokens
        return (self.price_input * usage.input_tokens + self.price_output * usage.output_tokens + cached) / 1e6

    def spending(self, usage: Usage) -> str:
        cost = self.cost_usd(usage)
        return f"{usage.tokens:,} tokens" + ("" if cost is None else f" (${cost:,.{2 if cost >= 0.1 else 4}f})")


class ProtocolSettings(BaseModel):
    """When a trial may treat someone, and with what chance."""

    daily_cap: int = Field(1, ge=1)
    min_gap: str = "2h"
    quiet_hours: str = "22:00-08:00"
    stale_after: str = "48h"
    treat_probability: float = Field(0.5, ge=0, le=1)
    treat_probability_wait: float = Field(0, ge=0, le=1)

    @field_validator("min_gap", "stale_after")
    @classmethod
    def _is_a_span(cls, span: str) -> str:
        if duration(span) < timedelta(0):
            raise ValueError(f"{span} is negative. Write it as 90min or 2h.")
        return span

    @field_validator("quiet_hours")
    @classmethod
    def _are_clock_times(cls, hours: str) -> str:
        if hours.lower() == "none":
            return "none"
        ends = re.split(r"\s*[-\u2013]\s*", hours.strip())
        if len(ends) != 2 or not all(re.fullmatch(CLOCK_TIME, end) for end in ends):
            raise ValueError(f"{hours!r} is not a span of the day. Write it as 22:00-08:00, or none.")
        start, end = (end.zfill(5) for end in ends)
        if start == end:
            raise ValueError(f"{hours} could mean never or always. For no quiet hours, write none.")
        return f"{start}-{end}"


class AnalysisSettings(ProtocolSettings):
    """These shape the notebooks' analyses and a trial's decisions, and no run."""

    search: Literal["quick", "full"] = "quick"
    embeddings: PathText | None = Field(None, min_length=1)
    case_participant: int | str | None = None
    case_survey: int | None = Field(None, ge=1)
    controls: Names | None = None
    opportunity: Names | None = None
    precision: float = Field(0.5, gt=0, le=1)
    log: PathText | None = None
    group_by: str | None = None
    reference_run: str | None = None
    output_dirs: Names | None = None
    act_above: float | None = Field(None, ge=0, le=1)


class Settings(
    AnalysisSettings,
    BudgetSettings,
    PrivacySettings,
    ModelSettings,
    SwitchSettings,
    RunSettings,
    SplitSettings,
    DataSettings,
):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    shareable: bool = False

    @model_validator(mode="after")
    def _go_together(self) -> Self:
        for name in ("max_cost_usd", "total_cost_usd"):
            if getattr(self, name) and backend_for(self).is_remote and self.cost_usd(Usage()) is None:
                raise ValueError(f"{name} needs prices. Set price_input and price_output, or use max_tokens_total.")
        for name in ("folds", "n_evaluated"):
            if self.peer_study and getattr(self, name) is not None:
                raise ValueError(
                    f"with peer_study everyone eligible is evaluated, so there is no {name}. Set it to None."
                )
        if self.mask_terms and not self.mask:
            raise ValueError("mask_terms is set, but mask is false. Leave one of them out.")
        return self


DEFAULTS = Settings()
# Beside its switches, a condition's file may set these for its own run. The first ones decide its results.
DECIDING = ("max_turns", "peer_diaries", "max_tokens", "effort", "force_tool", "tool_hint")
FOR_ONE_RUN = {*DECIDING, *BudgetSettings.model_fields, "concurrency", "timeout_s", "max_retries"} - {"total_cost_usd"}


def parse_settings(parameters: dict[str, Any], place: str = "Parameters") -> Settings:
    """A parameter that is None takes its default."""
    given = {
        name: value for name, value in parameters.items() if value is not None or name not in Settings.model_fields
    }
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        raise PulseError(f"{place}: {explain(error, Settings.model_fields)}") from None


def gather_parameters(files: list[Path], pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """Later files override earlier ones, and pairs override files. A value stays text until its type is known."""
    parameters: dict[str, Any] = {}
    for path in files:
        parameters |= read_yaml(shipped_or_own(path))
    parameters |= {name: None if value == "None" else value for name, value in pairs}
    return parse_settings(parameters).model_dump(mode="json", exclude_unset=True)


def parameters_in_file(condition: str) -> dict[str, Any]:
    """Those of a condition's file that are not switches."""
    path = condition_files().get(condition)
    stored = read_yaml(path) if path else {}
    return {name: value for name, value in stored.items() if name != "condition" and not closest(name, SWITCHES)}


def settings_under(condition: str, settings: Settings) -> Settings:
    """With what the condition's file sets for its own run, unless the parameters do."""
    own = {name: value for name, value in parameters_in_file(condition).items() if name in FOR_ONE_RUN}
    place = str(condition_files().get(condition))
    return parse_settings(own | settings.model_dump(exclude_unset=True), place) if own else settings


def check_file_is_obeyed(condition: str, settings: Settings) -> None:
    """A parameter may override the file's, unless that would mislabel a control."""
    own, path = parameters_in_file(condition), condition_files().get(condition, Path())
    wanted = parse_settings(settings.model_dump(exclude_unset=True) | own, str(path))
    for name in own:
        is_overridden = name in settings.model_fields_set and not (name in DECIDING and path.parent.name == "controls")
        if getattr(settings, name) != getattr(wanted, name) and not is_overridden:
            raise PulseError(
                f"{path}: it sets {name} to {own[name]}, but this run has {getattr(settings, name)}. "
                "Pass the file with -f and nothing that overrides it, or take that line out."
            )


def say_unused(command: str, settings: Settings, used: Collection[str]) -> None:
    """One file of parameters often serves several commands, so this is no error."""
    given = [name for name, value in settings if value != getattr(DEFAULTS, name)]
    unused = [name for name in given if name not in used]
    if unused:
        warn(f"{command} does not use {', '.join(unused)}.")
    for_a_server = {*ConnectionSettings.model_fields, *RequestSettings.model_fields} & set(given) & set(used)
    if for_a_server and not backend_for(settings).is_remote and not settings.dry_run:
        names = ", ".join(sorted(for_a_server))
        warn(f"The {backend_for(settings).name} model does not use {names}. To use a language model, name it in model.")
