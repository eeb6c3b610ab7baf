"""A dry run: the requests that a language model would get, written to files and never sent."""

import json
from typing import Any

import pandas as pd

from pulse_utils.agent.agent import Moment, Record
from pulse_utils.agent.memory import Memory, Reflection
from pulse_utils.files import replace_file
from pulse_utils.models.language import NOTE, DryRunModel
from pulse_utils.provenance import note_written
from pulse_utils.runs.arm import Arm
from pulse_utils.workers import run_async

N_PEOPLE = 3


def dry_run_survey(arm: Arm, survey: pd.Series, n_earlier: int) -> tuple[Record, list[dict[str, Any]]]:
    """One survey's record and requests, with as much memory as `n_earlier` surveys would leave."""
    experiment, condition, person = arm.experiment, arm.condition, survey["participant_id"]
    fold, model = next(fold for fold in experiment.folds if person in fold.evaluated), DryRunModel(arm.settings)
    agent = experiment.agent(condition, experiment.peers(condition, fold.training))
    note = experiment.prompts.render(
        "note", reflection=Reflection(moment="an earlier survey", feedback=None, text=NOTE)
    )
    memory = Memory(experiment.prompts, notes=Memory(notes=(note,) * n_earlier).latest(3000))
    votes = 9 if condition.votes == "agent" else None  # as many replies as the stand-in makes when it investigates
    moment = Moment(person, survey["time"], survey["diary"], votes)
    return run_async(agent.predict, model, moment, memory), model.requests


def write_dry_run(arm: Arm) -> pd.DataFrame:
    """Write the files, and return the estimate for one survey and for them all."""
    experiment, files, usages = arm.experiment, {}, []
    for number, (_, own) in enumerate(list(arm.moments.groupby("participant_id"))[:N_PEOPLE], start=1):
        files[f"first_request_{number}.json"] = _as_json(dry_run_survey(arm, own.iloc[0], 0)[1][0])
        record, _ = dry_run_survey(arm, own.iloc[len(own) // 2], len(own) // 2)
        parts = ["A survey from halfway through. Its notes and calls stand in for the model's own.", record.prompt]
        parts += [f"== {call.tool} {json.dumps(call.arguments)}\n{call.result}" for call in record.calls]
        files[f"sample_{number}.txt"] = "\n\n".join(parts)
        usages.append(dict(record.usage) | {"cost_usd": arm.settings.cost_usd(record.usage)})
    one, n = pd.DataFrame(usages, dtype=float).mean(), len(arm.moments)
    estimate = pd.DataFrame({"one survey": one, f"all {n:,} surveys": one * n}).T
    about = {"data": experiment.study.config.source, "model": experiment.backend.name, "condition": arm.condition.name}
    files["about.json"] = _as_json(about | {"estimate": json.loads(estimate.round(4).to_json(orient="index"))})

    folder = experiment.output_dir / "dry_run" / arm.run.folder.name
    for stale in [*folder.glob("first_request_[1-3].json"), *folder.glob("sample_[1-3].txt")]:
        stale.unlink()
    for name, text in files.items():
        replace_file(folder / name, text + "\n")
    note_written(experiment.output_dir, [folder / name for name in files], experiment.study.digest)
    return estimate


def _as_json(content: Any) -> str:
    return json.dumps(content, indent=2, ensure_ascii=False)
