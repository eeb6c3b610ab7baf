"""One person at any moment: a prediction with advice on whether to act, or the tools for a client to use."""

import math
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from pulse_utils.agent import CONDITIONS, Condition, load_condition
from pulse_utils.agent.agent import Moment, Record, instructions
from pulse_utils.agent.conditions import SWITCHES, condition_files
from pulse_utils.agent.loop import Status
from pulse_utils.agent.memory import Memory
from pulse_utils.errors import PulseError, warn
from pulse_utils.measures.clock import HOUR
from pulse_utils.models.backend import OFFLINE, ModelSettings
from pulse_utils.models.connection import connect
from pulse_utils.models.language import LanguageModel
from pulse_utils.runs.batch import memory_at
from pulse_utils.runs.budget import Budget
from pulse_utils.runs.folder import Run
from pulse_utils.runs.inputs import Inputs
from pulse_utils.runs.settings import (
    BudgetSettings,
    DataSettings,
    PrivacySettings,
    check_file_is_obeyed,
    say_unused,
)
from pulse_utils.study import Study
from pulse_utils.study.splits import eligible_participants
from pulse_utils.study.streams import duration
from pulse_utils.tools import Past, Toolbox
from pulse_utils.workers import run_async

NO_PEERS = "the model has no other participant to learn from. Lower min_surveys, or set peer_study."
NO_OPPORTUNITY = "There is no advice until you say which targets mark a good moment, as in -p opportunity TARGET."
USED_BY_BOTH = (*DataSettings.model_fields, *PrivacySettings.model_fields, "condition", "extra_tools", "prompts")
USED_TO_PREDICT = (*USED_BY_BOTH, *SWITCHES, *ModelSettings.model_fields, *BudgetSettings.model_fields, "max_turns")
USED_TO_PREDICT += ("workers", "scheduler", "opportunity", "act_above", "stale_after")
SERVED_SWITCHES = set(SWITCHES) - {"memory", "votes", "moments", "opening"}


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
    """Predict how a participant would answer a survey opened `at`. Without a `diary`, it goes by sensing alone.

    A `run` lends its switches, its peers, and its memory as that stood then. `parameters` are the notebooks'.
    """
    inputs, diary = Inputs(study, **parameters), (diary or "").strip()
    past = Past(inputs.study, participant, at)
    inputs.refuse_doubtful_times()
    if diary and not past.has_a_diary:
        raise PulseError("diary: this study predicts when a prompt is sent, and none is written by then. Leave it out.")
    quiet_h = hours_since_data(past)
    if quiet_h is None and not diary and not len(past.answers.time):
        raise PulseError(f"at: nothing of {participant} was recorded before {at}. Check the date, or give a diary.")
    if inputs.settings.dry_run:
        raise PulseError("dry_run is set, and a prediction needs the model's answer. Use `pulse run` for a dry run.")
    lender = _checked(run if isinstance(run, Run) else Run(Path(run).expanduser()), inputs.study) if run else None
    condition = condition_at_any_moment(inputs, lender, diary)
    inputs = inputs.under(condition.name)
    settings = inputs.settings
    check_file_is_obeyed(condition.name, settings)
    say_unused(
        "predict",
        settings,
        USED_TO_PREDICT if lender and not settings.peer_study else (*USED_TO_PREDICT, "min_surveys"),
    )

    moment = Moment(
        participant, past.at.tz_convert("UTC"), inputs.mask(diary) if inputs.mask else diary, reflects=False
    )
    earlier = [record for record in lender.records(participant) if record.time < moment.at] if lender else []
    memory = memory_at(moment.at, earlier, Memory(inputs.prompts)).at(moment.at)
    peers = _peers(inputs, participant, lender)
    if not peers and not inputs.backend.is_remote:
        raise PulseError(f"{inputs.study.config.name}: {NO_PEERS}")
    agent, model = inputs.prepare(condition, peers, progress)
    if diary and inputs.backend.name == OFFLINE and not agent.peers.has_diaries:
        warn("diary: the offline model learns to read diaries from the peers, who wrote none. It cannot use it.")

    async def ask_a_server() -> Record:
        async with connect(settings, Budget(settings, inputs.output_dir)) as connection:
            return await agent.predict(LanguageModel(settings, connection.send), moment, memory)

    done = run_async(agent.predict, model, moment, memory) if model else run_async(ask_a_server)
    return Prediction(
        participant_id=participant,
        time=done.time,
        data=inputs.study.config.source,
        model=inputs.backend.name,
        condition=condition.name,
        switches=_unlike_its_file(condition),
        status=done.status,
        calls=[call.tool for call in done.calls],
        surveys_remembered=memory.n_folded + len(memory.notes) if condition.memory else 0,
        **({"prediction": done.answer.binary} | done.answer.model_dump(exclude={"binary"}) if done.answer else {}),
        hours_since_data=quiet_h and round(quiet_h, 2),
        **advice_on(done, inputs, 0 if diary else quiet_h or 0),
    )


def toolbox_to_serve(study: str, participant: str, at: str, parameters: dict[str, Any]) -> tuple[Toolbox, str]:
    """An agent's tools under the same parameters, and instructions. Nothing is labelled, so any switch may change."""
    inputs = Inputs(**parameters | {"study": study})
    inputs.refuse_doubtful_times()
    inputs = inputs.under(inputs.settings.condition)
    settings, inputs.sends_text = inputs.settings, True  # The client may be a remote model.
    check_file_is_obeyed(settings.condition, settings)
    say_unused("pulse serve", settings, (*USED_BY_BOTH, *SERVED_SWITCHES, "min_surveys"))
    named = load_condition(settings.condition) if settings.condition in condition_files() else inputs.condition()
    condition = named.model_copy(update=settings.model_dump(include=SERVED_SWITCHES, exclude_none=True))
    condition = condition.resolved(inputs.tool_names)
    min_surveys = settings.min_surveys if "min_surveys" in settings.model_fields_set else 1
    peers = inputs.peers(condition, set(eligible_participants(inputs.peer_study, min_surveys)) - {participant})
    past = Past(inputs.shown, participant, at, condition.access)
    peers.streams |= set(past.available)  # There is one moment, so no cache to keep.
    toolbox = condition.toolbox(past, peers, "", inputs.extra_tools)
    told = instructions(inputs.prompts, "serve", condition, toolbox, settings.max_turns)
    return toolbox, f"{told}\n\nIt is {past.clock.label(past.now)}."


def _checked(run: Run, study: Study) -> Run:
    """The study may have grown since the run, so only its name is compared."""
    if not run.folder.joinpath("manifest.json").is_file():
        raise PulseError(f"run: {run.folder} holds no run. Name a folder such as outputs/demo/runs/auto_multi-offline.")
    if run.manifest.study != study.config.name:
        raise PulseError(f"run: {run.folder} is of {run.manifest.study}. Name a run of {study.config.name}.")
    theirs = run.manifest.settings.get("peer_study")
    if theirs != (study.config.lender and study.config.lender.name):
        fix = f"Set peer_study to the folder of {theirs}." if theirs else "Leave peer_study out."
        raise PulseError(f"run: the peers of {run.folder} came from {theirs or 'its own study'}. {fix}")
    return run


def condition_at_any_moment(inputs: Inputs, run: Run | None, diary: str) -> Condition:
    settings = inputs.settings
    switches = settings.model_dump(include=set(SWITCHES), exclude_none=True)
    if run and "condition" not in settings.model_fields_set:
        condition = run.manifest.condition.model_copy(update=switches).resolved(inputs.tool_names)
    else:
        condition = inputs.condition()
    if diary and not condition.diary and (not run or {"condition", "diary"} & settings.model_fields_set):
        raise PulseError(f"condition: {condition.name} would not read the diary. Leave out one of the two.")
    if condition.votes == "agent":
        raise PulseError(f"{condition.name} takes its votes from the agent's surveys. Name another run or condition.")
    if bool(diary) != condition.diary:
        condition = condition.model_copy(update={"diary": bool(diary), "sensing": True})
        if condition.name in CONDITIONS:  # A control keeps its name, or it would pass for one of the five.
            condition = condition.model_copy(update={"name": condition.twin(condition.agentic)})
    return condition


def _unlike_its_file(condition: Condition) -> dict[str, Any]:
    named = load_condition(condition.name).model_dump() if condition.name in condition_files() else {}
    return {name: value for name, value in condition if name != "name" and named.get(name, ...) != value}


def _peers(inputs: Inputs, participant: str, run: Run | None) -> set[str]:
    if run is None or inputs.settings.peer_study:
        return set(inputs.possible_peers) - {participant}
    split = run.manifest.split
    return set(next((fold for fold in split if participant in fold["evaluated"]), split[0])["training"]) - {participant}


def hours_since_data(past: Past) -> float | None:
    """The age of their latest record or survey. None if there has been none."""
    heard = [*map(past.last_record, past.available), *past.survey_times[-1:]]
    return float(past.now - max(heard)) / HOUR if heard else None


def silence(hours: float) -> str:
    return f"Nothing has been recorded for {f'{hours / 24:,.0f} days' if hours >= 48 else f'{hours:.1f} hours'}."


def advice_on(done: Record, inputs: Inputs, quiet_h: float = 0) -> dict[str, Any]:
    """The fields of a `Prediction` that say whether to act."""
    targets, act_above = inputs.opportunity, inputs.settings.act_above
    answer = done.answer
    if answer is None:
        return {"advice_reason": f"There is no prediction ({done.failure})."}
    if not targets:
        return {"advice_reason": NO_OPPORTUNITY}
    if timedelta(hours=quiet_h) > duration(inputs.settings.stale_after):
        return {"advice_reason": silence(quiet_h)}
    score = math.prod(map(answer.chance, targets))
    if act_above is None:
        acts = all(answer.binary[target] for target in targets)
        said = (f"{target} {'yes' if answer.binary[target] else 'no'}" for target in targets)
        reason = f"Predicted {', '.join(said)}."
    else:
        acts = score > act_above
        reason = f"The score for {' and '.join(targets)} is {score:.3f}, and act_above is {act_above:g}."
    return {"opportunity_score": round(score, 4), "advice": "act" if acts else "wait", "advice_reason": reason}
