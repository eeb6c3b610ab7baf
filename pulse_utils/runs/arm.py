"""One condition of an experiment: when it predicts, what describes its run, and what is left to do."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import cached_property

import pandas as pd
from tqdm import tqdm

from pulse_utils.agent import Condition
from pulse_utils.agent.agent import Moment, Record
from pulse_utils.agent.conversation import Usage
from pulse_utils.errors import RESUMES, PulseError, warn
from pulse_utils.models.backend import SHAPING_A_REPLY
from pulse_utils.runs.folder import Run, RunWriter
from pulse_utils.runs.growth import Growth
from pulse_utils.runs.manifest import OF_THE_RELEASE, OWN, Manifest
from pulse_utils.runs.predictions import predictions_table, with_chance, write_predictions
from pulse_utils.runs.replay import Backlog, Outcome, Replay, memory_at
from pulse_utils.runs.sample import Sample
from pulse_utils.runs.setup import Setup
from pulse_utils.study.sensing import spans_of
from pulse_utils.study.study import SURVEY

# A run that is only being read may come from an earlier release, or have been made under other limits.
MAY_DIFFER_WHEN_READ = (
    *OF_THE_RELEASE,
    *SHAPING_A_REPLY,
    "max_turns",
    "mask",
    "mask_terms",
    "peer_diaries",
)
HOPELESS_AFTER = 20  # surveys that have all failed


class Arm:
    """A `condition`, for the surveys of a `sample`. Unless it `reads_own_files`, it can only read its run."""

    def __init__(self, setup: Setup, sample: Sample, condition: Condition, reads_own_files: bool) -> None:
        self.setup, self.sample, self.condition, self.settings = setup, sample, condition, setup.settings
        self.run = RunWriter(setup.run_folder(condition.name, self.settings.run_name))
        self._growth, self._reads_own_files = Growth(self.run, setup.study, condition.access), reads_own_files
        self._labels = setup.study.labels if condition.moments == "answered" else setup.study.skipped_labels
        self._spans = spans_of(self._labels["participant_id"])

    @cached_property
    def moments(self) -> pd.DataFrame:
        """When it predicts. Skipped moments stop at the first survey that `max_surveys` leaves out."""
        surveys = self.sample.surveys
        if self.condition.moments == "answered":
            return self.setup.shown.moments.loc[surveys.index]
        skipped = self._labels[SURVEY].assign(diary="")
        until = self.setup.study.surveys.drop(surveys.index).groupby("participant_id")["time"].min()
        is_late = skipped["time"] > until.reindex(skipped["participant_id"]).set_axis(skipped.index)
        return skipped[skipped["participant_id"].isin(surveys["participant_id"]) & ~is_late]

    @cached_property
    def _n_moments(self) -> pd.Series:
        return self.moments.groupby("participant_id").size()

    @cached_property
    def manifest(self) -> Manifest:
        """What its run must have been made with."""
        manifest = self.setup.manifest(self.condition, self._reads_own_files)
        manifest.settings["n_evaluated"] = self.settings.n_evaluated
        manifest.hashes, manifest.sources = self.sample.hashes | manifest.hashes, self.sample.sources
        manifest.split = [{part: list(people) for part, people in asdict(fold).items()} for fold in self.sample.split]
        return manifest

    def is_finished(self) -> bool:
        """Whether every moment has a record."""
        return all(self.run.n_records(person) >= n for person, n in self._n_moments.items())

    def has_new_data(self) -> bool:
        """Whether the study has changed since its run last went on."""
        return self.run.has_records() and self.run.manifest.sources not in (None, self.manifest.sources)

    def check(self) -> None:
        """That what the run holds can be read as this experiment's. A reader need not name the user's own files."""
        if self.run.has_records():
            unnamed = [] if self.manifest.own_files else [OWN + name for name in self.run.manifest.own_files]
            self.run.check(self.manifest, ignoring=[*MAY_DIFFER_WHEN_READ, *unnamed])
            if self.has_new_data():
                self._growth.check()
            self._warn_if_outdated()

    def begin(self) -> bool:
        """Refuse a run that was made otherwise, and say whether there is anything to predict."""
        has_work = self.plan_retry() or not self.is_finished()
        if not self.run.has_records():  # Nothing can be mixed with a run that never got to its first record.
            self.run.go_on_with(self.manifest)
        is_only_read = not has_work and self._warn_if_outdated()
        self.run.check(self.manifest, ignoring=MAY_DIFFER_WHEN_READ if is_only_read else ())
        if has_work or self.has_new_data():
            self._take_in_the_data()
        return has_work

    def _take_in_the_data(self) -> None:
        """Refuse a change to what the records have seen, and then note the data that the run goes on with."""
        seen = self._growth.check() if self.has_new_data() else {}
        # With folds everyone is a peer, so nobody's data may change.
        for person in () if self.settings.folds else self.sample.evaluated:
            if person in self._n_moments and not self.run.n_records(person):
                seen[person] = self._growth.rows_of(person)
        for person, rows in seen.items():
            self.run.keep_seen(person, rows)
        stored = self.run.manifest
        grown = {name: getattr(self.manifest, name) for name in ("split", "sources", "peer_data")}
        self.run.go_on_with(stored.model_copy(update=grown | {"hashes": stored.hashes | self.sample.hashes}))

    def _warn_if_outdated(self) -> bool:
        changes = [text for name, text in self.run.manifest.changes(self.manifest).items() if name in OF_THE_RELEASE]
        if changes:
            warn(
                f"{self.run.folder.name} shows its stored results, which a new run may not repeat. Since it was made, "
                f"{'; '.join(changes)}. For new results, choose another output_dir or run_name."
            )
        return bool(changes)

    def plan_retry(self) -> bool:
        """With `retry_failed`, say what it will cost, and whether there is anything to try."""
        if not self.settings.retry_failed:
            return False
        again, answered, n_failed = list[Record](), list[Record](), 0
        for person, n in self._n_moments.items():
            records = list(self.run.records(person))
            failed = [record for record in records[:n] if record.failure]
            if failed and len(records) > n:
                raise PulseError(
                    f"retry_failed: {person} has {len(records)} records, and max_surveys would stop their retry at "
                    f"{n}. Raise it, or leave it out."
                )
            again += records[records.index(failed[0]) :] if failed and self.condition.memory else failed
            answered += [record for record in records if not record.failure]
            n_failed += len(failed)
        text = "No survey has failed, so there is none to try again."
        if again:
            guide = answered or again  # A failure may have ended early.
            used = sum((record.usage for record in guide), Usage())
            expected = Usage(**{name: round(count * len(again) / len(guide)) for name, count in used})
            text = (
                f"Trying {n_failed:,} failed surveys again takes {len(again):,} surveys of "
                f"{len({record.participant_id for record in again})} people"
                f"{', since memory carries over' * (len(again) > n_failed)}: about {self.settings.spending(expected)}."
            )
        print(text, file=sys.stderr, flush=True)
        return bool(again)

    def predict(self, followed: Run | None, progress: bool) -> None:
        """Work through what is left. `followed` is the agent's run that a control takes its votes or memory from."""
        peers = {person: fold.training for fold in self.sample.folds for person in fold.evaluated}
        moments = self.moments.groupby("participant_id")
        backlogs = [self._backlog(person, peers[person], rows, followed) for person, rows in moments]
        replay = Replay(self.setup, self.condition, self.run, progress)
        failures = Counter(one.failure for backlog in backlogs for one in backlog.done if one.failure)
        n_done = sum(len(backlog.done) + len(backlog.standing) for backlog in backlogs)

        def keep(record: Record) -> None:
            nonlocal n_done
            self.run.keep(record, replaces=self.settings.retry_failed)
            n_done += 1
            failures.update(filter(None, [record.failure]))
            spending = f"{replay.budget}, " if self.setup.backend.is_remote else ""
            bar.set_postfix_str(f"{spending}{failures.total()} failed", refresh=False)
            bar.update()
            if failures.total() == n_done >= min(HOPELESS_AFTER, len(self.moments)):
                self._give_up(failures)

        name, total = self.condition.name, len(self.moments)
        with tqdm(desc=name, total=total, initial=min(n_done, total), disable=not progress, mininterval=1) as bar:
            errors = list(replay.predict_all(backlogs, keep).values())
        if errors:
            raise PulseError(f"{errors[0]} {RESUMES}")

    def _give_up(self, failures: Counter[str]) -> None:
        """Too few surveys to stop for get a warning."""
        if self.settings.shareable:  # A provider's words may quote a diary.
            failures = Counter(cause.partition(":")[0] for cause in failures.elements())
        told = "; ".join(f"{n} with {cause.rstrip('.')}" for cause, n in failures.most_common(3))
        text = f"The first {failures.total()} surveys of {self.run.folder.name} all failed: {told}."
        if failures.total() >= HOPELESS_AFTER:
            raise PulseError(f"{text} Fix the cause, and use a new run_name. If it has passed, set retry_failed.")
        warn(text)

    def _backlog(self, person: str, peers: tuple[str, ...], rows: pd.DataFrame, followed: Run | None) -> Backlog:
        records = self._records_of(person)
        failed = [place for place, record in enumerate(records) if record.failure and self.settings.retry_failed]
        n_done = min(failed, default=len(records))
        standing = {record.time: record for record in records[n_done:] if not record.failure}
        backlog = Backlog(person, peers, list(map(Outcome.of, records[:n_done])), [], standing)

        times = [record.time for record in records]
        agents = {record.time: record for record in followed.records(person)} if followed else {}
        for at, diary in rows.loc[~rows["time"].isin(times[:n_done]), ["time", "diary"]].itertuples(index=False):
            votes = len(agents[at].steps) if self.condition.votes == "agent" else None
            memory = memory_at(at, agents.values(), self.setup.prompts) if self.condition.moments == "skipped" else None
            # A survey that came late leaves no note, since the records of later ones were made without it.
            is_late = any(time > at for time in (times[: times.index(at)] if at in times else times))
            backlog.moments.append(Moment(person, at, diary, votes, memory, reflects=not is_late))
        return backlog

    def records(self) -> Iterator[Record]:
        """Those of its moments, as far as they exist."""
        self.check()
        if self.run.has_records():
            self.run.warn_if_mixed(names_hosts=not self.settings.shareable)
        for person, last in self.moments.groupby("participant_id")["time"].max().items():
            in_order = sorted(self._records_of(person), key=lambda record: record.time)
            yield from (record for record in in_order if record.time <= last)

    def table(self, records: Iterable[Record]) -> pd.DataFrame:
        """The predictions table of these `records`."""
        table = predictions_table(self.condition.name, records, self._labels)
        return with_chance(table, self.setup.study, self.setup.opportunity)

    def write_table(self) -> None:
        """A peer who was once run by name keeps their records, but is no part of the split's own results."""
        people = sorted(self._spans if self.settings.participants else self.sample.evaluated)
        write_predictions(self.run.folder, self.table(record for one in people for record in self._records_of(one)))

    def _records_of(self, person: str) -> list[Record]:
        """As they were made: in the order of the surveys, but for those that came late."""
        records = list(self.run.records(person))
        times = self._labels["time"].iloc[self._spans.get(person, slice(0))].tolist()
        made = [record.time for record in records]
        if made != times[: len(made)] and len(set(made)) == len(made) and self.run.seen(person) is not None:
            late = self._growth.late_surveys(person)
            made, times = ([time for time in own if time not in late] for own in (made, times))
        if made != times[: len(made)]:
            raise PulseError(
                f"{self.run.folder}: the records of {person} skip or repeat a survey. "
                "Delete their file under records/, and run again."
            )
        return records
