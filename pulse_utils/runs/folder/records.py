"""One survey's record."""

from collections.abc import Iterable
from datetime import datetime
from functools import reduce

from pydantic import BaseModel

from pulse_utils.agent.answer import SUBMIT, Answer
from pulse_utils.agent.conversation import Call, Step, Usage
from pulse_utils.agent.loop import Status
from pulse_utils.agent.memory import Memory, Reflection


class Record(BaseModel):
    """All that happened for one survey. It holds no truth but the feedback bit."""

    participant_id: str
    time: datetime
    status: Status
    system_prompt: str
    prompt: str
    steps: list[Step]
    answer: Answer | None
    reflection: Reflection | None
    usage: Usage
    seconds: float

    @property
    def calls(self) -> list[Call]:
        """The investigation's tool calls, in order, without the answer."""
        return [call for step in self.steps for call in step.calls if call.tool != SUBMIT]


def memory_after(records: Iterable[Record]) -> Memory:
    return reduce(Memory.after, (record.reflection for record in records), Memory())
