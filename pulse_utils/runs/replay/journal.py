"""The replies of a survey under way, kept as they arrive, so that a run which stops pays for none of them again."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pulse_utils.agent.claude import Send
from pulse_utils.agent.conversation import Step, Usage
from pulse_utils.files import append_line, whole_lines
from pulse_utils.runs.folder.run import RunWriter
from pulse_utils.runs.parameters.settings import Settings
from pulse_utils.runs.replay.budget import Budget


def entries(path: Path) -> list[dict[str, Any]]:
    found = []
    with suppress(ValueError):  # What is damaged is asked for again.
        for line in whole_lines(path):
            found.append(json.loads(line))
    return found


def budget_after(run: RunWriter, settings: Settings) -> Budget:
    """All that a run has paid for counts: its records, those set aside, and replies that have none yet."""
    budget, last = Budget(settings, Usage()), {}
    set_aside = {(one.participant_id, one.time, one.seconds): one.usage for one in run.superseded()}
    for record in run.records():
        set_aside.pop((record.participant_id, record.time, record.seconds), None)  # It was used again.
        budget.spent += record.usage
        budget.expect(budget.surveys, record.usage)
        for step in record.steps:
            budget.expect(budget.requests, step.usage)
        last[run.journal_of(record.participant_id)] = record.time
    budget.spent += sum(set_aside.values(), Usage())
    for path in run.journals():
        for entry in entries(path):
            # Its survey may have got its record just before the run stopped.
            if path not in last or datetime.fromisoformat(entry["time"]) > last[path]:
                budget.spent += Usage(**entry["step"]["usage"])
    return budget


@dataclass
class Journal:
    """Stands between a model and its connection for one survey. Only the very same request gets a kept reply."""

    path: Path
    time: datetime
    connection: Send
    budget: Budget

    def __post_init__(self) -> None:
        self._kept = [entry for entry in entries(self.path) if entry["time"] == self.time.isoformat()]

    async def send(self, request: dict[str, Any]) -> Step:
        digest = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
        for entry in self._kept:
            if entry["request"] == digest:
                self._kept.remove(entry)  # Votes repeat a request, and each has its own reply.
                return Step.model_validate(entry["step"])
        async with self.budget.room_in(self.budget.requests):
            step = await self.connection(request)
            self.budget.spent += step.usage
            self.budget.expect(self.budget.requests, step.usage)
        calls = [call.model_dump() | {"is_whole": call.is_whole} for call in step.calls]
        whole = step.model_dump() | {"calls": calls, "blocks": step.blocks}
        append_line(self.path, json.dumps({"time": self.time.isoformat(), "request": digest, "step": whole}))
        return step
