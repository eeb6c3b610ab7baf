"""A loaded study."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from pulse_utils.errors import PulseError, suggest
from pulse_utils.study.config import StudyConfig
from pulse_utils.study.labels import label_surveys
from pulse_utils.study.reading import Spelling, column_name
from pulse_utils.study.sensing import Sensing, spans_of

SURVEY = ["participant_id", "time"]  # the columns that name one


@dataclass(frozen=True, eq=False)
class Study:
    """Validated tables, sorted by participant and time, with times in UTC.

    They hold everything, the future included: models reach them only through `Past`. Treat them as read-only,
    since each participant is indexed once.
    """

    config: StudyConfig = field(repr=False)
    participants: pd.DataFrame = field(repr=False)
    surveys: pd.DataFrame = field(repr=False)
    sensing: Mapping[str, pd.DataFrame] = field(repr=False)
    skipped: pd.DataFrame | None = field(default=None, repr=False)  # what a synthetic cohort would have answered
    notes: tuple[str, ...] = field(default=(), repr=False)  # what its owner should know of how its files were read
    worked_out: tuple[str, ...] = field(default=(), repr=False)  # columns of `surveys` that its file does not have

    def __repr__(self) -> str:
        people = self.surveys["participant_id"].nunique()
        streams = ", ".join(name for name in self.sensing if self.people_with(name)) or "none"
        return f"{self.config.name}: {len(self.surveys):,} surveys of {people} people; streams: {streams}"

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The truth, row for row with `surveys`: `participant_id`, `time`, and each binary target and score."""
        return label_surveys(self.surveys, self.config)

    @cached_property
    def is_answered(self) -> pd.Series:
        """Row for row with `surveys`: whether there is anything to predict. For a prompt that was sent, there is."""
        return self.surveys[list(self.config.targets.values())].notna().any(axis="columns")

    @cached_property
    def moments(self) -> pd.DataFrame:
        """The surveys, each with the diary that a model may read then. When a prompt is sent, none is written yet."""
        return self.surveys.assign(diary="") if self.config.responsive_within else self.surveys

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

    @property
    def digest(self) -> str:
        """A hash of the contents, the same whether they came from CSV or Parquet."""
        return self._digests[0]

    def digest_of(self, people: Collection[str]) -> str:
        """A hash of the study's settings and of some people's data. Nobody else's can change it."""
        digest = hashlib.sha256(self._settings)
        for person in sorted(people):
            about = self.person(person)
            digest.update(json.dumps([person, about["timezone"], about["platform"], self.profile(person)]).encode())
            digest.update(json.dumps(self._digests[1].get(person), sort_keys=True).encode())
        return digest.hexdigest()

    @property
    def _settings(self) -> bytes:
        """Without those that change no prediction, so that adding one invalidates no run."""
        unused: dict[str, Any] = dict.fromkeys([*Spelling.model_fields, "groups", "clocks_checked"], True)
        unused["streams"] = {name: stream.unused_settings for name, stream in self.config.streams.items()}
        return self.config.model_dump_json(exclude_defaults=True, exclude=unused).encode()

    @cached_property
    def _digests(self) -> tuple[str, dict[str, dict[str, str]]]:
        """Of the whole, and of each person's rows in each table, from one reading."""
        digest, each = hashlib.sha256(self._settings), dict[str, dict[str, Any]]()
        people = self.participants.sort_index(axis="columns")
        tables = {
            "participants": [people],
            "surveys": [self.surveys.drop(columns=list(self.worked_out), errors="ignore")],
        }
        for name, pieces in (tables | {name: self._events.pieces(name) for name in self.sensing}).items():
            digest.update(name.encode())
            for piece in pieces:
                hashes = pd.util.hash_pandas_object(piece, index=False).to_numpy()
                digest.update(hashes.tobytes())
                for person, span in spans_of(piece["participant_id"]).items() if piece is not people else ():
                    each.setdefault(person, {}).setdefault(name, hashlib.sha256()).update(hashes[span].tobytes())
        finished = {person: {name: one.hexdigest() for name, one in own.items()} for person, own in each.items()}
        return digest.hexdigest(), finished

    def person(self, participant: str) -> dict[str, str]:
        """One participant's row of the participants table."""
        if participant not in self._people:
            raise PulseError(
                f"{self.config.name} has no participant {participant!r}. {suggest(participant, self._people)}"
            )
        return self._people[participant]

    def profile(self, participant: str) -> dict[str, str]:
        """The columns of a `participant`'s row that a model may see."""
        return {column: self.about(participant, column) for column in self.config.profile}

    def about(self, participant: str, column: str) -> str:
        """One cell of a `participant`'s row, by the name of its `column` in `study.yaml`."""
        return self.person(participant)[column_name(column)]

    def surveys_of(self, participant: str) -> pd.DataFrame:
        """One `participant`'s rows of `surveys`."""
        return self.surveys.iloc[self._survey_spans.get(participant, slice(0))]

    def events_of(self, participant: str, stream: str) -> pd.DataFrame | None:
        """One participant's rows of a stream, or None if they have none."""
        is_there = participant in self.people_with(stream)
        return self._events.events(stream, participant) if is_there else None

    def people_with(self, stream: str) -> Collection[str]:
        return self._events.spans(stream).keys() if stream in self.sensing else ()

    def of(self, people: Collection[str]) -> "Study":
        """The rows of some `people`, with their index. `Past` shows the same of them, and it is small to send."""

        def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
            return tables[0] if len(tables) == 1 else pd.concat(tables)

        events = {name: [self.events_of(one, name) for one in sorted(people)] for name in self.sensing}
        events = {name: [rows for rows in own if rows is not None] for name, own in events.items()}
        sensing = {name: joined(own) for name, own in events.items() if own}
        listed = self.participants[self.participants["participant_id"].isin(people)]
        return Study(self.config, listed, joined([self.surveys_of(one) for one in sorted(people)]), sensing)

    @cached_property
    def _people(self) -> dict[str, dict[str, str]]:
        columns = list(self.participants.columns)
        rows = (dict(zip(columns, row, strict=True)) for row in self.participants.to_numpy(object).tolist())
        return {row.pop("participant_id"): row for row in rows}

    @cached_property
    def _survey_spans(self) -> dict[str, slice]:
        return spans_of(self.surveys["participant_id"])

    @cached_property
    def _events(self) -> Sensing:
        return self.sensing if isinstance(self.sensing, Sensing) else Sensing(self.sensing)
