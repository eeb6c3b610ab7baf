"""Working through people's moments. A person's go in order, since memory carries over, and people go side by side.

A model on this machine is bound by the processor, so people go to workers. A remote one waits on its server, so they
share one process, one connection and one budget.
"""

import math
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial, reduce
from typing import NamedTuple

import anyio

from pulse_utils.agent import Condition
from pulse_utils.agent.agent import Agent, Moment, Record
from pulse_utils.agent.conversation import Model
from pulse_utils.agent.memory import Memory, Reflection
from pulse_utils.agent.prompts import Prompts
from pulse_utils.errors import PulseError
from pulse_utils.models.connection import Connection, connect
from pulse_utils.runs.budget import Budget
from pulse_utils.runs.folder import REPLIES, RunWriter
from pulse_utils.runs.replies import ReplyLog
from pulse_utils.runs.setup import Setup
from pulse_utils.study import Study
from pulse_utils.workers import run_async

Keep = Callable[[Record], None]


class Outcome(NamedTuple):
    """All that later surveys need of a record. A whole cohort's records, with their prompts, would fill the memory."""

    time: datetime
    answers_until: datetime | None
    reflection: Reflection | None
    failure: str

    @classmethod
    def of(cls, record: Record) -> "Outcome":
        """That of a `record`."""
        return cls(record.time, record.answers_until, record.reflection, record.failure)


@dataclass
class Backlog:
    """One person's surveys that are `done`, and the `moments` that come after them.

    In a retry, some of those have a record that is `standing`: it holds until a new note changes their memory.
    """

    participant: str
    peers: tuple[str, ...]
    done: list[Outcome]
    moments: list[Moment]
    standing: dict[datetime, Record] = field(default_factory=dict)

    async def work_through(
        self, predict: Callable[[Moment, Memory], Awaitable[Record]], prompts: Prompts, keep: Keep
    ) -> None:
        """`predict` each moment in turn with the memory so far, and `keep` its record."""
        memory = reduce(memory_after, self.done, Memory(prompts))
        for moment in self.moments:
            record = self.standing.get(moment.at)
            if record is None:
                record = await predict(moment, memory if moment.reflects else memory_at(moment.at, self.done, prompts))
                keep(record)
                if record.reflection:
                    self.standing.clear()
            self.done.append(Outcome.of(record))
            memory = memory_after(memory, record)


def memory_after(memory: Memory, record: Record | Outcome) -> Memory:
    """A `memory` as a `record` saw it, with that record's note waiting to be known."""
    return memory.at(record.answers_until or record.time).after(record.reflection)


def memory_at(at: datetime, records: Iterable[Record | Outcome], prompts: Prompts) -> Memory:
    """The memory that the `records` from before `at` leave, in the words of the `prompts`."""
    return reduce(memory_after, (record for record in records if record.time < at), Memory(prompts))


class Replay:
    """The predictions of one `condition`, for a `run`. With `progress`, a fitting shows its bar.

    A trial has a `deadline`, on the clock of `time.monotonic`. There, one person's error leaves the others to go on.
    """

    def __init__(
        self, setup: Setup, condition: Condition, run: RunWriter, progress: bool, deadline: float = math.inf
    ) -> None:
        self._setup, self._condition, self._run, self._progress = setup, condition, run, progress
        self._deadline, self._errors = deadline, dict[str, PulseError]()
        self._stops_at_an_error = deadline == math.inf
        self.budget = Budget(setup.settings, setup.output_dir, run)

    def predict_all(self, backlogs: list[Backlog], keep: Keep) -> dict[str, PulseError]:
        """Work through the `backlogs`, and `keep` each new record. It returns the error of everyone who had one."""
        if self._setup.backend.is_remote:
            run_async(self._on_a_server, backlogs, keep)
        else:
            self._on_workers(backlogs, keep)
        return self._errors

    def _by_peers(self, backlogs: list[Backlog]) -> Iterator[tuple[Agent, Model | None, list[Backlog]]]:
        backlogs = [backlog for backlog in backlogs if backlog.moments]
        for peers in dict.fromkeys(backlog.peers for backlog in backlogs):
            if time.monotonic() < self._deadline:
                agent, model = self._setup.prepare(self._condition, peers, self._progress)
                yield agent, model, [backlog for backlog in backlogs if backlog.peers == peers]

    def _on_workers(self, backlogs: list[Backlog], keep: Keep) -> None:
        for agent, model, group in self._by_peers(backlogs):
            # A worker gets one person's rows, and never the whole study.
            work = partial(run_async, _one_person, replace(agent, study=None), model)  # type: ignore[arg-type]
            tasks = ((agent.study.of([backlog.participant]), backlog) for backlog in group)
            for backlog, (records, error) in zip(group, self._setup.workers.map(work, tasks), strict=True):
                if time.monotonic() > self._deadline:
                    return
                for record in records:
                    keep(record)
                if error:
                    self._errors[backlog.participant] = error
                    if self._stops_at_an_error:
                        return

    async def _on_a_server(self, backlogs: list[Backlog], keep: Keep) -> None:
        """When a run must stop, requests under way still finish, since they will be paid for."""

        async def work(connection: Connection) -> None:
            for agent, backlog in queue:
                try:
                    log = ReplyLog(self._run.path_of(backlog.participant, REPLIES), agent, connection, self.budget)
                    await backlog.work_through(log.predict, agent.prompts, keep)
                except PulseError as error:
                    self._errors[backlog.participant] = error
                    if self._stops_at_an_error:
                        self.budget.stop(error)
                        return

        async with connect(self._setup.settings) as connection:
            queue = iter([(agent, backlog) for agent, _, group in self._by_peers(backlogs) for backlog in group])
            with anyio.move_on_after(self._deadline - time.monotonic()):
                async with anyio.create_task_group() as tasks:
                    for _ in backlogs[: self._setup.settings.concurrency]:
                        tasks.start_soon(work, connection)


async def _one_person(
    agent: Agent, model: Model, task: tuple[Study, Backlog]
) -> tuple[list[Record], PulseError | None]:
    """The records come back even if a mistake in the user's code stops the rest."""
    study, backlog = task
    records: list[Record] = []
    try:
        await backlog.work_through(partial(replace(agent, study=study).predict, model), agent.prompts, records.append)
    except PulseError as error:
        return records, error
    return records, None
