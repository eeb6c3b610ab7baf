"""One survey's record, and the table made from many."""

from collections.abc import Iterable
from datetime import datetime
from functools import reduce

import numpy as np
import pandas as pd
from pydantic import BaseModel

from pulse_utils.agent.answer import SUBMIT, Answer
from pulse_utils.agent.conversation import Call, Step, Usage
from pulse_utils.agent.loop import Status
from pulse_utils.agent.memory import Memory, Reflection
from pulse_utils.study.reading import UTC

COLUMNS = ["system", "participant_id", "time", "target", "prediction", "probability", "truth", "confidence", "status"]
NUMBERS = ["prediction", "probability", "truth", "confidence"]
CSV_TYPES = dict.fromkeys(COLUMNS, "str") | dict.fromkeys(NUMBERS, "float")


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


def predictions_table(system: str, records: Iterable[Record], labels: pd.DataFrame) -> pd.DataFrame:
    """A row for each answered target of each record. A failure keeps its rows, with no prediction."""
    labels = labels.set_index(["participant_id", "time"])
    truths, rows = labels.to_numpy(), []
    for record in records:
        answer, survey = record.answer, (record.participant_id, record.time)
        predicted = answer.binary | answer.scores if answer else {}
        probabilities, confidence = (answer.probabilities, answer.confidence) if answer else ({}, None)
        rows += [
            (
                system,
                *survey,
                target,
                predicted.get(target),
                probabilities.get(target),
                truth,
                confidence,
                record.status,
            )
            for target, truth in zip(labels.columns, truths[labels.index.get_loc(survey)], strict=True)
            if not np.isnan(truth)
        ]
    table = pd.DataFrame(rows, columns=COLUMNS).astype(CSV_TYPES | {"time": UTC})
    return table.sort_values(["participant_id", "time"], kind="stable", ignore_index=True)
