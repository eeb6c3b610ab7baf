"""One condition of an experiment: when it predicts, what describes its run, and what is left to do."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Self

import pandas as pd
from tqdm import tqdm

from pulse_utils.agent import Condition
from pulse_utils.agent.agent import Moment, Record
from pulse_utils.agent.conversation import Usage
from pulse_utils.agent.memory import Memory
from pulse_utils.errors import PulseError, warn
from pulse_utils.models.backend import RequestSettings
from pulse_utils.runs.batch import Backlog, Batch, Group, memory_at
from pulse_utils.runs.folder import Run, RunWriter
from pulse_utils.runs.growth import Growth
from pulse_utils.runs.manifest import OF_THE_RELEASE, OWN, Manifest
from pulse_utils.runs.predictions import predictions_table, write_predictions
from pulse_utils.runs.settings import PrivacySettings
from pulse_utils.study import Fold
from pulse_utils.study.sensing import spans_of
from pulse_utils.study.study import SURVEY

if TYPE_CHECKING:
    from pulse_utils.runs.experiment import Experiment

# A run that is only being read may come from an earlier release, or have been made under other limits.
MAY_DIFFER_WHEN_READ = (*OF_THE_RELEASE, "max_turns", *RequestSettings.model_fields, *PrivacySettings.model_fields)
HOPELESS_AFTER = 20  # surveys that have all failed


class Arm:
    def __init__(self, experiment: "Experiment", condition: Condition) -> None:
        self.experiment, self.condition = experiment.under(condition.name), condition
        self.settings = self.experiment.settings
        self.run = RunWriter(experiment.run_folder(condition.name, self.settings.run_name))
        self._growth = Growth(self.run, experiment.study, condition.access)
        self._labels = experiment.study.labels if condition.moments == "answered" else experiment.study.skipped_labels
        self._n_standing: dict[str, int] = {}  # in a retry, how many of a person's records stand

    @cached_property
    def moments(self) -> pd.DataFrame:
        """When it predicts. Skipped moments stop at the first survey that `max_surveys` leaves out."""
        study, surveys = self.experiment.study, self.experiment.surveys
        if self.condition.moments == "answered":
            return self.experiment.shown.moments.loc[surveys.index]
        skipped = study.skipped_labels[SURVEY].assign(diary="")
        until = study.surveys.drop(surveys.index).groupby("participant_id")["time"].min()
        is_late = skipped["time"] > until.reindex(skipped["participant_id"]).set_axis(skipped.index)
        return skipped[skipped["participant_id"].isin(surveys["participant_id"]) & ~is_late]

    def is_finished(self) -> bool:
        return all(self.run.n_records(person) >= n for person, n in self._n_moments.items())

    @cached_property
    def manifest(self) -> Manifest:
        """What its run must have been made with."""
        experiment = self.experiment
        manifest = experiment.manifest(self.condition, own_files=not experiment.only_reads)
        # As a number, so that naming the default size changes nothing.
        is_a_sample = not self.settings.folds and not self.settings.peer_study
        manifest.settings["n_evaluated"] = len(experiment.split[0].evaluated) if is_a_sample else None
        manifest.hashes = experiment.made_from | manifest.hashes
        manifest.split, manifest.sources = [_as_lists(fold) for fold in experiment.split], experiment.sources
        return manifest

    def check(self) -> None:
        """That what the run holds can be read as this experiment's. A reader need not name the user's own files."""
        if self.run.has_records():
            unnamed = [] if self.manifest.own_files else [OWN + name for name in self.run.manifest.own_files]
            self.run.check(self.manifest, ignoring=[*MAY_DIFFER_WHEN_READ, *unnamed])
            if self.has_new_data():
                self._growth.check()
            self.warn_if_outdated()

    def has_new_data(self) -> bool:
        return self.run.has_records() and self.run.manifest.sources not in (None, self.manifest.sources)

    def begin(self, has_work: bool) -> None:
        """Check the run, and note the data that it goes on with."""
        self.run.begin(self.manifest, has_work)
        stored, wanted = self.run.manifest, self.manifest
        seen = self._growth.check() if self.has_new_data() else {}
        # With folds everyone is a peer, so nobody's data may change.
        for person in () if self.settings.folds else self.experiment.split[0].evaluated:
            # A run of the first release has kept nothing of what it saw.
            is_unnoted = stored.sources is None if self.run.n_records(person) else person in self._n_moments
            if is_unnoted:
                seen[person] = self._growth.rows_of(person)
        for person, rows in seen.items():
            self.run.keep_seen(person, rows)
        grown = {"hashes": stored.hashes | self.experiment.made_from, "split": wanted.split, "sources": wanted.sources}
        self.run.describe(stored.model_copy(update=grown | {"peer_data": wanted.peer_data}))
        self.warn_if_outdated()

    def warn_if_outdated(self) -> None:
        changes = [text for name, text in self.run.manifest.changes(self.manifest).items() if name in OF_THE_RELEASE]
        if changes:
            warn(
                f"{self.run.folder.name} shows its stored results, which a new run may not repeat. Since it was made, "
                f"{'; '.join(changes)}. For new results, choose another output_dir or run_name."
            )

    def records(self) -> Iterator[Record]:
        """Those of its moments, as far as they exist."""
        self.check()
        if self.run.has_records():
            self.run.warn_if_mixed(names_hosts=not self.settings.shareable)
        for person, last in self.moments.groupby("participant_id")["time"].max().items():
            in_order = sorted(self._records_of(person), key=lambda record: record.time)
            yield from (record for record in in_order if record.time <= last)

    def table(self, records: Iterable[Record]) -> pd.DataFrame:
        return self.experiment.with_chance(predictions_table(self.condition.name, records, self._labels))

    def write_table(self) -> None:
        """A peer who was once run by name keeps their records, but is no part of the split's own results."""
        evaluated = [person for fold in self.experiment.split for person in fold.evaluated]
        people = sorted(self._spans if self.settings.participants else evaluated)
        write_predictions(self.run.folder, self.table(record for one in people for record in self._records_of(one)))

    def plan_retry(self) -> bool:
        """With `retry_failed`, say what it will cost. With memory, all that followed a failure is done again."""
        if not self.settings.retry_failed:
            return False
        again, n_failed, answered = list[Record](), 0, list[Usage]()
        for person, n in self._n_moments.items():
            records = list(self.run.records(person))
            failed = [number for number, record in enumerate(records[:n]) if record.status != "ok"]
            answered += [record.usage for record in records if record.status == "ok"]
            if failed and len(records) > n:
                raise PulseError(
                    f"retry_failed: {person} has {len(records)} records, and max_surveys would stop their retry at "
                    f"{n}. Raise it, or leave it out."
                )
            if failed:
                self._n_standing[person], n_failed = failed[0], n_failed + len(failed)
                again += records[failed[0] :] if self.condition.memory else [records[number] for number in failed]
        text = "No survey has failed, so there is none to try again."
        if again:
            guide = answered or [record.usage for record in again]  # A failure may have ended early.
            expected = Usage(**{name: round(count * len(again) / len(guide)) for name, count in sum(guide, Usage())})
            why = ", since memory carries over" if len(again) > n_failed else ""
            text = (
                f"Trying {n_failed:,} failed surveys again takes {len(again):,} surveys of {len(self._n_standing)} "
                f"people{why}: about {self.settings.spending(expected)}. Their old records move to superseded/."
            )
        print(text, file=sys.stderr, flush=True)
        return bool(again)

    def set_aside(self, participant: str) -> None:
        """A retry moves old records only once it has something new, so one that cannot begin changes nothing."""
        if participant in self._n_standing:
            self.run.supersede(participant, self._n_standing[participant])
            del self._n_standing[participant]

    def keep(self, records: list[Record]) -> None:
        for record in records:
            self.set_aside(record.participant_id)
            self.run.append(record)

    def groups(self, followed: Run | None) -> list[Group]:
        """Each fold's backlogs. `followed` is the agent's run that a control takes its votes, or its memory, from."""
        left = {person: self._backlog(person, own, followed) for person, own in self.moments.groupby("participant_id")}
        return [
            Group(fold.training, [left[person] for person in fold.evaluated if person in left])
            for fold in self.experiment.folds
        ]

    def _backlog(self, person: str, rows: pd.DataFrame, followed: Run | None) -> Backlog:
        records, blank = self._records_of(person), Memory(self.experiment.prompts)
        done = records[: self._n_standing.get(person)]
        memories = list(accumulate((record.reflection for record in records), Memory.after, initial=blank))
        old = list(zip(memories, records, strict=False))[len(done) :]
        if not self.condition.memory:  # Then no survey depends on another, and what was set aside earlier will do too.
            old = [*((blank, record) for record in self.run.superseded(person)), *old]

        agents, moments = {record.time: record for record in followed.records(person)} if followed else {}, []
        times = {record.time for record in done}
        for at, diary in rows.loc[~rows["time"].isin(times), ["time", "diary"]].itertuples(index=False):
            votes = len(agents[at].steps) if self.condition.votes == "agent" else None
            memory = memory_at(at, agents.values(), blank) if self.condition.moments == "skipped" else None
            # A survey that came late gets the memory of its time, and leaves no note: later records have none of it.
            is_late = bool(times) and at < max(times)
            memory = memory_at(at, done, blank) if is_late else memory
            moments.append(Moment(person, at, diary, votes, memory, reflects=not is_late))
        reusable = {record.time: (memory, record) for memory, record in old if record.status == "ok"}
        return Backlog(person, moments, memories[len(done)], [one.failure for one in done if one.failure], reusable)

    def _records_of(self, person: str) -> list[Record]:
        """As they were made: in the order of the surveys, but for those that came late."""
        records = list(self.run.records(person))
        times = self._labels["time"].iloc[self._spans.get(person, slice(0))].tolist()
        made = [record.time for record in records]
        if made != times[: len(made)] and self.run.seen(person) is not None:
            late = self._growth.late_surveys(person) if len(set(made)) == len(made) else set()
            made, times = ([time for time in own if time not in late] for own in (made, times))
        if made != times[: len(made)]:
            raise PulseError(
                f"{self.run.folder}: the records of {person} skip or repeat a survey. "
                "Delete their file under records/, and run again."
            )
        return records

    @cached_property
    def _spans(self) -> dict[str, slice]:
        return spans_of(self._labels["participant_id"])

    @cached_property
    def _n_moments(self) -> pd.Series:
        return self.moments.groupby("participant_id").size()


class Progress:
    """Shows how far an arm has got, and stops one whose first surveys have all failed."""

    def __init__(self, arm: Arm, batch: Batch) -> None:
        self._arm, self._budget = arm, batch.budget
        self._failures = Counter(failure for backlog in batch.backlogs for failure in backlog.failures)
        self._n_done = len(arm.moments) - sum(len(backlog.moments) for backlog in batch.backlogs)
        name, is_hidden = arm.condition.name, not batch.progress
        self._bar = tqdm(desc=name, total=len(arm.moments), initial=self._n_done, disable=is_hidden, mininterval=1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def count(self, records: list[Record]) -> None:
        self._n_done += len(records)
        self._failures.update(record.failure for record in records if record.failure)
        spending = f"{self._arm.settings.spending(self._budget.spent)}, " if self._budget else ""
        self._bar.set_postfix_str(f"{spending}{self._failures.total()} failed", refresh=False)
        self._bar.update(len(records))
        if self._failures.total() == self._n_done >= min(HOPELESS_AFTER, len(self._arm.moments)):
            self._give_up()

    def _give_up(self) -> None:
        """Too few surveys to stop for get a warning."""
        causes = self._failures
        if self._arm.settings.shareable:  # A provider's words may quote a diary.
            causes = Counter(cause.partition(":")[0] for cause in causes.elements())
        told = "; ".join(f"{n} with {cause.rstrip('.')}" for cause, n in causes.most_common(3))
        text = f"The first {causes.total()} surveys of {self._arm.run.folder.name} all failed: {told}."
        if causes.total() >= HOPELESS_AFTER:
            raise PulseError(f"{text} Fix the cause, and use a new run_name. If it has passed, set retry_failed.")
        warn(text)


def _as_lists(fold: Fold) -> dict[str, list[str]]:
    return {"evaluated": list(fold.evaluated), "training": list(fold.training)}
