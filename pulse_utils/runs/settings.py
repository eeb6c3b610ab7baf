"""The parameters, which `docs/parameters.md` describes.

One rule decides each: its default, then the output folder's, then the condition's file, then `-f`, then `-p`.
"""

import os
import re
from collections.abc import Collection
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError, field_validator, model_validator

from pulse_utils.agent.agent import MAX_TURNS
from pulse_utils.agent.conditions import SWITCHES, Names, Span, TimeOfAsking, condition_files
from pulse_utils.agent.conversation import Usage
from pulse_utils.errors import PulseError, explain, warn
from pulse_utils.measures.access import OwnHistory
from pulse_utils.models import Backend
from pulse_utils.models.backend import ModelSettings
from pulse_utils.project import shipped_or_own
from pulse_utils.study.config import StateRule
from pulse_utils.study.reading import read_text, read_yaml
from pulse_utils.study.streams import CLOCK_TIME, duration

Parameters = dict[str, Any]
PathText = Annotated[str, BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path)]
Chance = Annotated[float, Field(ge=0, le=1)]
Dollars = Annotated[float | None, Field(ge=0)]
Limit = Annotated[float | None, Field(gt=0)]


class Settings(ModelSettings):
    """Every parameter. Those of the model are in `pulse_utils/models/backend.py`, since the providers read them."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    # Data and split
    study: PathText = "demo"
    peer_study: PathText | None = None
    output_dir: PathText | None = None
    seed: int = Field(0, ge=0)
    signal: Chance = 1.0
    state_rule: StateRule | None = None
    min_surveys: PositiveInt = 10
    n_evaluated: int | None = None
    folds: int | None = None
    participants: tuple[int | str, ...] | None = Field(None, min_length=1)
    max_surveys: PositiveInt | None = None

    # The condition. A switch that is None stays as the condition's file has it.
    condition: str = "auto_multi"
    sensing: bool | None = None
    diary: bool | None = None
    agentic: bool | None = None
    own_history: OwnHistory | None = None
    answers_delay: Span | None = None
    answers_for: TimeOfAsking | None = None
    horizon: Span | None = None
    memory: bool | None = None
    peers: bool | None = None
    tools: Names | None = None
    without_tools: Names | None = None
    streams: Names | None = None
    opening: str | None = None
    evidence: str | None = None
    votes: PositiveInt | Literal["agent"] | None = None
    moments: str | None = None

    # The run
    run_name: str | None = None
    repeat: PositiveInt = 1
    max_turns: PositiveInt = MAX_TURNS
    prompts: PathText | None = None
    extra_tools: Names | None = None
    retry_failed: bool = False
    concurrency: PositiveInt = 5
    workers: PositiveInt | None = None
    scheduler: str | None = None

    # Privacy and cost. Prices are for a million tokens.
    dry_run: bool = False
    shareable: bool = False
    mask: bool = True
    mask_terms: PathText | tuple[str, ...] | None = None
    peer_diaries: bool = True
    max_cost_usd: Limit = None
    total_cost_usd: Limit = None
    max_tokens_total: PositiveInt | None = None
    price_input: Dollars = None
    price_output: Dollars = None
    price_cache_read: Dollars = None
    price_cache_write: Dollars = None

    # Analyses
    search: Literal["quick", "full"] = "quick"
    embeddings: PathText | None = Field(None, min_length=1)
    case_participant: int | str | None = None
    case_survey: PositiveInt | None = None
    controls: Names | None = None
    run_silence: bool = False
    precision: float = Field(0.5, gt=0, le=1)
    group_by: str | None = None
    reference_run: str | None = None
    output_dirs: Names | None = None

    # Advice, and a trial
    opportunity: Names | None = None
    act_above: Chance | None = None
    log: PathText | None = None
    daily_cap: PositiveInt = 1
    min_gap: str = "2h"
    quiet_hours: str = "22:00-08:00"
    stale_after: str = "48h"
    treat_probability: Chance = 0.5
    treat_probability_wait: Chance = 0
    deadline: str = "10min"

    @field_validator("participants", mode="before")
    @classmethod
    def _list_of_ids(cls, ids: Any) -> Any:
        if isinstance(ids, str):
            return [part.strip() for part in ids.split(",") if part.strip()]
        return [ids] if isinstance(ids, int | float) else ids

    @field_validator("run_name")
    @classmethod
    def _is_a_folder_name(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ValueError(f"{name!r} cannot name a folder. Use letters, digits, dots, dashes and underscores.")
        return name

    @field_validator("min_gap", "stale_after", "deadline")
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

    @model_validator(mode="after")
    def _go_together(self) -> Self:
        for name in ("max_cost_usd", "total_cost_usd"):
            if getattr(self, name) and Backend(self.model).is_remote and self.cost_usd(Usage()) is None:
                raise ValueError(f"{name} needs prices. Set price_input and price_output, or use max_tokens_total.")
        if self.peer_study and (self.folds, self.n_evaluated) != (None, None):
            raise ValueError("with peer_study everyone eligible is evaluated. Set folds and n_evaluated to None.")
        if self.mask_terms and not self.mask:
            raise ValueError("mask_terms is set, but mask is false. Leave one of them out.")
        return self

    def pick(self, *names: str) -> Parameters:
        """Those of these parameters that have a value."""
        return self.model_dump(include=set(names), exclude_none=True)

    def terms(self) -> list[str]:
        """What `mask_terms` names: it is a list, or else a file with one on each line."""
        if not isinstance(self.mask_terms, str):
            return list(self.mask_terms or ())
        if not (path := Path(self.mask_terms).expanduser()).is_file():
            raise PulseError(f"mask_terms: there is no file {path}. Name one with a term on each line, or give a list.")
        return [line.strip() for line in read_text(path).splitlines() if line.strip()]

    def cost_usd(self, usage: Usage) -> float | None:
        """What a `usage` costs, or None without prices. The cache's prices default to the highest usual ones."""
        if self.price_input is None or self.price_output is None:
            return None
        read = self.price_input if self.price_cache_read is None else self.price_cache_read
        write = 1.25 * self.price_input if self.price_cache_write is None else self.price_cache_write
        cached = read * usage.cache_read_tokens + write * usage.cache_write_tokens
        return (self.price_input * usage.input_tokens + self.price_output * usage.output_tokens + cached) / 1e6

    def spending(self, usage: Usage, usd: float = 0) -> str:
        """A `usage` in words: its tokens, and what they cost in `usd`, or else at these prices if there are any."""
        cost = usd or self.cost_usd(usage)
        return f"{usage.tokens:,} tokens" + ("" if cost is None else f" (${cost:,.{2 if cost >= 0.1 else 4}f})")


DEFAULTS = Settings()


def without_none(parameters: Parameters) -> Parameters:
    """A parameter that is None counts as not given. A misspelt one stays, to be refused."""
    return {name: value for name, value in parameters.items() if value is not None or name not in Settings.model_fields}


def parse_settings(parameters: Parameters, place: str = "Parameters") -> Settings:
    """Check `parameters`. An error begins with their `place`."""
    try:
        return Settings.model_validate(without_none(parameters))
    except ValidationError as error:
        raise PulseError(f"{place}: {explain(error, Settings.model_fields)}") from None


def gather_parameters(files: list[Path], pairs: list[tuple[str, str]]) -> Parameters:
    """What a command was given. Later `files` override earlier ones, and `pairs` of name and value override both."""
    parameters: Parameters = {}
    for path in files:
        parameters |= read_yaml(shipped_or_own(path))
    parameters |= {name: None if value == "None" else value for name, value in pairs}
    # None cancels what an output folder keeps.
    return dict.fromkeys(parameters) | parse_settings(parameters).model_dump(mode="json", exclude_unset=True)


def parameters_in_file(condition: str | None) -> Parameters:
    """What a condition's file sets beside its switches, which `load_condition` reads."""
    path = condition_files().get(condition or "")
    stored = read_yaml(path) if path else {}
    parse_settings(dict.fromkeys(stored), str(path))  # Raises for a misspelt name.
    return without_none({name: value for name, value in stored.items() if name not in ("condition", *SWITCHES)})


def say_unused(command: str, given: Parameters, used: Collection[str]) -> None:
    """Warn of parameters that were `given` and are not `used`. One file often serves several commands."""
    others = parse_settings({name: value for name, value in given.items() if name not in used})
    if unused := others.model_dump(exclude_defaults=True):
        warn(f"{command} does not use {', '.join(unused)}.")
