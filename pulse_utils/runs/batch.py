"""Working through people's moments. A person's go in order, since memory carries over, and people go side by side.

A model on this machine is bound by the processor, so people go to workers. A remote one waits on its server, so they
share one process, one connection and one budget.
"""

import random
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial, reduce
from itertools import islice
from typing import Any

import anyio
import pandas as pd

from pulse_utils.agent import Condition
from pulse_utils.agent.agent import Agent, Moment, Record
from pulse_utils.agent.conversation import Model, Step, Usage
from pulse_utils.agent.memory import Memory
from pulse_utils.errors import RESUMES, PulseError
from pulse_utils.models.backend import Send
from pulse_utils.models.connection import Connection, RejectedError, connect
from pulse_utils.models.language import LanguageModel
from pulse_utils.runs.budget import Budget, Journal
from pulse_utils.runs.folder import RunWriter
from pulse_utils.runs.inputs import Inputs
from pulse_utils.study import Study
from pulse_utils.workers import run_async

N_CHECKS = 6  # other surveys to try before a fault counts as an outage
Keep = Callable[[Record], None]


@dataclass(frozen=True)
class Backlog:
    """One person's moments that have no record yet, and the memory and the failures before the first of them.

    In a retry, a `reusable` record is used again if memory is as it was then.
    """

    participant: str
    moments: list[Moment]
    memory: Memory
    failures: list[str] = field(default_factory=list)
    reusable: dict[datetime, tuple[Memory, Record]] = field(default_factory=dict)

    async def work_through(self, predict: Callable[[Moment, Memory], Awaitable[Record]], keep: Keep) -> None:
        memory = self.memory
        for moment in self.moments:
            old_memory, record = self.reusable.get(moment.at, (None, None))
            if record is None or old_memory != memory:
                record = await predict(moment, memory)
            keep(record)
            memory = memory.after(record.reflection)


def memory_at(at: datetime, records: Iterable[Record], blank: Memory) -> Memory:
    return reduce(Memory.after, (record.reflection for record in records if record.time < at), blank)


@dataclass(frozen=True)
class Group:
    """People who have the same peers."""

    peers: Collection[str]
    backlogs: list[Backlog]


@dataclass(frozen=True)
class Batch:
    """An error stops everyone, unless there is a place for each person's `errors`."""

    inputs: Inputs
    condition: Condition
    run: RunWriter
    groups: list[Group]
    keep: Callable[..., None]
    before_a_reply: Callable[[str], None] = lambda participant: None
    errors: dict[str, PulseError] | None = None

    @property
    def backlogs(self) -> list[Backlog]:
        return [backlog for group in self.groups for backlog in group.backlogs]

    def run_all(self, budget: Budget | None, progress: bool) -> None:
        """Only a remote model has a budget."""
        if budget:
            run_async(self._on_a_server, budget)
        else:
            self._on_workers(progress)

    def _prepared(self, progress: bool) -> Iterator[tuple[Agent, Model | None, list[Backlog]]]:
        for group in self.groups:
            if group.backlogs:
                yield *self.inputs.prepare(self.condition, group.peers, progress), group.backlogs

    def _on_workers(self, progress: bool) -> None:
        for agent, model, backlogs in self._prepared(progress):
            # A worker gets one person's rows, and never the whole study.
            work = partial(_one_person, replace(agent, study=None), model)  # type: ignore[arg-type]
            tasks = ((agent.study.of([backlog.participant]), backlog) for backlog in backlogs)
            for participant, records, error in self.inputs.workers.map(work, tasks):
                self.keep(*records)
                if error:
                    self._failed(participant, error)

    async def _on_a_server(self, budget: Budget) -> None:
        """When the run must stop, requests under way still finish, since they will be paid for."""

        async def work() -> None:
            for agent, backlog in queue:
                try:
                    await backlog.work_through(PaidRequests(self, agent, connection, budget).predict, self.keep)
                except PulseError as error:
                    if self.errors is None:
                        budget.stopped_by = budget.stopped_by or error
                        return
                    self.errors[backlog.participant] = error

        async with connect(self.inputs.settings, budget) as connection:
            jobs = [(agent, backlog) for agent, _, backlogs in self._prepared(False) for backlog in backlogs]
            queue = iter(jobs)
            async with anyio.create_task_group() as tasks:
                for _ in jobs[: self.inputs.settings.concurrency]:
                    tasks.start_soon(work)
        if budget.stopped_by and self.errors is None:
            raise budget.stopped_by

    def _failed(self, participant: str, error: PulseError) -> None:
        if self.errors is None:
            raise error
        self.errors[participant] = error


def _one_person(agent: Agent, model: Model, task: tuple[Study, Backlog]) -> tuple[str, list[Record], PulseError | None]:
    """The records come back even if a mistake in the user's code stops the rest."""
    (study, backlog), records = task, list[Record]()
    try:
        run_async(backlog.work_through, partial(replace(agent, study=study).predict, model), records.append)
    except PulseError as error:
        return backlog.participant, records, error
    return backlog.participant, records, None


@dataclass(frozen=True)
class PaidRequests:
    """Each request goes through the survey's journal and the run's budget."""

    batch: Batch
    agent: Agent
    connection: Connection
    budget: Budget

    async def predict(self, moment: Moment, memory: Memory) -> Record:
        journal, requests = Journal(self.batch.run, moment), []

        async def send(request: dict[str, Any]) -> Step:
            requests.append(request)
            step = journal.reply_to(request)
            if step is None:
                try:
                    step = await self.connection.send(request, journal.note_lost)
                except RejectedError as error:
                    step = await self._after_rejection(error, requests, moment, memory, journal)
                self.batch.before_a_reply(moment.participant)
                journal.keep(request, step)
            return step

        async with self.budget.room_in(self.budget.surveys):
            model = LanguageModel(self.batch.inputs.settings, self._stopping_everyone(send))
            record = await self.agent.predict(model, moment, memory)
            self.budget.expect(self.budget.surveys, record.usage)
        return record.model_copy(update={"usage": record.usage + journal.unused})

    def _stopping_everyone(self, send: Send) -> Send:
        """What goes wrong in sending lies with the server, the budget or the disk, and not with one person."""

        async def guarded(request: dict[str, Any]) -> Step:
            try:
                return await send(request)
            except PulseError as error:
                self.budget.stopped_by = self.budget.stopped_by or error
                raise

        return guarded

    async def _after_rejection(
        self, error: RejectedError, requests: list[Any], moment: Moment, memory: Memory, own_journal: Journal
    ) -> Step:
        """The survey has failed only if another gets as far as it did. In an outage, nothing is recorded."""
        spent: list[Usage] = []
        send_briefly = partial(self.connection.send, note_lost=own_journal.note_lost, max_retries=1)
        for other, is_next in islice(self._other_surveys(moment), N_CHECKS):
            # A failure leaves memory as it is, so the next survey's replies are kept for its own turn.
            journal = Journal(self.batch.run, other) if is_next else None
            with suppress(RejectedError):
                model = self._trial_model(send_briefly, len(requests), journal, spent)
                await self.agent.predict(model, other, memory if is_next else Memory(self.agent.prompts))
                break
        else:
            place = f"At the survey of {moment.participant} on {moment.at:%Y-%m-%d %H:%M} UTC"
            raise PulseError(f"{place}, and then at every other that was tried: {error} {RESUMES}")
        try:
            step = await send_briefly(requests[-1])  # An outage may have ended just now.
        except RejectedError as again:
            step = Step(stop="rejected", text=again.cause)
        return step.model_copy(update={"usage": sum(spent, step.usage)})

    def _other_surveys(self, moment: Moment) -> Iterator[tuple[Moment, bool]]:
        """The person's next two, then two that were answered before, and then any. Each run draws those afresh."""
        own = next(backlog for backlog in self.batch.backlogs if backlog.participant == moment.participant)
        following = [one for one in own.moments if one.at > moment.at and one.at not in own.reusable][:2]
        yield from ((one, True) for one in following)
        answered = list(islice((one for one in self.batch.run.records() if one.status == "ok"), 2))
        for record in reversed(answered):
            surveys = self.agent.study.surveys_of(record.participant_id)
            diary = "".join(surveys.loc[surveys["time"] == record.time, "diary"])
            yield Moment(record.participant_id, pd.Timestamp(record.time), diary), False
        rest = [one for backlog in self.batch.backlogs for one in backlog.moments if one not in (moment, *following)]
        yield from ((one, False) for one in random.sample(rest, len(rest)))

    def _trial_model(self, send_briefly: Send, n_requests: int, journal: Journal | None, spent: list[Usage]) -> Model:
        """It sends only a survey's first requests. What they cost is kept in its journal, or else added to `spent`."""
        left = iter(range(n_requests))

        async def send(request: dict[str, Any]) -> Step:
            if next(left, None) is None:
                return Step(stop="rejected")
            step = await send_briefly(request)
            if journal:
                journal.keep(request, step)
            else:
                spent.append(step.usage)
            return step

        return LanguageModel(self.batch.inputs.settings, send)
