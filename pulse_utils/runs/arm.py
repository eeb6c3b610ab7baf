"""One condition of an experiment: when it predicts, what describes its run, and what is left to do."""

import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cached_property, reduce
from importlib.metadata import version
from itertools import accumulate, islice
from typing import TYPE_CHECKING

import pandas as pd

from pulse_utils.agent import Condition
from pulse_utils.agent.agent import Moment, Record
from pulse_utils.agent.conversation import Usage
from pulse_utils.agent.memory import Memory
from pulse_utils.agent.prompts import templates_digest
from pulse_utils.errors import PulseError, warn
from pulse_utils.models.backend import RequestSettings
from pulse_utils.runs.folder import (
    FORMAT,
    METHOD,
    OF_THE_RELEASE,
    OWN,
    Manifest,
    Run,
    RunWriter,
    digest_of,
    made_from,
    predictions_table,
    write_predictions,
)
from pulse_utils.runs.settings import PrivacySettings
from pulse_utils.study.sensing import spans_of
from pulse_utils.study.study import SURVEY
from pulse_utils.tools.toolbox import TOOLS

if TYPE_CHECKING:
    from pulse_utils.runs.experiment import Experiment

Keep = Callable[[Record], None]
PACKAGES = ("pulse-utils", "anthropic", "openai", "mcp", "numpy", "pandas", "scikit-learn")
# A run that is only being read may come from an earlier release, or have been made under other limits.
MAY_DIFFER_WHEN_READ = (*OF_THE_RELEASE, "max_turns", *RequestSettings.model_fields, *PrivacySettings.model_fields)


@dataclass(frozen=True)
class Backlog:
    """One person's moments that have no record yet, and the memory and the failures before the first of them.

    In a retry, a `reusable` record is used again if memory is as it was then.
    """

    participant: str
    moments: list[Moment]
    memory: Memory
    failures: list[str]
    reusable: dict[datetime, tuple[Memory, Record]]

    async def work_through(self, predict: Callable[[Moment, Memory], Awaitable[Record]], keep: Keep) -> None:
        memory = self.memory
        for moment in self.moments:
            old_memory, record = self.reusable.get(moment.at, (None, None))
            if record is None or old_memory != memory:
                record = await predict(moment, memory)
            keep(record)
            memory = memory.after(record.reflection)


class Arm:
    """`run_name` and `retry_failed` are for the arm that was asked for, and not for one that `is_followed` by it."""

    def __init__(self, experiment: "Experiment", condition: Condition, is_followed: bool = False) -> None:
        self.asked_of, self.experiment, self.condition = experiment, experiment.under(condition.name), condition
        self.settings, self._is_followed = self.experiment.settings, is_followed
        self.run = RunWriter(experiment.run_folder(condition.name, None if is_followed else self.settings.run_name))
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
        experiment, settings, backend = self.experiment, self.settings, self.experiment.backend
        deciding = self.condition.model_dump(mode="json", by_alias=True, exclude={"without_tools"})
        deciding |= settings.model_dump(include={"seed", "min_surveys", "folds", "max_turns"})
        # As a number, so that naming the default size changes nothing.
        deciding["n_evaluated"] = None if settings.folds else len(experiment.split[0].evaluated)
        deciding |= {"model": backend.name, "method": METHOD}
        if backend.is_remote:
            deciding |= settings.model_dump(include={*RequestSettings.model_fields, "mask", "peer_diaries"})
        if backend.is_remote and settings.mask_terms:  # The terms are names, so only their hash is kept.
            deciding["mask_terms"] = digest_of(sorted(settings.terms()))[:16]
        hashes = made_from(experiment.study, experiment.split)
        hashes["prompts"] = digest_of([templates_digest(), [tool.description for tool in TOOLS.values()]])
        return Manifest(
            format=FORMAT,
            study=experiment.study.config.name,
            synthetic=experiment.study.config.synthetic,
            model=backend.name,
            focus=experiment.study.config.focus_targets,
            settings=deciding,
            hashes=hashes | ({} if experiment.only_reads else experiment.own_hashes(self.condition)),
            split=[asdict(fold) for fold in experiment.split],
            versions={package: version(package) for package in PACKAGES},
            prices={name: price for name, price in settings if name.startswith("price_") and price is not None},
        )

    def check(self) -> None:
        """That what the run holds can be read as this experiment's. A reader need not name the user's own files."""
        if self.run.has_records():
            unnamed = [] if self.manifest.own_files else [OWN + name for name in self.run.manifest.own_files]
            self.run.check(self.manifest, ignoring=[*MAY_DIFFER_WHEN_READ, *unnamed])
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
        for person, n in self._n_moments.items():
            yield from islice(self._records_of(person), n)

    def table(self, records: Iterable[Record]) -> pd.DataFrame:
        return predictions_table(self.condition.name, records, self._labels)

    def write_table(self) -> None:
        """A peer who was once run by name keeps their records, but is no part of the split's own results."""
        evaluated = [person for fold in self.experiment.split for person in fold.evaluated]
        people = sorted(self._spans if self.settings.participants else evaluated)
        write_predictions(self.run.folder, self.table(record for one in people for record in self._records_of(one)))

    def plan_retry(self) -> bool:
        """With `retry_failed`, say what it will cost. With memory, all that followed a failure is done again."""
        if not self.settings.retry_failed or self._is_followed:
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

    def keep(self, record: Record) -> None:
        self.set_aside(record.participant_id)
        self.run.append(record)

    def backlogs(self, followed: Run | None) -> list[Backlog]:
        """`followed` is the agent's run that a control takes its number of votes, or its memory, from."""
        return [self._backlog(person, own, followed) for person, own in self.moments.groupby("participant_id")]

    def _backlog(self, person: str, rows: pd.DataFrame, followed: Run | None) -> Backlog:
        records, blank = list(self._records_of(person)), Memory(self.experiment.prompts)
        done = records[: self._n_standing.get(person)]
        memories = list(accumulate((record.reflection for record in records), Memory.after, initial=blank))
        old = list(zip(memories, records, strict=False))[len(done) :]
        if not self.condition.memory:  # Then no survey depends on another, and what was set aside earlier will do too.
            old = [*((blank, record) for record in self.run.superseded(person)), *old]

        agents, moments = {record.time: record for record in followed.records(person)} if followed else {}, []
        for at, diary in rows[["time", "diary"]][len(done) :].itertuples(index=False):
            votes = len(agents[at].steps) if self.condition.votes == "agent" else None
            memory = memory_at(at, agents.values(), blank) if self.condition.moments == "skipped" else None
            moments.append(Moment(person, at, diary, votes, memory))
        reusable = {record.time: (memory, record) for memory, record in old if record.status == "ok"}
        return Backlog(person, moments, memories[len(done)], [one.failure for one in done if one.failure], reusable)

    def _records_of(self, person: str) -> Iterator[Record]:
        times = iter(self._labels["time"].iloc[self._spans.get(person, slice(0))])
        for record in self.run.records(person):
            if record.time != next(times, None):
                raise PulseError(
                    f"{self.run.folder}: the records of {person} skip or repeat a survey. "
                    "Delete their file under records/, and run again."
                )
            yield record

    @cached_property
    def _spans(self) -> dict[str, slice]:
        return spans_of(self._labels["participant_id"])

    @cached_property
    def _n_moments(self) -> pd.Series:
        return self.moments.groupby("participant_id").size()


def memory_at(at: datetime, records: Iterable[Record], blank: Memory) -> Memory:
    return reduce(Memory.after, (record.reflection for record in records if record.time < at), blank)
