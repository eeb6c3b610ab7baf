"""Replaying an arm: the checks before it, its progress, and its table."""

from collections import Counter

from tqdm import tqdm

from pulse_utils.agent import load_condition
from pulse_utils.agent.agent import Record
from pulse_utils.errors import PulseError, warn
from pulse_utils.runs.arm import Arm
from pulse_utils.runs.batch import Backlog, Batch, Group
from pulse_utils.runs.budget import Budget
from pulse_utils.runs.dry_run import StandIn
from pulse_utils.runs.folder import Run
from pulse_utils.runs.settings import check_file_is_obeyed

HOPELESS_AFTER = 20  # surveys that have all failed


def replay(arm: Arm, progress: bool) -> Run:
    with arm.run.locked():
        has_work = arm.plan_retry() or not arm.is_finished()
        followed = _followed_by(arm, progress) if has_work and arm.condition.follows_the_agent else None
        arm.begin(has_work)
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
        unfinished = {backlog.participant: backlog for backlog in backlogs if backlog.moments}
        groups = [
            Group(fold.training, [unfinished[person] for person in fold.evaluated if person in unfinished])
            for fold in arm.experiment.folds
        ]
        Batch(arm.experiment, arm.condition, arm.run, groups, keep, before_a_reply=arm.set_aside).run_all(
            budget, progress
        )


def _give_up(arm: Arm, failures: Counter[str]) -> None:
    """Too few surveys to stop for get a warning."""
    # A provider's words may quote a diary.
    causes = Counter(cause.partition(":")[0] for cause in failures.elements()) if arm.settings.shareable else failures
    told = "; ".join(f"{n} with {cause.rstrip('.')}" for cause, n in causes.most_common(3))
    text = f"The first {failures.total()} surveys of {arm.run.folder.name} all failed: {told}."
    if failures.total() >= HOPELESS_AFTER:
        raise PulseError(f"{text} Fix the cause, and use a new run_name. If it has passed, set retry_failed.")
    warn(text)
