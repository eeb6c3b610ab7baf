"""A language model's replay waits on its server, so participants share one process, one connection and one budget."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import anyio

from pulse_utils.agent import Condition
from pulse_utils.agent.agent import Agent
from pulse_utils.agent.claude import Send
from pulse_utils.agent.conversation import RejectedError, Step
from pulse_utils.agent.memory import Memory
from pulse_utils.errors import PulseError
from pulse_utils.runs.folder.records import Record
from pulse_utils.runs.models import connected, language_model, peers_of
from pulse_utils.runs.parameters.design import Design
from pulse_utils.runs.replay.backlog import Backlog, Moment
from pulse_utils.runs.replay.budget import budget_after
from pulse_utils.runs.replay.journal import Journal
from pulse_utils.runs.replay.progress import Progress
from pulse_utils.runs.replay.rejection import Rejections
from pulse_utils.runs.replay.survey import predict_survey, work_through
from pulse_utils.runs.replay.waiting import run_async
from pulse_utils.study import Fold


def replay_paid(design: Design, condition: Condition, waiting: dict[Fold, list[Backlog]], progress: Progress) -> None:
    """When the run must stop, requests under way still finish, since they will be paid for."""
    study, settings, budget = design.shown, design.settings, budget_after(progress.run, design.settings)

    async def predict(agent: Agent, send: Send, rejections: Rejections, moment: Moment, memory: Memory) -> Record:
        async def paying(request: dict[str, Any]) -> Step:
            try:
                step = await budget.pay_for(send, request)
            except RejectedError as error:
                step = await rejections.settle(error, request, agent, moment, memory)
            progress.make_room(moment.participant)
            return step

        journal = Journal(progress.run, moment.participant, moment.at, paying)
        async with budget.room_in(budget.surveys):
            record = await predict_survey(replace(agent, model=language_model(journal.send, settings)), moment, memory)
            budget.expect(budget.surveys, record.usage)
        return record.model_copy(update={"usage": record.usage + journal.unused})

    def keep(record: Record) -> None:
        progress.keep(record, settings.spending(budget.spent))

    async def work(queue: Iterator[tuple[Agent, Backlog]], send: Send, rejections: Rejections) -> None:
        try:
            for agent, backlog in queue:
                await work_through(backlog, partial(predict, agent, send, rejections), keep)
        except PulseError as error:
            budget.stopped_by = budget.stopped_by or error

    async def side_by_side() -> None:
        async with connected(settings) as send:
            jobs, model, at_the_tools = [], language_model(send, settings), anyio.Lock()
            for fold, backlogs in waiting.items():  # Built on first use, an index would hold up every request.
                peers = peers_of(study, fold.training, condition, settings).prepared() if condition.peers else None
                agent = Agent(study, condition, peers, model, settings.max_turns, at_the_tools)
                jobs += [(agent, backlog) for backlog in backlogs]
            queue, by_person = iter(jobs), {backlog.participant: backlog for _, backlog in jobs}
            send_briefly = partial(budget.pay_for, partial(send, max_retries=1))
            rejections = Rejections(progress.run, settings, send_briefly, by_person)
            with _frozen():
                async with anyio.create_task_group() as tasks:
                    for _ in jobs[: settings.concurrency]:
                        tasks.start_soon(work, queue, send, rejections)

    run_async(side_by_side)
    if budget.stopped_by:
        raise budget.stopped_by


@contextmanager
def _frozen() -> Iterator[None]:
    """Each full collection of all that is loaded would hold up every request under way."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
