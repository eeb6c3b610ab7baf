"""Replaying surveys: each participant's in order, since memory carries over, and participants side by side."""

import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

import anyio
import anyio.lowlevel
import pandas as pd
from anyio.from_thread import start_blocking_portal
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from pulse_utils.agent import Condition
from pulse_utils.agent.agent import Agent
from pulse_utils.agent.conversation import Model, Usage
from pulse_utils.agent.memory import Memory
from pulse_utils.agent.offline import OFFLINE
from pulse_utils.errors import PulseError
from pulse_utils.runs.folder import Run, RunWriter
from pulse_utils.runs.models import peers_of
from pulse_utils.runs.records import Record, memory_after
from pulse_utils.runs.settings import Settings
from pulse_utils.study import Fold, Study
from pulse_utils.tools import PeerPool

T = TypeVar("T")


@dataclass(frozen=True)
class Backlog:
    """A participant's surveys that have no record yet, and their memory before the first of them."""

    surveys: pd.DataFrame
    memory: Memory
    n_done: int


@dataclass(frozen=True)
class Replay:
    """`moments` are when to predict. `followed` is the agent's run, for a control that takes something from it."""

    study: Study
    condition: Condition
    settings: Settings
    run: RunWriter
    moments: pd.DataFrame
    followed: Run | None
    progress: bool

    def catch_up(self, folds: list[Fold], models: AbstractAsyncContextManager[Callable[[PeerPool], Model]]) -> None:
        """Predict what has no record yet. It blocks, and works inside a notebook's running event loop too."""
        backlogs = [{person: self._backlog(person) for person in fold.evaluated} for fold in folds]
        if not any(len(backlog.surveys) for waiting in backlogs for backlog in waiting.values()):
            return
        # The matrices are small: on a busy machine, threads make a peer search ten times slower.
        with (
            threadpool_limits(1),
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(models) as model_for,
        ):
            for number, (fold, waiting) in enumerate(zip(folds, backlogs, strict=True), start=1):
                n_done = sum(backlog.n_done for backlog in waiting.values())
                if n_left := sum(len(backlog.surveys) for backlog in waiting.values()):
                    peers = peers_of(self.study, fold.training, self.condition, self.settings)
                    agent = Agent(self.study, self.condition, peers, model_for(peers), self.settings.max_turns)
                    label = self.condition.name + (f", fold {number} of {len(folds)}" if len(folds) > 1 else "")
                    with tqdm(
                        None, label, n_done + n_left, initial=n_done, disable=not self.progress, mininterval=1
                    ) as bar:
                        _wait_for(portal.start_task_soon(self._side_by_side, agent, waiting, bar))

    def _backlog(self, participant: str) -> Backlog:
        records = list(self.run.records(participant))
        surveys = self.moments[self.moments["participant_id"] == participant]
        if [record.time for record in records][: len(surveys)] != list(surveys["time"][: len(records)]):
            raise PulseError(
                f"{self.run.folder}: the records of {participant} skip or repeat a survey. "
                "Delete their file under records/, and run again."
            )
        return Backlog(surveys[len(records) :], memory_after(records), min(len(records), len(surveys)))

    async def _side_by_side(self, agent: Agent, waiting: dict[str, Backlog], bar: tqdm) -> None:
        queue = iter(waiting.items())

        async def work() -> None:
            for participant, backlog in queue:
                memory = backlog.memory
                followed = {one.time: one for one in self.followed.records(participant)} if self.followed else {}
                for at, diary in zip(backlog.surveys["time"], backlog.surveys["diary"], strict=True):
                    if self.condition.moments == "skipped":
                        memory = memory_after(one for one in followed.values() if one.time < at)
                    votes = len(followed[at].steps) if self.condition.votes == "agent" else None
                    record = await predict_survey(agent, participant, at, diary, memory, votes)
                    self.run.append(record)
                    memory = memory.after(record.reflection)
                    bar.update()
                    await anyio.lowlevel.checkpoint()

        async with anyio.create_task_group() as workers:
            # The offline model waits for nothing, so taking turns would only blur each survey's time.
            for _ in range(1 if self.settings.model == OFFLINE else self.settings.concurrency):
                workers.start_soon(work)


async def predict_survey(
    agent: Agent, participant: str, at: pd.Timestamp, diary: str, memory: Memory, votes: int | None = None
) -> Record:
    began = time.perf_counter()
    done = await agent.predict(participant, at, diary, memory, votes)
    reflection = await agent.reflect(participant, at, done, memory)
    steps = done.conversation.steps
    return Record(
        participant_id=participant,
        time=at.to_pydatetime(),
        status=done.status,
        system_prompt=done.conversation.system,
        prompt=done.conversation.prompt,
        steps=steps,
        answer=done.answer,
        reflection=reflection,
        usage=sum((step.usage for step in steps), reflection.usage if reflection else Usage()),
        seconds=round(time.perf_counter() - began, 4),
    )


def run_async(function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
    """This blocks, and works inside a notebook's running event loop too."""
    with threadpool_limits(1), start_blocking_portal() as portal:
        return _wait_for(portal.start_task_soon(function, *arguments))


def _wait_for(task: Future[T]) -> T:
    """Raise what stopped the task, out of the groups that task groups wrap it in. An interrupt stops the task."""
    try:
        return task.result()
    except BaseException as error:
        task.cancel()
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__
