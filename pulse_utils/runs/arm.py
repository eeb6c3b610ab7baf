"""One condition of an experiment: when it predicts, and the run that keeps its records."""

import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice

import pandas as pd

from pulse_utils.agent import Condition, load_condition
from pulse_utils.agent.offline import OFFLINE
from pulse_utils.errors import PulseError, warn
from pulse_utils.runs.folder.manifest import IMPLIED, MAY_DIFFER_WHEN_READ, OF_THE_RELEASE, Manifest, describe_run
from pulse_utils.runs.folder.records import Record
from pulse_utils.runs.folder.run import Run
from pulse_utils.runs.folder.table import predictions_table, write_predictions
from pulse_utils.runs.folder.writer import RunWriter
from pulse_utils.runs.parameters.design import Design
from pulse_utils.runs.parameters.unused import check_file_is_obeyed
from pulse_utils.runs.replay.backlog import backlog_of
from pulse_utils.runs.replay.offline import replay_offline
from pulse_utils.runs.replay.paid import replay_paid
from pulse_utils.runs.replay.progress import Progress
from pulse_utils.runs.replay.retry import plan_retry
from pulse_utils.study.sensing import spans_of
from pulse_utils.study.study import SURVEY


class Arm:
    """`run_name` and `retry_failed` are for the arm that was asked for, and not for one that `is_followed` by it."""

    def __init__(self, design: Design, condition: Condition, is_followed: bool = False) -> None:
        self.design, self._shared_design = design.under(condition.name), design
        self.condition, self._is_followed = condition, is_followed
        self.run = RunWriter(design.run_folder(condition.name, None if is_followed else design.settings.run_name))

    @cached_property
    def moments(self) -> pd.DataFrame:
        """When it predicts. Skipped moments stop at the first survey that `max_surveys` leaves out."""
        study, surveys = self.design.study, self.design.surveys
        if self.condition.moments == "answered":
            return self.design.shown.surveys.loc[surveys.index]
        skipped = study.skipped_labels[SURVEY].assign(diary="")
        until = study.surveys.drop(surveys.index).groupby("participant_id")["time"].min()
        is_late = skipped["time"] > until.reindex(skipped["participant_id"]).set_axis(skipped.index)
        return skipped[skipped["participant_id"].isin(surveys["participant_id"]) & ~is_late]

    def is_finished(self) -> bool:
        return all(self.run.n_records(person) >= n for person, n in self._n_moments.items())

    def check(self) -> None:
        """That what the run holds can be read as this experiment's."""
        if self.run.has_records():
            self.run.check(self._manifest, ignoring=MAY_DIFFER_WHEN_READ)
            self._warn_if_outdated()

    def _warn_if_outdated(self) -> None:
        others = tuple({*self._manifest.settings, *self._manifest.hashes, *IMPLIED} - set(OF_THE_RELEASE))
        if changes := self.run.manifest.differences(self._manifest, ignoring=others):
            warn(
                f"{self.run.folder.name} shows its stored results, which a new run may not repeat. Since it was made, "
                f"{'; '.join(changes)}. For new results, choose another output_dir or run_name."
            )

    def records(self) -> Iterator[Record]:
        """Those of its moments, as far as they exist."""
        self.check()
        for person, n in self._n_moments.items():
            yield from islice(self._records_of(person), n)

    def table(self, records: Iterable[Record]) -> pd.DataFrame:
        return predictions_table(self.condition.name, records, self._labels)

    def retry(self) -> dict[str, int]:
        """With `retry_failed`, say what it will cost, and return how many records stand of those who failed."""
        if not self.design.settings.retry_failed or self._is_followed:
            return {}
        retry = plan_retry(self.run, self._n_moments.items(), self.condition, self.design.settings)
        print(retry.text, file=sys.stderr, flush=True)
        return retry.n_standing

    def catch_up(self, progress: bool) -> Run:
        """Predict the moments that have no record yet, and write the table of all that have one."""
        design, run = self.design, self.run
        if design.settings.dry_run:
            raise PulseError("dry_run is set, so nothing is run. Call dry_run(), or leave the parameter out.")
        with run.locked():
            n_standing = self.retry()
            has_work = bool(n_standing) or not self.is_finished()
            if has_work:
                check_file_is_obeyed(self.condition.name, design.settings)
            followed = self._followed(progress) if has_work and self.condition.follows_the_agent else None
            run.begin(self._manifest, has_work)
            self._warn_if_outdated()
            try:
                if has_work:
                    self._replay(n_standing, followed, progress)
            finally:
                kept = (record for person in self._in_the_table() for record in self._records_of(person))
                write_predictions(run.folder, self.table(kept))
        return Run(run.folder)

    def _in_the_table(self) -> list[str]:
        """A peer who was once run by name keeps their records, but is no part of the split's own results."""
        if self.design.settings.participants:
            return sorted(self._spans)
        return sorted(person for fold in self.design.split for person in fold.evaluated)

    def _replay(self, n_standing: dict[str, int], followed: Run | None, progress: bool) -> None:
        backlogs = {
            person: backlog_of(
                self.run, self._records_of(person), n_standing.get(person), own, self.condition, followed
            )
            for person, own in self.moments.groupby("participant_id")
        }
        waiting = {
            fold: own
            for fold in self.design.folds
            if (own := [backlogs[one] for one in fold.evaluated if one in backlogs and backlogs[one].moments])
        }
        replay = replay_offline if self.design.settings.model == OFFLINE else replay_paid
        with Progress(self.run, self.condition.name, len(self.moments), backlogs.values(), progress) as shown:
            replay(self.design, self.condition, waiting, shown)

    def _followed(self, progress: bool) -> Run:
        """The agent's run that a control takes its number of votes, or its memory, from."""
        name = self.condition.twin(agentic=True)
        agent = Arm(self._shared_design, load_condition(name, **self.condition.shared_switches), is_followed=True)
        if self.design.settings.model == OFFLINE:
            return agent.catch_up(progress)
        if not agent.is_finished():
            raise PulseError(f"{self.condition.name} follows {name}, which has not done these surveys. Run it first.")
        agent.check()
        return agent.run

    def _records_of(self, person: str) -> Iterator[Record]:
        times = iter(self._labels["time"].iloc[self._spans.get(person, slice(0))])
        for record in self.run.records(person):
            if record.time != next(times, None):
                raise PulseError(
                    f"{self.run.folder}: the records of {person} skip or repeat a survey. "
                    "Delete their file under records/, and run again."
                )
            yield record

    @property
    def _labels(self) -> pd.DataFrame:
        return self.design.study.labels if self.condition.moments == "answered" else self.design.study.skipped_labels

    @cached_property
    def _spans(self) -> dict[str, slice]:
        return spans_of(self._labels["participant_id"])

    @cached_property
    def _manifest(self) -> Manifest:
        design = self.design
        return describe_run(design.study, design.split, self.condition, design.settings, design.has_stray_fixes)

    @cached_property
    def _n_moments(self) -> pd.Series:
        return self.moments.groupby("participant_id").size()
