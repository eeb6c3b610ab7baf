"""The notebook parameters. `docs/parameters.md` describes each."""

import re
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from pulse_utils.agent.agent import MAX_TURNS
from pulse_utils.agent.conditions import Amount, Moments, Names, Votes
from pulse_utils.agent.conversation import Usage
from pulse_utils.agent.masking import Masker
from pulse_utils.agent.offline import OFFLINE
from pulse_utils.errors import PulseError, explain
from pulse_utils.project import shipped_or_own
from pulse_utils.study.config import StateRule
from pulse_utils.study.reading import read_text, read_yaml
from pulse_utils.tools.access import OwnHistory
from pulse_utils.workers import Workers

# These shape a request to a language model, and mean nothing to the offline one.
REQUEST_SETTINGS = ("max_tokens", "force_tool", "tool_hint")
PRIVACY_SETTINGS = ("mask", "mask_terms", "peer_diaries")
# These shape the notebooks' analyses, and no run.
ANALYSIS_SETTINGS = (
    *("search", "embeddings", "case_participant", "case_survey", "controls"),
    *("opportunity", "precision", "daily_cap", "group_by", "act_above"),
)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    study: str = "demo"
    output_dir: str | None = None
    seed: int = Field(0, ge=0)
    signal: float = Field(1.0, ge=0, le=1)
    state_rule: StateRule | None = None

    min_surveys: int = Field(10, ge=1)
    n_evaluated: int | None = None
    folds: int | None = None
    participants: tuple[int | str, ...] | None = Field(None, min_length=1)
    max_surveys: int | None = Field(None, ge=1)

    condition: str = "auto_multi"
    run_name: str | None = None
    repeat: int = Field(1, ge=1)
    # A switch that is None stays as the condition's file has it.
    sensing: bool | None = None
    diary: bool | None = None
    agentic: bool | None = None
    own_history: OwnHistory | None = None
    memory: bool | None = None
    peers: bool | None = None
    tools: Names | None = None
    streams: Names | None = None
    evidence: Amount | None = None
    votes: Votes | None = None
    moments: Moments | None = None

    model: str = Field(OFFLINE, min_length=1)
    base_url: str | None = None
    api_key_env: str | None = None
    concurrency: int = Field(5, ge=1)
    max_turns: int = Field(MAX_TURNS, ge=1)
    max_tokens: int = Field(8000, ge=1)
    timeout_s: float = Field(600, gt=0)
    max_retries: int = Field(10, ge=0)
    retry_failed: bool = False
    force_tool: bool = False
    tool_hint: str | None = None

    dry_run: bool = False
    mask: bool = True
    mask_terms: str | tuple[str, ...] | None = None
    peer_diaries: bool = True
    max_cost_usd: float | None = Field(None, gt=0)
    max_tokens_total: int | None = Field(None, gt=0)
    # US dollars for a million tokens
    price_input: float | None = Field(None, ge=0)
    price_output: float | None = Field(None, ge=0)
    price_cache_read: float | None = Field(None, ge=0)
    price_cache_write: float | None = Field(None, ge=0)

    workers: int = Field(1, ge=1)
    scheduler: str | None = None

    shareable: bool = False
    search: Literal["quick", "full"] = "quick"
    embeddings: str | None = Field(None, min_length=1)
    case_participant: int | str | None = None
    case_survey: int | None = Field(None, ge=1)
    controls: Names | None = None
    opportunity: Names | None = None
    precision: float = Field(0.5, gt=0, le=1)
    daily_cap: int = Field(1, ge=1)
    group_by: str | None = None
    act_above: float | None = Field(None, ge=0, le=1)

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

    @property
    def spread(self) -> Workers:
        return Workers(self.workers, self.scheduler)

    @model_validator(mode="after")
    def _can_count_the_cost(self) -> Self:
        if self.max_cost_usd and self.model != OFFLINE and self.cost_usd(Usage()) is None:
            raise ValueError("max_cost_usd needs prices. Set price_input and price_output, or use max_tokens_total.")
        return self

    def terms(self) -> list[str]:
        """`mask_terms` is a list, or else a file with one on each line."""
        if not isinstance(self.mask_terms, str):
            return list(self.mask_terms or ())
        if not (path := Path(self.mask_terms).expanduser()).is_file():
            raise PulseError(f"mask_terms: there is no file {path}. Name one with a term on each line, or give a list.")
        return [line.strip() for line in read_text(path).splitlines() if line.strip()]

    def masker(self) -> Masker | None:
        """Nothing is masked for the offline model, which sends nothing."""
        if self.mask_terms and not self.mask:
            raise PulseError("mask_terms is set, but mask is false. Leave one of them out.")
        return Masker(self.terms()) if self.mask and (self.model != OFFLINE or self.dry_run) else None

    @field_validator("study", "output_dir", "embeddings", "mask_terms", mode="before")
    @classmethod
    def _path_as_text(cls, path: Any) -> Any:
        return path.__fspath__() if hasattr(path, "__fspath__") else path

    @field_validator("participants", mode="before")
    @classmethod
    def _list_of_ids(cls, ids: Any) -> Any:
        if isinstance(ids, str):
            return [part.strip() for part in ids.split(",") if part.strip()]
        return [ids] if isinstance(ids, int | float) else ids

    @field_validator("run_name")
    @classmethod
    def _is_a_folder_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"\w[\w.-]*", name):
            raise ValueError(f"{name!r} cannot name a folder. Use letters, digits, dots, dashes and underscores.")
        return name

    @field_validator("base_url")
    @classmethod
    def _is_an_address(cls, url: str | None) -> str | None:
        if url is not None and not (urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname):
            raise ValueError("this is not a server's address. Write it as http://127.0.0.1:8089.")
        if url is not None and (urlsplit(url).username or urlsplit(url).password or urlsplit(url).query):
            raise ValueError("it may hold a secret, which a notebook would show. Pass the key through api_key_env.")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _is_not_the_key(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError("give the name of the environment variable that holds the key, never the key itself.")
        return name


def parse_settings(parameters: dict[str, Any]) -> Settings:
    """A parameter that is None takes its default."""
    given = {
        name: value for name, value in parameters.items() if value is not None or name not in Settings.model_fields
    }
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        raise PulseError(f"Parameters: {explain(error, Settings.model_fields)}") from None


def gather_parameters(files: list[Path], pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """Later files override earlier ones, and pairs override files. A value stays text until its type is known."""
    parameters: dict[str, Any] = {}
    for path in files:
        parameters |= read_yaml(shipped_or_own(path))
    parameters |= {name: None if value == "None" else value for name, value in pairs}
    return parse_settings(parameters).model_dump(mode="json", exclude_unset=True)
