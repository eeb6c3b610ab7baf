"""Working through people's moments. A person's go in order, since memory carries over, and people go side by side.

A model on this machine is bound by the processor, so people go to workers. A remote one waits on its server, so they
share one process, one connection and one budget.
"""

import random
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial, reduce
from itertools import islice

import anyio
import pandas as pd

from pulse_utils.agent import Condition
from pulse_utils.agent.agent import Agent, Moment, Record
from pulse_utils.agent.conversation import Model, Step, Usage
from pulse_utils.agent.memory import Memory
from pulse_utils.errors import RESUMES, PulseError
from pulse_utils.models.backend import Json, Send
from pulse_utils.models.connection import Connection, RejectedError, connect
from pulse_utils.models.language import LanguageModel
from pulse_utils.runs.budget import Budget, Journal
from pulse_utils.runs.folder import RunWriter
from pulse_utils.runs.inputs import Inputs
from pulse_utils.study import Study
from pulse_utils.workers import run_async

N_CHECKS = 6  # other surveys to try before a fault counts as an outage
Keep = Callable[[list[Record]], None]


@dataclass
class Backlog:
    """One person's moments that have no record yet, their failures so far, and their memory as it now stands.

    In a retry, a `reusable` record is used again if memory is as it was then.
    """

    participant: str
    moments: list[Moment]
    memory: Memory
    failures: list[str] = field(default_factory=list)
    reusable: dict[datetime, tuple[Memory, Record]] = field(default_factory=dict)

    def reused(self, moment: Moment) -> Record | None:
        old_memory, record = self.reusable.get(moment.at, (None, None))
        return record if old_memory == self.memory else None

    def advance(self, record: Record) -> None:
        self.memory = self.memory.after(record.reflection)


def memory_at(at: datetime, records: Iterable[Record], blank: Memory) -> Memory:
    return reduce(Memory.after, (record.reflection for record in records if record.time < at), blank)


@dataclass(frozen=True)
class Group:
    """People who have the same peers."""

    peers: Collection[str]
    backlogs: list[Backlog]


@dataclass
class Batch:
    """An error stops everyone, unless there is a place for each person's `errors`."""

    inputs: Inputs
    condition: Condition
    run: RunWriter
    groups: list[Group]
    progress: bool
    before_keeping_a_reply: Callable[[str], None] = lambda participant: None
    errors: dict[str, PulseError] | None = None

    def __post_init__(self) -> None:
        self.backlogs = [backlog for group in self.groups for backlog in group.backlogs]
        inputs = self.inputs
        self.budget = Budget(inputs.settings, inputs.output_dir, self.run) if inputs.backend.is_remote else None

    def predict_all(self, *listeners: Keep) -> None:
        """Each listener is given the new records, in turn."""

        def keep(records: list[Record]) -> None:
            for listener in listeners:
                listener(records)

        if self.budget:  # Only a remote model has one.
            run_async(self._on_a_server, self.budget, keep)
        else:
            self._on_workers(keep)

    def _prepared(self) -> Iterator[tuple[Agent, Model | None, list[Backlog]]]:
        for group in self.groups:
            unfinished = [backlog for backlog in group.backlogs if backlog.moments]
            if unfinished:
                yield *self.inputs.prepare(self.condition, group.peers, self.progress), unfinished

    def _on_workers(self, keep: Keep) -> None:
        for agent, model, backlogs in self._prepared():
            # A worker gets one person's rows, and never the whole study.
            work = partial(run_async, _one_person, replace(agent, study=None), model)  # type: ignore[arg-type]
            tasks = ((agent.study.of([backlog.participant]), backlog) for backlog in backlogs)
            for backlog, (records, error) in zip(backlogs, self.inputs.workers.map(work, tasks), strict=True):
                keep(records)
                if error:
                    if self.errors is None:
                        raise error
                    self.errors[backlog.participant] = error

    async def _on_a_server(self, budget: Budget, keep: Keep) -> None:
        """When the run must stop, requests under way still finish, since they will be paid for."""
        async with connect(self.inputs.settings, budget) as connection:
            jobs = [(agent, backlog) for agent, _, backlogs in self._prepared() for backlog in backlogs]
            queue = iter(jobs)
            async with anyio.create_task_group() as tasks:
                for _ in jobs[: self.inputs.settings.concurrency]:
                    tasks.start_soon(self._work_through, queue, connection, budget, keep)
        if budget.stopped_by and self.errors is None:
            raise budget.stopped_by

    async def _work_through(
        self, queue: Iterator[tuple[Agent, Backlog]], connection: Connection, budget: Budget, keep: Keep
    ) -> None:
        for agent, backlog in queue:
            try:
                for moment in backlog.moments:
                    record = backlog.reused(moment)
                    if record is None:
                        survey = PaidSurvey(self, agent, connection, budget, backlog, moment)
                        async with budget.room_in(budget.surveys):
                            record = await agent.predict(survey.model, moment, backlog.memory)
                            budget.expect(budget.surveys, record.usage)
                        record.usage += survey.journal.unused
                    keep([record])
                    backlog.advance(record)
            except PulseError as error:
                if self.errors is None:
                    budget.stopped_by = budget.stopped_by or error
                    return
                self.errors[backlog.participant] = error


async def _one_person(
    agent: Agent, model: Model, task: tuple[Study, Backlog]
) -> tuple[list[Record], PulseError | None]:
    """The records come back even if a mistake in the user's code stops the rest."""
    study, backlog = task
    agent, records = replace(agent, study=study), list[Record]()
    try:
        for moment in backlog.moments:
            records.append(backlog.reused(moment) or await agent.predict(model, moment, backlog.memory))
            backlog.advance(records[-1])
    except PulseError as error:
        return records, error
    return records, None


@dataclass
class PaidSurvey:
    """One survey's requests. Each goes through the survey's journal and the run's budget."""

    batch: Batch
    agent: Agent
    connection: Connection
    budget: Budget
    backlog: Backlog
    moment: Moment
    n_requests: int = 0

    def __post_init__(self) -> None:
        self.journal = Journal(self.batch.run, self.moment)
        self.model = LanguageModel(self.batch.inputs.settings, self.send)

    async def send(self, request: Json) -> Step:
        self.n_requests += 1
        step = self.journal.reply_to(request)
        if step is None:
            with self.budget.stopping_everyone():
                try:
                    step = await self.connection.send(request, self.journal.note_lost)
                except RejectedError as error:
                    step = await self._after_rejection(error, request)
                self.batch.before_keeping_a_reply(self.moment.participant)
                self.journal.keep(request, step)
        return step

    async def _after_rejection(self, error: RejectedError, request: Json) -> Step:
        """The survey has failed only if another gets as far as it did. In an outage, nothing is recorded."""
        moment, spent = self.moment, list[Usage]()
        send_briefly = partial(self.connection.send, note_lost=self.journal.note_lost, max_retries=1)
        for other, is_next in islice(self._other_surveys(), N_CHECKS):
            # A failure leaves memory as it is, so the next survey's replies are kept for its own turn.
            journal = Journal(self.batch.run, other) if is_next else None
            with suppress(RejectedError):
                model = self._trial_model(send_briefly, journal, spent)
                await self.agent.predict(model, other, self.backlog.memory if is_next else Memory(self.agent.prompts))
                break
        else:
            place = f"At the survey of {moment.participant} on {moment.at:%Y-%m-%d %H:%M} UTC"
            raise PulseError(f"{place}, and then at every other that was tried: {error} {RESUMES}")
        try:
            step = await send_briefly(request)  # An outage may have ended just now.
        except RejectedError as again:
            step = Step(stop="rejected", text=again.cause)
        return step.model_copy(update={"usage": sum(spent, step.usage)})

    def _other_surveys(self) -> Iterator[tuple[Moment, bool]]:
        """The person's next two, then two that were answered before, and then any. Each run draws those afresh."""
        own, moment = self.backlog, self.moment
        following = [one for one in own.moments if one.at > moment.at and one.at not in own.reusable][:2]
        yield from ((one, True) for one in following)
        answered = list(islice((one for one in self.batch.run.records() if one.status == "ok"), 2))
        for record in reversed(answered):
            surveys = self.agent.study.surveys_of(record.participant_id)
            diary = "".join(surveys.loc[surveys["time"] == record.time, "diary"])
            yield Moment(record.participant_id, pd.Timestamp(record.time), diary), False
        rest = [one for backlog in self.batch.backlogs for one in backlog.moments if one not in (moment, *following)]
        yield from ((one, False) for one in random.sample(rest, len(rest)))

    def _trial_model(self, send_briefly: Send, journal: Journal | None, spent: list[Usage]) -> Model:
        """It sends only a survey's first requests. What they cost is kept in its journal, or else added to `spent`."""
        left = iter(range(self.n_requests))

        async def send(request: Json) -> Step:
            if next(left, None) is None:
                return Step(stop="rejected")
            step = await send_briefly(request)
            if journal:
                journal.keep(request, step)
            else:
                spent.append(step.usage)
            return step

        return LanguageModel(self.batch.inputs.settings, send)
