"""What is left to predict for one participant."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from pulse_utils.agent import Condition
from pulse_utils.agent.memory import Memory
from pulse_utils.runs.folder.records import Record, memory_after
from pulse_utils.runs.folder.run import Run, RunWriter


@dataclass(frozen=True)
class Moment:
    """A control takes its `votes`, or its `memory`, from the agent's run. A `reusable` record needs no asking."""

    participant: str
    at: pd.Timestamp
    diary: str
    votes: int | None = None
    memory: Memory | None = None
    reusable: Record | None = None


@dataclass(frozen=True)
class Backlog:
    """The moments that have no record yet, and the memory and the failures before the first of them."""

    participant: str
    moments: list[Moment]
    memory: Memory
    n_failed: int


def backlog_of(
    records: Iterable[Record], moments: pd.DataFrame, condition: Condition, run: RunWriter, followed: Run | None
) -> Backlog:
    """`moments` are all of one participant's, and `records` those that they have so far."""
    person, done = moments["participant_id"].iloc[0], list(records)
    agents = {one.time: one for one in followed.records(person)} if followed else {}
    # Without memory, no survey depends on the one before, so trying one again need not repeat the rest.
    reusable = {one.time: one for one in ([] if condition.memory else run.superseded(person)) if one.status == "ok"}

    def moment(at: pd.Timestamp, diary: str) -> Moment:
        votes = len(agents[at].steps) if condition.votes == "agent" else None
        earlier = (one for one in agents.values() if one.time < at)
        memory = memory_after(earlier) if condition.moments == "skipped" else None
        return Moment(person, at, diary, votes, memory, reusable.get(at))

    left = moments[len(done) :]
    n_failed = sum(record.status != "ok" for record in done)
    return Backlog(person, list(map(moment, left["time"], left["diary"])), memory_after(done), n_failed)
