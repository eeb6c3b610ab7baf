"""No parameter is dropped in silence: each is obeyed, refused, or said to be unused."""

from collections.abc import Collection
from typing import Any

from pulse_utils.agent.conditions import SWITCHES, condition_files
from pulse_utils.agent.offline import OFFLINE
from pulse_utils.errors import PulseError, closest, warn
from pulse_utils.runs.parameters.settings import REQUEST_SETTINGS, Settings, parse_settings
from pulse_utils.study.reading import read_yaml

BUDGET = ("max_cost_usd", "max_tokens_total", "price_input", "price_output", "price_cache_read", "price_cache_write")
CONNECTION = ("base_url", "api_key_env", "timeout_s", "max_retries")
DECIDING = ("max_turns", "peer_diaries", *REQUEST_SETTINGS)
# What a condition's file may set for its own run, beside the switches.
FOR_ONE_RUN = (*DECIDING, *BUDGET, "concurrency", "timeout_s", "max_retries")
DEFAULTS = Settings()


def parameters_in_file(condition: str) -> dict[str, Any]:
    """Those of a condition's file that are not switches."""
    path = condition_files().get(condition)
    stored = read_yaml(path) if path else {}
    return {name: value for name, value in stored.items() if name != "condition" and not closest(name, SWITCHES)}


def settings_under(condition: str, settings: Settings) -> Settings:
    """With what the condition's file sets for its own run, where the parameters leave that at its default."""
    own = {
        name: value
        for name, value in parameters_in_file(condition).items()
        if name in FOR_ONE_RUN and getattr(settings, name) == getattr(DEFAULTS, name)
    }
    return _parsed(condition, settings.model_dump(exclude_unset=True) | own) if own else settings


def check_file_is_obeyed(condition: str, settings: Settings) -> None:
    """A parameter may override the file's, unless that would mislabel a control."""
    own = parameters_in_file(condition)
    wanted = _parsed(condition, settings.model_dump(exclude_unset=True) | own)
    for name in own:
        path, used = condition_files()[condition], getattr(settings, name)
        is_overridden = used != getattr(DEFAULTS, name) and not (name in DECIDING and path.parent.name == "controls")
        if used != getattr(wanted, name) and not is_overridden:
            raise PulseError(
                f"{path}: it sets {name} to {own[name]}, but this run has {used}. "
                "Pass the file with -f and nothing that overrides it, or take that line out."
            )


def _parsed(condition: str, parameters: dict[str, Any]) -> Settings:
    try:
        return parse_settings(parameters)
    except PulseError as error:
        raise PulseError(f"{condition_files()[condition]}: {error}") from None


def say_unused(command: str, settings: Settings, used: Collection[str]) -> None:
    """One file of parameters often serves several commands, so this is no error."""
    given = [name for name, value in settings if value != getattr(DEFAULTS, name)]
    if unused := [name for name in given if name not in used]:
        warn(f"{command} does not use {', '.join(unused)}.")
    for_a_server = [name for name in given if name in used and name in (*CONNECTION, *REQUEST_SETTINGS)]
    if for_a_server and settings.model == OFFLINE and not settings.dry_run:
        warn(f"The offline model does not use {', '.join(for_a_server)}. To use a language model, name it in model.")
