"""The replies of a survey under way, kept as they arrive, so that a run which stops pays for none of them again."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pulse_utils.agent.claude import Send
from pulse_utils.agent.conversation import Step, Usage, mended
from pulse_utils.runs.folder.writer import RunWriter


@dataclass
class Journal:
    """Stands between a model and its connection for one survey. Only the very same request gets a kept reply."""

    run: RunWriter
    participant: str
    time: datetime
    connection: Send

    def __post_init__(self) -> None:
        self._kept = self.run.pending(self.participant, self.time)

    @property
    def unused(self) -> Usage:
        """What kept replies cost that nothing asked for again, since a retry had changed the memory."""
        return sum((Usage(**entry["step"]["usage"]) for entry in self._kept), Usage())

    async def send(self, request: dict[str, Any]) -> Step:
        digest = _digest(request)
        for entry in self._kept:
            if entry["request"] == digest:
                with suppress(ValueError):  # A reply that is past mending is asked for again.
                    step = mended(Step.model_validate(entry["step"]))
                    self._kept.remove(entry)  # Votes repeat a request, and each has its own reply.
                    return step
        return await self.send_anew(request)

    async def send_anew(self, request: dict[str, Any]) -> Step:
        step = await self.connection(request)
        self.run.add_pending(self.participant, self.time, {"request": _digest(request), "step": step.in_full()})
        return step


def _digest(request: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
