"""The notebook parameters. `docs/parameters.md` describes each."""

import re
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from pulse_utils.agent.agent import MAX_TURNS
from pulse_utils.agent.conditions import Amount, Moments, Names, Votes
from pulse_utils.agent.offline import OFFLINE
from pulse_utils.errors import PulseError, explain
from pulse_utils.project import SHIPPED
from pulse_utils.study.config import StateRule
from pulse_utils.study.files import read_yaml
from pulse_utils.tools.access import OwnHistory

# These shape a request to a language model, and mean nothing to the offline one.
REQUEST_SETTINGS = ("max_tokens", "force_tool", "tool_hint")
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
    force_tool: bool = False
    tool_hint: str | None = None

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

    @field_validator("study", "output_dir", "embeddings", mode="before")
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
        is_shipped = not path.exists() and path.parts[:1] == ("params",) and (SHIPPED / path).is_file()
        content = read_yaml(SHIPPED / path if is_shipped else path) or {}
        if not isinstance(content, dict):
            raise PulseError(f"{path}: expected lines of `name: value`, as in `study: demo`.")
        parameters |= content
    parameters |= {name: None if value == "None" else value for name, value in pairs}
    return parse_settings(parameters).model_dump(mode="json", exclude_unset=True)
