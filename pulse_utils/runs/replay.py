"""Predicting an arm's surveys. A person's go in order, since memory carries over, and people go side by side.

A model on this machine is bound by the processor, so people go to workers. A remote one waits on its server, so they
share one process, one connection and one budget.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import anyio
import pandas as pd
from tqdm import tqdm

from pulse_utils.agent import load_condition
from pulse_utils.agent.agent import Agent, Moment, Record
from pulse_utils.agent.conversation import Model, Step, Usage
from pulse_utils.agent.memory import Memory
from pulse_utils.errors import RESUMES, PulseError, warn
from pulse_utils.models.backend import Send
from pulse_utils.models.connection import Connection, RejectedError, connect
from pulse_utils.models.language import LanguageModel
from pulse_utils.runs.arm import Arm, Backlog, Keep
from pulse_utils.runs.budget import Budget, Journal
from pulse_utils.runs.dry_run import StandIn
from pulse_utils.runs.folder import Run
from pulse_utils.runs.settings import check_file_is_obeyed
from pulse_utils.study import Study
from pulse_utils.tools import PeerPool
from pulse_utils.workers import run_async

HOPELESS_AFTER = 20  # surveys that have all failed
N_CHECKS = 6  # other surveys to try before a fault counts as an outage


def replay(arm: Arm, progress: bool) -> Run:
    with arm.run.locked():
        has_work = arm.plan_retry() or not arm.is_finished()
        followed = _followed_by(arm, progress) if has_work and arm.condition.follows_the_agent else None
        arm.run.begin(arm.manifest, has_work)
        arm.warn_if_outdated()
        try:
            if has_work:
                check_before_running(arm)
                _predict_all(arm, arm.backlogs(followed), progress)
        finally:
            arm.write_table()
    return Run(arm.run.folder)


def check_before_running(arm: Arm) -> None:
    """A dry run of one survey finds most mistakes in the user's own files before any money is spent."""
    experiment, backend = arm.experiment, arm.experiment.backend
    check_file_is_obeyed(arm.condition.name, arm.settings)
    if experiment.prompts.own and not experiment.sends_text:
        warn(f"The {backend.name} model reads no prompts, so yours change nothing. A language model does.")
    if backend.code:
        backend.code.load()
    if (experiment.extra_tools or experiment.prompts.own) and backend.is_remote:
        survey = arm.moments.iloc[len(arm.moments) // 2]
        StandIn(arm, survey["participant_id"]).predict(survey, n_earlier=1)


def _followed_by(control: Arm, progress: bool) -> Run:
    experiment, name = control.experiment, control.condition.twin(agentic=True)
    condition = load_condition(name, extra_tools=experiment.tool_names, **control.condition.shared_switches)
    agent = Arm(control.asked_of, condition, is_followed=True)
    if experiment.backend.runs_unasked:
        return replay(agent, progress)
    if not agent.is_finished():
        raise PulseError(f"{control.condition.name} follows {name}, which has not done these surveys. Run it first.")
    agent.check()
    return agent.run


def _predict_all(arm: Arm, backlogs: list[Backlog], progress: bool) -> None:
    failures = Counter(failure for backlog in backlogs for failure in backlog.failures)
    n_done = len(arm.moments) - sum(len(backlog.moments) for backlog in backlogs)
    budget = Budget(arm.settings, arm.experiment.output_dir, arm.run) if arm.experiment.backend.is_remote else None

    def keep(*records: Record) -> None:
        nonlocal n_done
        for record in records:
            arm.keep(record)
        n_done += len(records)
        failures.update(record.failure for record in records if record.failure)
        spending = f"{arm.settings.spending(budget.spent)}, " if budget else ""
        bar.set_postfix_str(f"{spending}{failures.total()} failed", refresh=False)
        bar.update(len(records))
        if failures.total() == n_done >= min(HOPELESS_AFTER, len(arm.moments)):
            _give_up(arm, failures)

    with tqdm(None, arm.condition.name, len(arm.moments), initial=n_done, disable=not progress, mininterval=1) as bar:
        if budget:  # Only a remote model has one.
            run_async(_on_a_server, arm, backlogs, budget, keep)
        else:
            _on_workers(arm, backlogs, keep, progress)


def _give_up(arm: Arm, failures: Counter[str]) -> None:
    """Too few surveys to stop for get a warning."""
    # A provider's words may quote a diary.
    causes = Counter(cause.partition(":")[0] for cause in failures.elements()) if arm.settings.shareable else failures
    told = "; ".join(f"{n} with {cause.rstrip('.')}" for cause, n in causes.most_common(3))
    text = f"The first {failures.total()} surveys of {arm.run.folder.name} all failed: {told}."
    if failures.total() >= HOPELESS_AFTER:
        raise PulseError(f"{text} Fix the cause, and use a new run_name. If it has passed, set retry_failed.")
    warn(text)


def _by_fold(arm: Arm, backlogs: list[Backlog]) -> Iterator[tuple[PeerPool, list[Backlog]]]:
    """Each fold that has work left, with its peers."""
    unfinished = {backlog.participant: backlog for backlog in backlogs if backlog.moments}
    for fold in arm.experiment.folds:
        waiting = [unfinished[person] for person in fold.evaluated if person in unfinished]
        if waiting:
            yield arm.experiment.peers(arm.condition, fold.training), waiting


def _on_workers(arm: Arm, backlogs: list[Backlog], keep: Callable[..., None], progress: bool) -> None:
    experiment = arm.experiment
    for peers, waiting in _by_fold(arm, backlogs):
        agent, model = experiment.agent(arm.condition, peers), experiment.fit(arm.condition, peers, progress)
        if agent.peers is not None:
            agent.peers.prepared(experiment.workers)
        # A worker gets one person's rows, and never the whole study.
        work = partial(_one_person, replace(agent, study=None), model)  # type: ignore[arg-type]
        tasks = ((agent.study.of([backlog.participant]), backlog) for backlog in waiting)
        for records, error in experiment.workers.map(work, tasks):
            keep(*records)
            if error:
                raise error


def _one_person(agent: Agent, model: Model, task: tuple[Study, Backlog]) -> tuple[list[Record], PulseError | None]:
    """The records come back even if a mistake in the user's code stops the rest."""
    (study, backlog), records = task, list[Record]()
    try:
        run_async(backlog.work_through, partial(replace(agent, study=study).predict, model), records.append)
    except PulseError as error:
        return records, error
    return records, None


async def _on_a_server(arm: Arm, backlogs: list[Backlog], budget: Budget, keep: Keep) -> None:
    """When the run must stop, requests under way still finish, since they will be paid for."""

    async def work() -> None:
        try:
            for agent, backlog in queue:
                await backlog.work_through(PaidRequests(arm, agent, connection, budget, backlogs).predict, keep)
        except PulseError as error:
            budget.stopped_by = budget.stopped_by or error

    async with connect(arm.settings, budget) as connection:
        jobs = []
        for peers, waiting in _by_fold(arm, backlogs):
            agent = arm.experiment.agent(arm.condition, peers)
            if agent.peers is not None:  # Built on first use, their index would hold up every request.
                agent.peers.prepared()
            jobs += [(agent, backlog) for backlog in waiting]
        queue = iter(jobs)
        async with anyio.create_task_group() as tasks:
            for _ in jobs[: arm.settings.concurrency]:
                tasks.start_soon(work)
    if budget.stopped_by:
        raise budget.stopped_by


@dataclass(frozen=True)
class PaidRequests:
    """Each request goes through the survey's journal and the run's budget."""

    arm: Arm
    agent: Agent
    connection: Connection
    budget: Budget
    backlogs: list[Backlog]

    async def predict(self, moment: Moment, memory: Memory) -> Record:
        journal, requests = Journal(self.arm.run, moment), []

        async def send(request: dict[str, Any]) -> Step:
            requests.append(request)
            step = journal.reply_to(request)
            if step is None:
                try:
                    step = await self.connection.send(request, journal.note_lost)
                except RejectedError as error:
                    step = await self._after_rejection(error, requests, moment, memory, journal)
                self.arm.set_aside(moment.participant)
                journal.keep(request, step)
            return step

        async with self.budget.room_in(self.budget.surveys):
            record = await self.agent.predict(LanguageModel(self.arm.settings, send), moment, memory)
            self.budget.expect(self.budget.surveys, record.usage)
        return record.model_copy(update={"usage": record.usage + journal.unused})

    async def _after_rejection(
        self, error: RejectedError, requests: list[Any], moment: Moment, memory: Memory, own_journal: Journal
    ) -> Step:
        """The survey has failed only if another gets as far as it did. In an outage, nothing is recorded."""
        spent: list[Usage] = []
        send_briefly = partial(self.connection.send, note_lost=own_journal.note_lost, max_retries=1)
        for other, is_next in islice(self._other_surveys(moment), N_CHECKS):
            # A failure leaves memory as it is, so the next survey's replies are kept for its own turn.
            journal = Journal(self.arm.run, other) if is_next else None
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
        own = next(backlog for backlog in self.backlogs if backlog.participant == moment.participant)
        following = [one for one in own.moments if one.at > moment.at and one.at not in own.reusable][:2]
        yield from ((one, True) for one in following)
        answered = list(islice((one for one in self.arm.run.records() if one.status == "ok"), 2))
        for record in reversed(answered):
            surveys = self.agent.study.surveys_of(record.participant_id)
            diary = "".join(surveys.loc[surveys["time"] == record.time, "diary"])
            yield Moment(record.participant_id, pd.Timestamp(record.time), diary), False
        rest = [one for backlog in self.backlogs for one in backlog.moments if one not in (moment, *following)]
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

        return LanguageModel(self.arm.settings, send)
