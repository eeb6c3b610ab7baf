"""A study in memory."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from pulse_utils.errors import PulseError, suggest
from pulse_utils.study.config import StudyConfig
from pulse_utils.study.labels import label_surveys
from pulse_utils.study.reading import Spelling, column_name


@dataclass(frozen=True, eq=False)
class Study:
    """Validated tables, sorted by participant and time, with times in UTC.

    They hold everything, the future included: models reach them only through `Past`. Treat them as read-only,
    since each participant is indexed once.
    """

    config: StudyConfig = field(repr=False)
    participants: pd.DataFrame = field(repr=False)
    surveys: pd.DataFrame = field(repr=False)
    sensing: dict[str, pd.DataFrame] = field(repr=False)
    skipped: pd.DataFrame | None = field(default=None, repr=False)  # what a synthetic cohort would have answered

    def __repr__(self) -> str:
        people = self.surveys["participant_id"].nunique()
        streams = ", ".join(name for name, events in self.sensing.items() if len(events)) or "none"
        return f"{self.config.name}: {len(self.surveys):,} surveys of {people} people; streams: {streams}"

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The truth, row for row with `surveys`: `participant_id`, `time`, and each binary target and score."""
        return label_surveys(self.surveys, self.config)

    @cached_property
    def skipped_labels(self) -> pd.DataFrame:
        """The hidden truth at skipped surveys, against the usual level of the answered ones."""
        if self.skipped is None:
            raise PulseError(
                f"{self.config.name}: what its skipped surveys would have said is not known. Use demo or paper_size."
            )
        both = pd.concat([self.surveys.assign(_counted=True), self.skipped.assign(_counted=False)])
        both = both.sort_values(["participant_id", "time"], ignore_index=True)
        return label_surveys(both, self.config, both["_counted"])[~both["_counted"]].reset_index(drop=True)

    @cached_property
    def digest(self) -> str:
        """A hash of the contents, the same whether they came from CSV or Parquet."""
        digest = hashlib.sha256(
            self.config.model_dump_json(exclude_defaults=True, exclude=set(Spelling.model_fields)).encode()
        )
        people = self.participants.sort_index(axis="columns")
        for name, table in {"participants": people, "surveys": self.surveys, **self.sensing}.items():
            digest.update(name.encode() + pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
        return digest.hexdigest()

    def person(self, participant: str) -> dict[str, str]:
        """One participant's row of the participants table."""
        if participant not in self._people:
            raise PulseError(
                f"{self.config.name} has no participant {participant!r}. {suggest(participant, self._people)}"
            )
        return self._people[participant]

    def profile(self, participant: str) -> dict[str, str]:
        """The columns of that row that a model may see."""
        return {column: self.person(participant)[column_name(column)] for column in self.config.profile}

    def surveys_of(self, participant: str) -> pd.DataFrame:
        return self.surveys.iloc[self._rows["surveys"].get(participant, slice(0))]

    def of(self, people: Collection[str]) -> "Study":
        """Some participants' own rows, with their index. `Past` shows the same of them, and it is small to send."""

        def rows(name: str, table: pd.DataFrame) -> pd.DataFrame:
            spans = [self._rows[name].get(person, slice(0, 0)) for person in sorted(people)]
            return table.take(np.r_[(*spans, slice(0, 0))])

        sensing = {name: rows(f"sensing/{name}", events) for name, events in self.sensing.items()}
        listed = self.participants[self.participants["participant_id"].isin(people)]
        return Study(self.config, listed, rows("surveys", self.surveys), sensing)

    def events_of(self, participant: str, stream: str) -> pd.DataFrame | None:
        """One participant's rows of a stream, or None if they have none."""
        rows = self._rows.get(f"sensing/{stream}", {}).get(participant)
        return None if rows is None else self.sensing[stream].iloc[rows]

    @cached_property
    def _people(self) -> dict[str, dict[str, str]]:
        return self.participants.set_index("participant_id").to_dict("index")

    @cached_property
    def _rows(self) -> dict[str, dict[str, slice]]:
        def slices(table: pd.DataFrame) -> dict[str, slice]:
            sizes = table.groupby("participant_id", sort=False).size()
            return {person: slice(stop - sizes[person], stop) for person, stop in sizes.cumsum().items()}

        return {"surveys": slices(self.surveys)} | {f"sensing/{name}": slices(t) for name, t in self.sensing.items()}
