"""What a prediction at any moment needs: the condition to make it under, and advice on whether to act."""

import math
from typing import Any

from pulse_utils.agent import CONDITIONS, Condition
from pulse_utils.agent.agent import Record
from pulse_utils.agent.conditions import SWITCHES
from pulse_utils.errors import PulseError
from pulse_utils.measures.clock import HOUR
from pulse_utils.models.backend import ModelSettings
from pulse_utils.runs.folder import Run
from pulse_utils.runs.settings import Settings
from pulse_utils.runs.setup import Setup
from pulse_utils.study.streams import duration
from pulse_utils.tools import Past

NO_PEERS = "the model has no other participant to learn from. Lower min_surveys, or set peer_study."
NO_OPPORTUNITY = "There is no advice until you say which targets mark a good moment, as in -p opportunity TARGET."
USED_BY_TOOLS = {
    *("study", "peer_study", "output_dir", "seed", "signal", "state_rule", "min_surveys", "condition", *SWITCHES),
    *("prompts", "extra_tools", "mask", "mask_terms", "peer_diaries"),
}
USED_TO_PREDICT = USED_BY_TOOLS | {
    *ModelSettings.model_fields,
    *("max_turns", "workers", "scheduler", "opportunity", "act_above", "stale_after"),
    *("max_cost_usd", "total_cost_usd", "max_tokens_total"),
    *("price_input", "price_output", "price_cache_read", "price_cache_write"),
}


def condition_at_any_moment(setup: Setup, run: Run | None, diary: str) -> Condition:
    """The `setup`'s condition, or else the `run`'s. Without a `diary`, it goes by sensing."""
    if setup.settings.dry_run:
        raise PulseError("dry_run is set, and this needs the model's answer. Use `pulse run` for a dry run.")
    setup.warn_of_unread()
    if run and "condition" not in setup.given:
        condition = run.manifest.condition.model_copy(update=setup.settings.pick(*SWITCHES)).resolved(setup.tool_names)
    else:
        condition = setup.condition()
    if diary and not condition.diary and (not run or setup.given.keys() & {"condition", "diary"}):
        raise PulseError(f"condition: {condition.name} would not read the diary. Leave out one of the two.")
    if condition.votes == "agent":
        raise PulseError(f"{condition.name} takes its votes from the agent's surveys. Name another run or condition.")
    if bool(diary) != condition.diary:
        condition = condition.model_copy(update={"diary": bool(diary), "sensing": True})
        if condition.name in CONDITIONS:  # A control keeps its name, or it would pass for one of the five.
            condition = condition.model_copy(update={"name": condition.twin(condition.agentic)})
    return condition


def hours_since_data(past: Past) -> float | None:
    """The age of the latest record or survey in a person's `past`. None if there has been none."""
    heard = [*map(past.last_record, past.available), *past.survey_times[-1:]]
    return float(past.now - max(heard)) / HOUR if heard else None


def staleness(hours: float | None, settings: Settings) -> str | None:
    """A sentence if data that is so many `hours` old is too old for the `settings`."""
    if hours is None:
        return "Nothing has been recorded yet."
    if hours * 3600 <= duration(settings.stale_after).total_seconds():
        return None
    return f"Nothing has been recorded for {f'{hours / 24:,.0f} days' if hours >= 48 else f'{hours:.1f} hours'}."


def advice_on(record: Record, setup: Setup, quiet_h: float | None = 0) -> dict[str, Any]:
    """The fields of a `Prediction` that say whether to act on a `record`, after `quiet_h` hours with no data."""
    targets, act_above, answer = setup.opportunity, setup.settings.act_above, record.answer
    if answer is None:
        return {"advice_reason": f"There is no prediction ({record.failure})."}
    if obstacle := staleness(quiet_h, setup.settings) if targets else NO_OPPORTUNITY:
        return {"advice_reason": obstacle}
    score = math.prod(map(answer.chance, targets))
    if act_above is None:
        acts = all(answer.binary[target] for target in targets)
        said = (f"{target} {'yes' if answer.binary[target] else 'no'}" for target in targets)
        reason = f"Predicted {', '.join(said)}."
    else:
        acts = score > act_above
        reason = f"The score for {' and '.join(targets)} is {score:.3f}, and act_above is {act_above:g}."
    return {"opportunity_score": round(score, 4), "advice": "act" if acts else "wait", "advice_reason": reason}
