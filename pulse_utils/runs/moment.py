"""One prediction at any moment, with advice on whether to act."""

import math
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from pulse_utils.agent import CONDITIONS, Condition, load_condition
from pulse_utils.agent.agent import Agent, Investigation
from pulse_utils.agent.answer import SUBMIT, Answer
from pulse_utils.agent.conditions import SWITCHES, condition_files
from pulse_utils.agent.conversation import Model, Usage
from pulse_utils.agent.loop import Status
from pulse_utils.agent.offline import OFFLINE
from pulse_utils.errors import PulseError
from pulse_utils.runs.folder.records import memory_after
from pulse_utils.runs.folder.run import Run
from pulse_utils.runs.models import connected, language_model, peers_of, trainer_for
from pulse_utils.runs.parameters.checks import opportunity_targets
from pulse_utils.runs.parameters.design import open_study
from pulse_utils.runs.parameters.settings import Settings
from pulse_utils.runs.parameters.unused import (
    BUDGET,
    CONNECTION,
    DECIDING,
    check_file_is_obeyed,
    say_unused,
    settings_under,
)
from pulse_utils.runs.replay.budget import Budget
from pulse_utils.runs.replay.waiting import run_async
from pulse_utils.study import Study
from pulse_utils.study.splits import eligible_participants
from pulse_utils.tools import Past
from pulse_utils.tools.clock import EPOCH, HOUR, MICROSECOND

STALE_AFTER_H = 48
USED = (
    *("study", "output_dir", "seed", "signal", "state_rule", "condition", *SWITCHES, "model", "workers", "scheduler"),
    *("mask", "mask_terms", *DECIDING, *CONNECTION, *BUDGET, "opportunity", "act_above"),
)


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
    loaded, settings, output_dir = open_study(study, parameters)
    past, diary = Past(loaded, participant, at), (diary or "").strip()
    moment, heard = EPOCH + past.now * MICROSECOND, [*map(past.last_record, past.available), *past.answers.time[-1:]]
    if not heard and not diary:
        raise PulseError(f"at: nothing of {participant} was recorded before {at}. Check the date, or give a diary.")
    quiet_h = round(float(past.now - max(heard)) / HOUR, 2) if heard else None
    if settings.dry_run:
        raise PulseError("dry_run is set, and a prediction needs the model's answer. Use `pulse run` for a dry run.")
    if mask := settings.masker():
        loaded, diary = mask.study(loaded), mask(diary)
    lender = _checked(run if isinstance(run, Run) else Run(Path(run).expanduser()), loaded) if run else None
    condition, targets = _condition(settings, lender, diary), opportunity_targets(loaded, settings)
    settings = settings_under(condition.name, settings)
    check_file_is_obeyed(condition.name, settings)
    say_unused("predict", settings, USED if lender else (*USED, "min_surveys"))
    earlier = [record for record in lender.records(participant) if record.time < moment] if lender else []
    peers = peers_of(loaded, _peers(loaded, participant, settings, lender), condition, settings)
    if not len(peers) and settings.model == OFFLINE:
        raise PulseError(
            f"{loaded.config.name}: the offline model has no other participant to learn from. Lower min_surveys."
        )

    async def ask(model: Model) -> Investigation:
        agent = Agent(loaded, condition, peers, model, settings.max_turns)
        return await agent.predict(participant, moment, diary, memory_after(earlier))

    async def ask_remotely() -> Investigation:
        async with connected(settings) as send:
            budget = Budget(settings, Usage(), when_spent="There is no prediction. Raise it, and ask again.")
            return await ask(language_model(partial(budget.pay_for, send), settings))

    if settings.model == OFFLINE:
        done = run_async(ask, trainer_for(loaded, condition, settings, output_dir).fit(peers, progress))
    else:
        done = run_async(ask_remotely)
    return Prediction(
        participant_id=participant,
        time=moment,
        data=loaded.config.source,
        model=settings.model,
        condition=condition.name,
        switches=_unlike_its_file(condition),
        status=done.status,
        calls=[call.tool for step in done.conversation.steps for call in step.calls if call.tool != SUBMIT],
        surveys_remembered=sum(record.reflection is not None for record in earlier) if condition.memory else 0,
        **({"prediction": done.answer.binary} | done.answer.model_dump(exclude={"binary"}) if done.answer else {}),
        hours_since_data=quiet_h,
        **_advice(done.answer, targets, settings.act_above, 0 if diary else quiet_h or 0),
    )


def _checked(run: Run, study: Study) -> Run:
    """The study may have grown since the run, so only its name is compared."""
    if not run.folder.joinpath("manifest.json").is_file():
        raise PulseError(f"run: {run.folder} holds no run. Name a folder such as outputs/demo/runs/auto_multi-offline.")
    if run.manifest.study != study.config.name:
        raise PulseError(f"run: {run.folder} is of {run.manifest.study}. Name a run of {study.config.name}.")
    return run


def _condition(settings: Settings, run: Run | None, diary: str) -> Condition:
    switches = settings.model_dump(include=set(SWITCHES), exclude_none=True)
    if run and "condition" not in settings.model_fields_set:
        condition = run.manifest.condition.model_copy(update=switches)
    else:
        condition = load_condition(settings.condition, **switches)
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


def _peers(study: Study, participant: str, settings: Settings, run: Run | None) -> set[str]:
    if run is None:
        return set(eligible_participants(study, settings.min_surveys)) - {participant}
    split = run.manifest.split
    return set(next((fold for fold in split if participant in fold["evaluated"]), split[0])["training"]) - {participant}


def _advice(answer: Answer | None, targets: tuple[str, ...], act_above: float | None, quiet_h: float) -> dict[str, Any]:
    if answer is None:
        return {"advice_reason": "There is no prediction."}
    if not targets:
        return {"advice_reason": "This study lacks er_desire or available. Name the targets to act on in opportunity."}
    if quiet_h > STALE_AFTER_H:
        return {"advice_reason": f"Nothing has been recorded for {quiet_h / 24:,.0f} days."}
    score = math.prod(map(answer.chance, targets))
    if act_above is None:
        acts = all(answer.binary[target] for target in targets)
        said = (f"{target} {'yes' if answer.binary[target] else 'no'}" for target in targets)
        reason = f"Predicted {', '.join(said)}."
    else:
        acts = score > act_above
        reason = f"The score for {' and '.join(targets)} is {score:.3f}, and act_above is {act_above:g}."
    return {"opportunity_score": round(score, 4), "advice": "act" if acts else "wait", "advice_reason": reason}
