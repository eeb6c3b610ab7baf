"""Catching a run up. Offline, participants go to workers. A language model's share one process and one budget."""

import gc
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import anyio
import pandas as pd
from tqdm import tqdm

from pulse_utils.agent import Condition
from pulse_utils.agent.agent import Agent
from pulse_utils.agent.claude import Send
from pulse_utils.agent.conversation import Model, Usage
from pulse_utils.agent.offline import OFFLINE
from pulse_utils.errors import PulseError
from pulse_utils.runs.budget import Budget
from pulse_utils.runs.folder import Run, RunWriter
from pulse_utils.runs.journal import Journal, unrecorded_usage
from pulse_utils.runs.models import connected, language_model, peers_of, trainer_for
from pulse_utils.runs.records import Record, memory_after
from pulse_utils.runs.settings import Settings
from pulse_utils.runs.survey import Backlog, predict_survey, work_through
from pulse_utils.runs.waiting import run_async
from pulse_utils.study import Fold, Study
from pulse_utils.tools import PeerPool

# Begun together, participants stay in step, and each then waits for the tool calls of all.
STAGGER_S = 0.03


@dataclass
class Replay:
    """`moments` are when to predict. `followed` is the agent's run, for a control that takes something from it."""

    study: Study
    condition: Condition
    settings: Settings
    run: RunWriter
    moments: pd.DataFrame
    followed: Run | None
    progress: bool

    def catch_up(self, folds: list[Fold], output_dir: Path) -> None:
        """Predict what has no record yet."""
        self._budget, self._n_failed = Budget(self.settings, Usage()), 0
        self._count_earlier()
        n_done = {person: self.run.n_records(person) for fold in folds for person in fold.evaluated}
        self._left = {person: own[n_done[person] :] for person, own in self.moments.groupby("participant_id")}
        waiting = {fold: [one for one in fold.evaluated if len(self._left.get(one, ()))] for fold in folds}
        if not (waiting := {fold: people for fold, people in waiting.items() if people}):
            return
        n_left, total = sum(map(len, self._left.values())), len(self.moments)
        with tqdm(
            None, self.condition.name, total, initial=total - n_left, disable=not self.progress, mininterval=1
        ) as self._bar:
            if self.settings.model == OFFLINE:
                self._offline(waiting, output_dir)
            else:
                run_async(self._side_by_side, waiting)

    def _count_earlier(self) -> None:
        """All that the run has paid for counts: its records, those set aside, and replies that have none yet."""
        budget, last = self._budget, {}
        set_aside = {(one.participant_id, one.time, one.seconds): one.usage for one in self.run.superseded()}
        for record in self.run.records():
            set_aside.pop((record.participant_id, record.time, record.seconds), None)  # It was used again.
            budget.spent += record.usage
            budget.expect(budget.surveys, record.usage)
            for step in record.steps:
                budget.expect(budget.requests, step.usage)
            self._n_failed += record.status != "ok"
            last[self.run.journal_of(record.participant_id)] = record.time
        budget.spent += sum(set_aside.values(), Usage())
        budget.spent += sum((unrecorded_usage(path, last.get(path)) for path in self.run.journals()), Usage())

    def _backlog(self, person: str) -> Backlog:
        records, left = list(self.run.records(person)), self._left[person]
        if [record.time for record in records] != list(
            self.moments.loc[self.moments["participant_id"] == person, "time"][: len(records)]
        ):
            raise PulseError(
                f"{self.run.folder}: the records of {person} skip or repeat a survey. "
                "Delete their file under records/, and run again."
            )
        followed = {one.time: one for one in self.followed.records(person)} if self.followed else {}
        # Without memory, no survey depends on the one before, so trying one again need not repeat the rest.
        spare = [] if self.condition.memory else self.run.superseded(person)
        reusable = {one.time: one for one in spare if one.status == "ok"}
        return Backlog(
            person, list(zip(left["time"], left["diary"], strict=True)), memory_after(records), followed, reusable
        )

    def _keep(self, record: Record) -> None:
        self.run.append(record)
        self._n_failed += record.status != "ok"
        spending = [] if self.settings.model == OFFLINE else [self.settings.spending(self._budget.spent)]
        self._bar.set_postfix_str(", ".join([*spending, f"{self._n_failed} failed"]), refresh=False)
        self._bar.update()

    def _offline(self, waiting: dict[Fold, list[str]], output_dir: Path) -> None:
        trainer = trainer_for(self.study, self.condition, self.settings, output_dir)
        for fold, people in waiting.items():
            peers = peers_of(self.study, fold.training, self.condition, self.settings)
            replay = partial(
                _replay_one, self.condition, peers, trainer.fit(peers, self.progress), self.settings.max_turns
            )
            for records in self.settings.spread.map(
                replay, ((self.study.of([one]), self._backlog(one)) for one in people)
            ):
                for record in records:
                    self._keep(record)

    async def _side_by_side(self, waiting: dict[Fold, list[str]]) -> None:
        """When the run must stop, requests under way still finish, since they will be paid for."""
        queue, budget = ((fold, person) for fold, people in waiting.items() for person in people), self._budget

        @cache
        def agent_of(fold: Fold) -> Agent:
            peers = peers_of(self.study, fold.training, self.condition, self.settings)
            return Agent(
                self.study, self.condition, peers, language_model(send, self.settings), self.settings.max_turns
            )

        async def work() -> None:
            try:
                for fold, person in queue:
                    async for record in work_through(self._backlog(person), agent_of(fold), partial(self._paid, send)):
                        self._keep(record)
            except PulseError as error:
                budget.stopped_by = budget.stopped_by or error

        async with connected(self.settings) as send, AsyncExitStack() as after, anyio.create_task_group() as tasks:
            for fold in waiting:  # Built on first use, an index would hold up every request under way.
                agent_of(fold).peers.prepare()
            gc.freeze()  # So would each full collection of all that is loaded.
            after.callback(gc.unfreeze)
            for _ in range(min(self.settings.concurrency, sum(map(len, waiting.values())))):
                tasks.start_soon(work)
                await anyio.sleep(STAGGER_S)
        if budget.stopped_by:
            raise budget.stopped_by

    async def _paid(self, send: Send, agent: Agent, person: str, at: pd.Timestamp, *more: Any) -> Record:
        journal, budget = Journal(self.run.journal_of(person), at, send, self._budget), self._budget
        async with budget.room_in(budget.surveys):
            record = await predict_survey(
                replace(agent, model=language_model(journal.send, self.settings)), person, at, *more
            )
            budget.expect(budget.surveys, record.usage)
        return record


def _replay_one(
    condition: Condition, peers: PeerPool, model: Model, max_turns: int, task: tuple[Study, Backlog]
) -> list[Record]:
    async def records() -> list[Record]:
        return [record async for record in work_through(task[1], Agent(task[0], condition, peers, model, max_turns))]

    return run_async(records)
