"""One person at any moment: a prediction, with advice on whether to act."""

import math
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from pulse_utils.agent import CONDITIONS, Condition, load_condition
from pulse_utils.agent.agent import Moment, Record
from pulse_utils.agent.conditions import SWITCHES, condition_files
from pulse_utils.agent.loop import Status
from pulse_utils.errors import PulseError, warn
from pulse_utils.measures.clock import HOUR, as_datetime
from pulse_utils.models.backend import OFFLINE, ModelSettings
from pulse_utils.models.connection import connect
from pulse_utils.runs.budget import Budget
from pulse_utils.runs.folder import Run, RunWriter
from pulse_utils.runs.replay import memory_at
from pulse_utils.runs.replies import ReplyLog
from pulse_utils.runs.settings import Settings, say_unused
from pulse_utils.runs.setup import Setup
from pulse_utils.study import Study
from pulse_utils.study.streams import duration
from pulse_utils.tools import Past
from pulse_utils.workers import run_async


class Prediction(BaseModel):
    """`docs/predict.md` describes each field."""

    participant_id: str
    time: datetime
    data: str
    model: str
    condition: str
    switches: dict[str, Any] = {}
    status: Status
    prediction: dict[str, bool] = {}
    scores: dict[str, float] = {}
    probabilities: dict[str, float] = {}
    confidence: float | None = None
    reasoning: str | None = None
    calls: list[str]
    surveys_remembered: int
    hours_since_data: float | None
    opportunity_score: float | None = None
    advice: Literal["act", "wait"] = "wait"
    advice_reason: str


def predict(
    study: str | Path | Study,
    participant: str,
    at: str | datetime,
    diary: str | None = None,
    *,
    run: str | Path | Run | None = None,
    progress: bool = False,
    **parameters: Any,
) -> Prediction:
    """Predict how a `study`'s `participant` would answer a survey opened `at`. With no `diary`, it goes by sensing.

    A `run` lends its switches, its peers, and its memory as that stood then. `parameters` are the notebooks'. With
    `progress`, a fitting shows its bar.
    """
    setup, diary = Setup(study, **parameters), (diary or "").strip()
    past = Past(setup.study, participant, at)
    setup.studies.refuse_doubtful_times()
    if diary and not past.has_a_diary:
        raise PulseError("diary: this study predicts when a prompt is sent, and none is written by then. Leave it out.")
    if hours_since_data(past) is None and not diary and not len(past.answers.time):
        raise PulseError(f"at: nothing of {participant} was recorded before {at}. Check the date, or give a diary.")
    lender = _run_of(setup.study, run.folder if isinstance(run, Run) else Path(run).expanduser()) if run else None
    condition = condition_at_any_moment(setup, lender, diary)
    setup, timing = setup.under(condition.name), condition.access.timing
    past = Past(setup.study, participant, at, condition.access.timing_alone)
    if diary and not past.has_a_diary:
        raise PulseError(f"diary: it would be hidden by {' and '.join(timing)}. Leave out one of the two.")

    if lender and not setup.settings.peer_study:
        split, used = lender.manifest.split, USED_TO_PREDICT - {"min_surveys"}
        peers = set(next((fold for fold in split if participant in fold["evaluated"]), split[0])["training"])
    else:
        peers, used = set(setup.studies.possible_peers(setup.settings.min_surveys)), USED_TO_PREDICT
    say_unused("predict", parameters, used)
    if peers <= {participant} and not setup.backend.is_remote:
        raise PulseError(f"{setup.study.config.name}: {NO_PEERS}")
    agent, model = setup.prepare(condition, peers - {participant}, progress)
    if diary and setup.settings.model == OFFLINE and not agent.peers.has_diaries:
        warn("diary: the offline model learns to read diaries from the peers, who wrote none. It cannot use it.")
    moment = Moment(participant, past.survey_at.tz_convert("UTC"), (setup.mask or str)(diary), reflects=False)
    until, quiet_h = as_datetime(past.answers_until), hours_since_data(past)
    memory = memory_at(until, lender.records(participant) if lender else [], setup.prompts).at(until)

    async def ask_a_server() -> Record:
        async with connect(setup.settings) as connection:
            log = ReplyLog(None, agent, connection, Budget(setup.settings, setup.output_dir))
            return await log.predict(moment, memory)

    record = run_async(agent.predict, model, moment, memory) if model else run_async(ask_a_server)
    in_file = dict(load_condition(condition.name)) if condition.name in condition_files() else {"name": condition.name}
    answer = record.answer
    return Prediction(
        participant_id=participant,
        time=record.time,
        data=setup.study.config.source,
        model=setup.backend.name,
        condition=condition.name,
        switches={name: value for name, value in condition if in_file.get(name, ...) != value},
        status=record.status,
        calls=[call.tool for call in record.calls],
        surveys_remembered=memory.n_folded + len(memory.notes) if condition.memory else 0,
        **({"prediction": answer.binary} | answer.model_dump(exclude={"binary"}) if answer else {}),
        hours_since_data=quiet_h and round(quiet_h, 2),
        **advice_on(record, setup, 0 if diary else quiet_h),
    )


def _run_of(study: Study, folder: Path) -> Run:
    """The study may have grown since the run, so only its name is compared."""
    run = RunWriter(folder)
    if not run.is_begun():
        raise PulseError(f"run: {folder} holds no run. Name a folder such as outputs/demo/runs/auto_multi-offline.")
    if run.manifest.study != study.config.name:
        raise PulseError(f"run: {folder} is of {run.manifest.study}. Name a run of {study.config.name}.")
    theirs = run.manifest.settings["peer_study"]
    if theirs != (study.config.lender and study.config.lender.name):
        fix = f"Set peer_study to the folder of {theirs}." if theirs else "Leave peer_study out."
        raise PulseError(f"run: the peers of {folder} came from {theirs or 'its own study'}. {fix}")
    return run


# What follows is shared with `decide` and `serve`.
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
