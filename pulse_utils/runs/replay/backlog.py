"""What is left to predict for one participant."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate

import pandas as pd

from pulse_utils.agent import Condition
from pulse_utils.agent.memory import Memory
from pulse_utils.runs.folder.records import Record, memory_after
from pulse_utils.runs.folder.run import Run
from pulse_utils.runs.folder.writer import RunWriter


@dataclass(frozen=True)
class Moment:
    """A control takes its `votes`, or its `memory`, from the agent's run."""

    participant: str
    at: pd.Timestamp
    diary: str
    votes: int | None = None
    memory: Memory | None = None


@dataclass(frozen=True)
class Backlog:
    """The moments that have no record yet, and the memory and the failures before the first of them.

    In a retry, only the first `n_standing` records stand. An `old` one is used again if memory is as it was then.
    """

    participant: str
    moments: list[Moment]
    memory: Memory
    n_failed: int
    n_standing: int | None
    old: dict[datetime, tuple[Memory, Record]]


def backlog_of(
    run: RunWriter,
    records: Iterable[Record],
    n_standing: int | None,
    moments: pd.DataFrame,
    condition: Condition,
    followed: Run | None,
) -> Backlog:
    """`moments` are all of one participant's, and `records` those that they have so far."""
    person, records = moments["participant_id"].iloc[0], list(records)
    done, agents = records[:n_standing], {one.time: one for one in followed.records(person)} if followed else {}
    memories = list(accumulate((one.reflection for one in records), Memory.after, initial=Memory()))
    old = list(zip(memories, records, strict=False))[len(done) :]
    if not condition.memory:  # Then no survey depends on another, and what an earlier retry set aside will do too.
        old = [*((Memory(), one) for one in run.superseded(person)), *old]

    def moment(at: pd.Timestamp, diary: str) -> Moment:
        votes = len(agents[at].steps) if condition.votes == "agent" else None
        earlier = (one for one in agents.values() if one.time < at)
        memory = memory_after(earlier) if condition.moments == "skipped" else None
        return Moment(person, at, diary, votes, memory)

    left = moments[len(done) :]
    n_failed = sum(record.status != "ok" for record in done)
    reusable = {one.time: (memory, one) for memory, one in old if one.status == "ok"}
    waiting = list(map(moment, left["time"], left["diary"]))
    return Backlog(person, waiting, memories[len(done)], n_failed, n_standing, reusable)
