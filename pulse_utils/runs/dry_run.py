"""A dry run: the requests that a language model would get, written to files and never sent."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from pulse_utils.agent import Condition
from pulse_utils.agent.agent import Agent
from pulse_utils.agent.answer import SUBMIT
from pulse_utils.agent.conversation import Call, Step, Usage
from pulse_utils.agent.memory import Memory, Reflection
from pulse_utils.runs.folder.records import Record
from pulse_utils.runs.models import language_model, peers_of
from pulse_utils.runs.parameters.settings import Settings
from pulse_utils.runs.replay.backlog import Moment
from pulse_utils.runs.replay.survey import predict_survey
from pulse_utils.runs.replay.waiting import run_async
from pulse_utils.study import Fold, Study
from pulse_utils.tools import Past
from pulse_utils.tools.features.metrics import LAST_NIGHT

N_PEOPLE = 3
CHARACTERS_A_TOKEN = 4
OUTPUT_TOKENS = 300  # a guess at one reply. A model that thinks at length writes several times as much.
NOTE = "A stand-in for the model's own note, of the usual length. " * 3


@dataclass
class Rehearsal:
    """Stands where the connection would. It calls each tool once, one to a turn, on `stream`, and then answers."""

    stream: str | None
    requests: list[dict[str, Any]] = field(default_factory=list)

    async def send(self, request: dict[str, Any]) -> Step:
        usage = self._usage(request)
        self.requests.append(request)
        if "tools" not in request:
            return Step(text=NOTE, usage=usage)
        turn = len(request["messages"]) // 2
        tool = request["tools"][min(turn, len(request["tools"]) - 1)]
        if "last turn" in json.dumps(request["messages"][-1]["content"][-1]):
            tool = request["tools"][-1]
        fields, required = tool["input_schema"]["properties"], tool["input_schema"].get("required", ())
        call = Call(
            id=f"call_{turn}", tool=tool["name"], arguments={name: self._value(name, fields[name]) for name in required}
        )
        block = {"type": "tool_use", "id": call.id, "name": call.tool, "input": call.arguments}
        return Step(calls=[call], blocks=[block], usage=usage)

    def _value(self, name: str, schema: dict[str, Any]) -> Any:
        if name == "modality":
            return self.stream or schema["enum"][0]
        return (
            LAST_NIGHT
            if name == "metric"
            else {"boolean": False, "string": NOTE}.get(schema["type"], schema.get("minimum"))
        )

    def _usage(self, request: dict[str, Any]) -> Usage:
        """The tools and system prompt come from the cache, and so do a conversation's earlier turns."""
        total, cached = _tokens(request), _tokens([request.get("tools", ""), request.get("system", "")])
        if len(request["messages"]) > 1:
            cached = _tokens(self.requests[-1])
        new = {"cache_write_tokens" if "cache_control" in request else "input_tokens": max(0, total - cached)}
        return Usage(requests=1, cache_read_tokens=cached, output_tokens=OUTPUT_TOKENS, **new)


def _tokens(content: Any) -> int:
    return len(json.dumps(content, ensure_ascii=False)) // CHARACTERS_A_TOKEN


def rehearse(
    study: Study, condition: Condition, settings: Settings, fold: Fold, survey: pd.Series, n_earlier: int
) -> tuple[Record, list[dict[str, Any]]]:
    """One survey's record and requests, with as much memory as `n_earlier` surveys would leave."""
    person, at = survey["participant_id"], survey["time"]
    connection = Rehearsal(next(iter(Past(study, person, at, condition.access).available), None))
    model = language_model(connection.send, settings)
    agent = Agent(study, condition, peers_of(study, fold.training, condition, settings), model, settings.max_turns)
    memory = Memory(notes=(Reflection(moment="an earlier survey", feedback=None, text=NOTE).note,) * n_earlier)
    memory = Memory(notes=memory.latest(3000))
    votes = 9 if condition.votes == "agent" else None  # as many replies as this stand-in makes when it investigates
    return run_async(predict_survey, agent, Moment(person, at, survey["diary"], votes), memory), connection.requests


def write_dry_run(
    folder: Path, study: Study, condition: Condition, settings: Settings, folds: list[Fold], moments: pd.DataFrame
) -> pd.DataFrame:
    """Write the files, and return the estimate for one survey and for them all."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in dry_run_files(folder):
        stale.unlink()
    usages = []
    for number, (person, own) in enumerate(list(moments.groupby("participant_id"))[:N_PEOPLE], start=1):
        fold = next(fold for fold in folds if person in fold.evaluated)
        _, requests = rehearse(study, condition, settings, fold, own.iloc[0], 0)
        _write_json(folder / f"first_request_{number}.json", requests[0])
        record, _ = rehearse(study, condition, settings, fold, own.iloc[len(own) // 2], len(own) // 2)
        parts = ["A survey from halfway through. Its notes and calls stand in for the model's own.", record.prompt]
        parts += [
            f"== {call.tool} {json.dumps(call.arguments)}\n{call.result}"
            for call in record.calls
            if call.tool != SUBMIT
        ]
        (folder / f"sample_{number}.txt").write_text("\n\n".join(parts) + "\n", "utf-8")
        usages.append(dict(record.usage) | {"cost_usd": settings.cost_usd(record.usage)})
    one = pd.DataFrame(usages, dtype=float).mean()
    estimate = pd.DataFrame({"one survey": one, f"all {len(moments):,} surveys": one * len(moments)}).T
    about = {"data": study.config.source, "model": settings.model, "condition": condition.name}
    _write_json(folder / "about.json", about | {"estimate": json.loads(estimate.round(4).to_json(orient="index"))})
    return estimate


def dry_run_files(folder: Path) -> list[Path]:
    return [
        path for name in ("first_request_[0-9].json", "sample_[0-9].txt", "about.json") for path in folder.glob(name)
    ]


def _write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")
