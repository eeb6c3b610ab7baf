"""Predicting an arm's surveys. A person's go in order, since memory carries over, and people go side by side.

A model on this machine is bound by the processor, so people go to workers. A remote one waits on its server, so they
share one process, one connection and one budget.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import anyio
import pandas as pd
from tqdm import tqdm

from pulse_utils.agent.agent import Agent, Moment, Record
from pulse_utils.agent.conversation import Step, Usage
from pulse_utils.agent.memory import Memory
from pulse_utils.errors import RESUMES, PulseError
from pulse_utils.models.connection import Connection, RejectedError
from pulse_utils.models.language import LanguageModel, connect
from pulse_utils.runs.arm import Arm, Backlog
from pulse_utils.runs.budget import Budget, Journal, budget_after
from pulse_utils.runs.folder import Run
from pulse_utils.study import Study
from pulse_utils.workers import run_async

Keep = Callable[[Record], None]
N_CHECKS = 6  # other surveys to try before a fault counts as an outage


def replay(arm: Arm, followed: Run | None, progress: bool) -> None:
    experiment, backlogs = arm.experiment, arm.backlogs(followed)
    n_failed = sum(backlog.n_failed for backlog in backlogs.values())
    n_done = len(arm.moments) - sum(len(backlog.moments) for backlog in backlogs.values())
    budget = budget_after(arm.run, arm.settings) if experiment.backend.is_remote else None

    def keep(record: Record) -> None:
        nonlocal n_failed
        arm.keep(record)
        n_failed += record.status != "ok"
        spending = f"{arm.settings.spending(budget.spent)}, " if budget else ""
        bar.set_postfix_str(f"{spending}{n_failed} failed", refresh=False)
        bar.update()

    waiting: dict[tuple[str, ...], list[Backlog]] = {}  # by their peers
    for fold in experiment.folds:
        for person in fold.evaluated:
            if person in backlogs and backlogs[person].moments:
                waiting.setdefault(fold.training, []).append(backlogs[person])
    with tqdm(None, arm.condition.name, len(arm.moments), initial=n_done, disable=not progress, mininterval=1) as bar:
        if budget:  # Only a remote model has one.
            run_async(_on_a_server, arm, waiting, budget, keep)
        else:
            _on_workers(arm, waiting, keep, progress)


def _on_workers(arm: Arm, waiting: dict[tuple[str, ...], list[Backlog]], keep: Keep, progress: bool) -> None:
    experiment = arm.experiment
    for training, backlogs in waiting.items():
        peers = experiment.peers(arm.condition, training)
        agent = experiment.agent(arm.condition, peers, experiment.fit(arm.condition, peers, progress))
        if agent.peers is not None:
            agent.peers.prepared(experiment.workers)
        # A worker gets one person's rows, and never the whole study.
        work = partial(_one_person, replace(agent, study=None))  # type: ignore[arg-type]
        tasks = ((agent.study.of([backlog.participant]), backlog) for backlog in backlogs)
        for records, error in experiment.workers.map(work, tasks):
            for record in records:
                keep(record)
            if error:
                raise error


def _one_person(agent: Agent, task: tuple[Study, Backlog]) -> tuple[list[Record], PulseError | None]:
    """The records come back even if a mistake in the user's code stops the rest."""
    (study, backlog), records = task, list[Record]()
    try:
        run_async(_work_through, replace(agent, study=study), backlog, records.append)
    except PulseError as error:
        return records, error
    return records, None


async def _work_through(agent: Agent, backlog: Backlog, keep: Keep, paid: "PaidRequests | None" = None) -> None:
    memory = backlog.memory
    for moment in backlog.moments:
        old_memory, record = backlog.reusable.get(moment.at, (None, None))
        if record is None or old_memory != memory:
            record = await (paid.predict(agent, moment, memory) if paid else agent.predict(moment, memory))
        keep(record)
        memory = memory.after(record.reflection)


async def _on_a_server(arm: Arm, waiting: dict[tuple[str, ...], list[Backlog]], budget: Budget, keep: Keep) -> None:
    """When the run must stop, requests under way still finish, since they will be paid for."""

    async def work(queue: Iterator[tuple[Agent, Backlog]]) -> None:
        try:
            for agent, backlog in queue:
                await _work_through(agent, backlog, keep, paid)
        except PulseError as error:
            budget.stopped_by = budget.stopped_by or error

    async with connect(arm.settings) as connection:
        jobs = []
        for training, backlogs in waiting.items():
            peers = arm.experiment.peers(arm.condition, training)
            # `PaidRequests` gives each survey a model of its own, whose requests go through the budget.
            agent = arm.experiment.agent(arm.condition, peers, LanguageModel(arm.settings, connection.send))
            if agent.peers is not None:  # Built on first use, their index would hold up every request.
                agent.peers.prepared()
            jobs += [(agent, backlog) for backlog in backlogs]
        paid, queue = PaidRequests(arm, connection, budget, {one.participant: one for _, one in jobs}), iter(jobs)
        async with anyio.create_task_group() as tasks:
            for _ in jobs[: arm.settings.concurrency]:
                tasks.start_soon(work, queue)
    if budget.stopped_by:
        raise budget.stopped_by


@dataclass(frozen=True)
class PaidRequests:
    """Each request goes through the survey's journal and the run's budget."""

    arm: Arm
    connection: Connection
    budget: Budget
    backlogs: dict[str, Backlog]

    async def predict(self, agent: Agent, moment: Moment, memory: Memory) -> Record:
        journal, requests = Journal(self.arm.run, moment), []

        async def send(request: dict[str, Any]) -> Step:
            requests.append(request)
            step = journal.reply_to(request)
            if step is None:
                try:
                    step = await self.budget.pay_for(self.connection.send, request)
                except RejectedError as error:
                    step = await self._after_rejection(error, requests, agent, moment, memory)
                self.arm.set_aside(moment.participant)
                journal.keep(request, step)
            return step

        async with self.budget.room_in(self.budget.surveys):
            record = await replace(agent, model=LanguageModel(self.arm.settings, send)).predict(moment, memory)
            self.budget.expect(self.budget.surveys, record.usage)
        return record.model_copy(update={"usage": record.usage + journal.unused})

    async def _send_briefly(self, request: dict[str, Any]) -> Step:
        return await self.budget.pay_for(partial(self.connection.send, max_retries=1), request)

    async def _after_rejection(
        self, error: RejectedError, requests: list[dict[str, Any]], agent: Agent, moment: Moment, memory: Memory
    ) -> Step:
        """The survey has failed only if another gets as far as it did. In an outage, nothing is recorded."""
        spent: list[Usage] = []
        for other, is_next in islice(self._other_surveys(agent, moment), N_CHECKS):
            # A failure leaves memory as it is, so the next survey's replies are kept for its own turn.
            journal = Journal(self.arm.run, other) if is_next else None
            with suppress(RejectedError):
                await self._try(
                    agent, other, memory if is_next else Memory(agent.prompts), len(requests), journal, spent
                )
                break
        else:
            place = f"At the survey of {moment.participant} on {moment.at:%Y-%m-%d %H:%M} UTC"
            raise PulseError(f"{place}, and then at every other that was tried: {error} {RESUMES}")
        try:
            step = await self._send_briefly(requests[-1])  # An outage may have ended just now.
        except RejectedError as again:
            step = Step(stop="rejected", text=again.cause)
        return step.model_copy(update={"usage": sum(spent, step.usage)})

    def _other_surveys(self, agent: Agent, moment: Moment) -> Iterator[tuple[Moment, bool]]:
        """The person's next two, then two that were answered before, and then any. Each run draws those afresh."""
        own = self.backlogs[moment.participant]
        following = [one for one in own.moments if one.at > moment.at and one.at not in own.reusable][:2]
        yield from ((one, True) for one in following)
        answered = list(islice((one for one in self.arm.run.records() if one.status == "ok"), 2))
        for record in reversed(answered):
            surveys = agent.study.surveys_of(record.participant_id)
            diary = "".join(surveys.loc[surveys["time"] == record.time, "diary"])
            yield Moment(record.participant_id, pd.Timestamp(record.time), diary), False
        rest = [one for backlog in self.backlogs.values() for one in backlog.moments if one not in (moment, *following)]
        yield from ((one, False) for one in random.sample(rest, len(rest)))

    async def _try(
        self, agent: Agent, moment: Moment, memory: Memory, n_requests: int, journal: Journal | None, spent: list[Usage]
    ) -> None:
        """A survey's first requests. What they cost is kept in its journal, or else added to `spent`."""
        left = iter(range(n_requests))

        async def send(request: dict[str, Any]) -> Step:
            if next(left, None) is None:
                return Step(stop="rejected")
            step = await self._send_briefly(request)
            if journal:
                journal.keep(request, step)
            else:
                spent.append(step.usage)
            return step

        await replace(agent, model=LanguageModel(self.arm.settings, send)).predict(moment, memory)
