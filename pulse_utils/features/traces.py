"""Numbers from a run's records."""

import re
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from pulse_utils.agent.conversation import Usage
from pulse_utils.agent.memory import Memory
from pulse_utils.runs import Record
from pulse_utils.study.reading import UTC

# Typed, so that an empty table can be joined to a full one.
COLUMNS = {
    "participant_id": "str",
    "time": UTC,
    "number": int,
    "status": "str",
    "refusal": "str",
    "confidence": float,
    "calls": object,
    "notes": "str",
    "characters": int,
    "seconds": float,
} | dict.fromkeys(Usage.model_fields, int)


def effort(records: Iterable[Record]) -> pd.DataFrame:
    """A row for each of one run's `records`, with its usage. `number` counts the person's surveys from 1.

    `refusal` is a refusal's category. `calls` names the tools called, in order. `notes` is the memory that the
    survey began with, and `characters` the length of the first prompt and of the calls' results.
    """
    numbers: dict[str, int] = defaultdict(int)
    memories: dict[str, Memory] = defaultdict(Memory)
    rows = []
    for record in records:
        person, memory = record.participant_id, memories[record.participant_id].at(record.answers_until or record.time)
        numbers[person] += 1
        memories[person] = memory.after(record.reflection)
        found = {
            "number": numbers[person],
            "refusal": (refusal.category or "no category") if (refusal := record.steps[-1].refusal) else "",
            "confidence": record.answer.confidence if record.answer else float("nan"),
            "calls": tuple(call.tool for call in record.calls),
            "notes": memory.text() if memory.notes or memory.summary else "",
            "characters": len(record.prompt) + sum(len(call.result or "") for call in record.calls),
        }
        rows.append(dict(record) | dict(record.usage) | found)
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)


def peer_leanings(record: Record) -> dict[str, float]:
    """For each binary target, the share of yes among the peer cases in a `record`, less the base rate.

    Several searches are averaged.
    """
    leanings = defaultdict(list)
    for call in record.calls:
        if call.tool == "find_peer_cases" and call.result and not call.is_error:
            found = call.findings["leanings"] if call.findings else _leanings_of_the_first_release(call.result)
            for target, leaning in found.items():
                leanings[target].append(leaning)
    return {target: sum(own) / len(own) for target, own in leanings.items()}


def _leanings_of_the_first_release(result: str) -> dict[str, float]:
    """Its records kept no findings. Their last line is a stored format, which later wording does not change."""
    counts = re.findall(r"(\w+) (\d+)/(\d+) \((\d+)%\)", result.rpartition("\n")[2])
    return {target: int(yes) / int(n) - int(rate) / 100 for target, yes, n, rate in counts}
