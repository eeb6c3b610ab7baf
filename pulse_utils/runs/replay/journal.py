"""The replies of a survey under way, kept as they arrive, so that a run which stops pays for none of them again."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pulse_utils.agent.claude import Send
from pulse_utils.agent.conversation import Step, Usage
from pulse_utils.runs.folder.writer import RunWriter
from pulse_utils.runs.replay.budget import Budget


@dataclass
class Journal:
    """Stands between a model and its connection for one survey. Only the very same request gets a kept reply."""

    run: RunWriter
    participant: str
    time: datetime
    connection: Send
    budget: Budget

    def __post_init__(self) -> None:
        self._kept = self.run.pending(self.participant, self.time)

    @property
    def unused(self) -> Usage:
        """What kept replies cost that nothing asked for again, since a retry had changed the memory."""
        return sum((Usage(**entry["step"]["usage"]) for entry in self._kept), Usage())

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
        self.run.add_pending(self.participant, self.time, {"request": digest, "step": whole})
        return step
