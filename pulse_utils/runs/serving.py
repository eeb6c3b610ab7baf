"""The tools that `pulse serve` offers: what an agent would have under the same parameters."""

from typing import Any

from pulse_utils.agent import load_condition
from pulse_utils.agent.conditions import condition_files
from pulse_utils.agent.masking import Masker
from pulse_utils.runs.models import peers_of
from pulse_utils.runs.parameters.design import open_study
from pulse_utils.runs.parameters.unused import check_file_is_obeyed, say_unused, settings_under
from pulse_utils.study.splits import eligible_participants
from pulse_utils.tools import Past, Toolbox

SWITCHES = {"sensing", "diary", "agentic", "own_history", "peers", "tools", "streams"}
USED = (*SWITCHES, "study", "seed", "signal", "state_rule", "min_surveys", "condition", "mask", "mask_terms")


def toolbox_to_serve(study: str, participant: str, at: str, parameters: dict[str, Any]) -> Toolbox:
    loaded, settings, _ = open_study(study, parameters)
    settings = settings_under(settings.condition, settings)
    check_file_is_obeyed(settings.condition, settings)
    say_unused("pulse serve", settings, (*USED, "peer_diaries"))
    # Nothing is labelled here, so any switch may differ from the condition's file.
    switches = settings.model_dump(include=SWITCHES, exclude_none=True)
    named = load_condition(settings.condition, **({} if settings.condition in condition_files() else switches))
    condition = named.model_copy(update=switches)
    settings.masker()  # Raises for terms without masking.
    if settings.mask:  # whatever `model` says, since the client may be a remote one
        loaded = Masker(settings.terms()).study(loaded)
    min_surveys = settings.min_surveys if "min_surveys" in settings.model_fields_set else 1
    peers = peers_of(loaded, set(eligible_participants(loaded, min_surveys)) - {participant}, condition, settings)
    return condition.toolbox(Past(loaded, participant, at, condition.access), peers, "")
