"""A dry run: what a language model would be sent, written to files, and what that would cost."""

import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from pulse_utils.agent.agent import Moment, Record
from pulse_utils.agent.conversation import Usage
from pulse_utils.agent.memory import Memory, Reflection
from pulse_utils.errors import warn
from pulse_utils.models.backend import Json
from pulse_utils.models.language import NOTE, DryRunModel
from pulse_utils.runs.arm import Arm
from pulse_utils.runs.settings import Settings
from pulse_utils.workers import run_async

N_PEOPLE = 3
FEW_CALLS = 2
MORE_INPUT, MORE_OUTPUT = 1.3, 4  # at the high end: a newer tokenizer, and a model that thinks at length


class StandIn:
    """Predicts a `person`'s surveys for an `arm`, with no server."""

    def __init__(self, arm: Arm, person: str) -> None:
        fold = next(fold for fold in arm.sample.folds if person in fold.evaluated)
        self.arm, self.agent = arm, arm.setup.agent(arm.condition, fold.training)

    def predict(self, survey: pd.Series, n_earlier: int, n_calls: float = math.inf) -> tuple[Record, list[Json]]:
        """A `survey`'s record and requests, with the memory of `n_earlier` surveys, and at most `n_calls` calls."""
        prompts, model = self.agent.prompts, DryRunModel(self.arm.settings, n_calls)
        note = prompts.render("note", reflection=Reflection(moment="an earlier survey", feedback=None, text=NOTE))
        memory = Memory(prompts, notes=Memory(notes=(note,) * n_earlier).latest(3000))
        votes = 9 if self.arm.condition.votes == "agent" else None  # as many replies as it makes when it investigates
        moment = Moment(survey["participant_id"], survey["time"], survey["diary"], votes)
        return run_async(self.agent.predict, model, moment, memory), model.requests


def check_before_running(arm: Arm) -> None:
    """A dry run of one of an `arm`'s surveys finds most mistakes in the user's own files before any money is spent."""
    setup, backend = arm.setup, arm.setup.backend
    if setup.prompts.own and not setup.sends_text:
        warn(f"The {backend.name} model reads no prompts, so yours change nothing. A language model does.")
    if backend.code:
        backend.code.load()
    if (setup.extra_tools or setup.prompts.own) and backend.is_remote:
        survey = arm.moments.iloc[len(arm.moments) // 2]
        StandIn(arm, survey["participant_id"]).predict(survey, n_earlier=1)


def write_dry_run(arm: Arm) -> pd.DataFrame:
    """Write an `arm`'s files, and return the estimate for one survey and for them all."""
    files, cases = {}, defaultdict(list)
    usual_calls = 0 if arm.condition.opening == "briefing" else math.inf
    for number, (person, own) in enumerate(list(arm.moments.groupby("participant_id"))[:N_PEOPLE], start=1):
        stand_in, halfway = StandIn(arm, person), (own.iloc[len(own) // 2], len(own) // 2)
        first, requests = stand_in.predict(own.iloc[0], 0, usual_calls)
        files[f"first_request_{number}.json"] = _as_json(requests[0])
        record, _ = stand_in.predict(*halfway)
        parts = ["A survey from halfway through. Its notes and calls stand in for the model's own.", record.prompt]
        parts += [f"== {call.tool} {json.dumps(call.arguments)}\n{call.result}" for call in record.calls]
        files[f"sample_{number}.txt"] = "\n\n".join(parts)
        cases["first"].append(first.usage)
        cases["most"].append(record.usage)
        cases["usual"].append(stand_in.predict(*halfway, usual_calls)[0].usage)
        cases["least"].append(stand_in.predict(*halfway, min(usual_calls, FEW_CALLS))[0].usage)
    cases["pilot"] = [record.usage for record in arm.run.records() if record.usage.tokens]

    tables = {name: _priced(arm.settings, usages) for name, usages in cases.items()}
    one, n = tables["pilot" if cases["pilot"] else "usual"].mean(), len(arm.moments)
    estimate = pd.DataFrame({"one survey": one, f"all {n:,} surveys": one * n}).T[[*Usage.model_fields, "cost_usd"]]
    plan = n * pd.concat([one, _range_of(tables), pd.Series({"surveys": 1})])
    about = {"data": arm.setup.study.config.source, "model": arm.setup.backend.name, "condition": arm.condition.name}
    about["peers"] = _about_borrowed_peers(arm)
    numbers = {
        "estimate": json.loads(estimate.round(4).to_json(orient="index")),
        "plan": json.loads(plan.to_json()) | {"pilot": len(cases["pilot"])},
    }
    files["about.json"] = _as_json(about | numbers)

    folder = dry_run_folder(arm)
    arm.setup.claim()
    for stale in [*folder.glob("first_request_[1-3].json"), *folder.glob("sample_[1-3].txt")]:
        stale.unlink()
    for name, text in files.items():
        arm.setup.write(folder.relative_to(arm.setup.output_dir) / name, text + "\n")
    return estimate


def _about_borrowed_peers(arm: Arm) -> str:
    lender, condition = arm.setup.study.config.lender, arm.condition
    if not lender or not condition.peers:
        return ""
    if arm.settings.peer_diaries and condition.diary and (arm.setup.peer_study.moments["diary"] != "").any():
        return (
            f"Answers and diaries of people in {lender.name} are sent too, as peer cases. Check that their consent "
            "covers this. With peer_diaries false, their words are not sent."
        )
    return f"Answers of people in {lender.name} are sent too, as peer cases. Check that their consent covers this."


def dry_run_folder(arm: Arm) -> Path:
    """Where an `arm`'s files go."""
    return arm.setup.output_dir / "dry_run" / arm.run.folder.name


def _priced(settings: Settings, usages: list[Usage]) -> pd.DataFrame:
    """A row for each survey, with its cost and the parts of that. They are NaN without prices."""
    rows = []
    for usage in usages:
        parts = {
            "cost_usd": usage,
            "output": Usage(output_tokens=usage.output_tokens),
            "cached": Usage(cache_read_tokens=usage.cache_read_tokens),
            "new": Usage(input_tokens=usage.input_tokens, cache_write_tokens=usage.cache_write_tokens),
        }
        rows.append(dict(usage, tokens=usage.tokens) | {name: settings.cost_usd(part) for name, part in parts.items()})
    return pd.DataFrame(rows, dtype=float)


def _range_of(tables: dict[str, pd.DataFrame]) -> pd.Series:
    """Of one survey's cost."""
    first, least, usual, most = (tables[name].mean() for name in ("first", "least", "usual", "most"))
    if tables["pilot"].empty:
        low = least["cost_usd"] - least["output"] / 2
        high = MORE_INPUT * (most["new"] + most["cached"]) + MORE_OUTPUT * most["output"]
    else:
        costs = tables["pilot"]["cost_usd"]
        doubt = 2 * costs.sem() if len(costs) > 1 else costs.mean() / 2
        growth = max(0, usual["cost_usd"] - first["cost_usd"])  # A pilot's surveys are mostly people's first.
        low, high = max(0, costs.mean() - doubt), costs.mean() + doubt + MORE_INPUT * growth
    return pd.Series({"low_usd": low, "high_usd": high})


def _as_json(content: Any) -> str:
    return json.dumps(content, indent=2, ensure_ascii=False)
