"""The only door to a participant's data."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, TypeVar
from zoneinfo import ZoneInfo

import pandas as pd

from pulse_utils.errors import PulseError, suggest
from pulse_utils.measures.clock import DAY, EPOCH, MICROSECOND, SMALL_HOURS, Clock, Ints, instant
from pulse_utils.measures.index import Answers, Events, index_of
from pulse_utils.study import Study
from pulse_utils.study.config import StudyConfig
from pulse_utils.study.items import RECEPTIVITY_ITEMS
from pulse_utils.study.reading.times import ISO_TIME, OFFSET
from pulse_utils.study.streams import Stream

# Norms, home and similar days look back this far, so a call costs the same however long the history.
HORIZON_DAYS = 42
HORIZON = HORIZON_DAYS * DAY
T = TypeVar("T")


OwnHistory = Literal["all", "receptivity", "none"]


@dataclass(frozen=True)
class Access:
    """By default, everything. `streams` is an allow-list, and `diary` covers peers' entries too."""

    diary: bool = True
    own_history: OwnHistory = "all"
    streams: tuple[str, ...] | None = None

    def visible_streams(self, config: StudyConfig) -> dict[str, Stream]:
        for name in self.streams or ():
            if name not in config.all_streams:
                raise PulseError(f"streams: {name} is not a stream. {suggest(name, config.all_streams)}")
        return {name: spec for name, spec in config.all_streams.items() if self.streams is None or name in self.streams}

    def visible_items(self, config: StudyConfig) -> list[str]:
        allowed = {"all": tuple(config.items), "receptivity": RECEPTIVITY_ITEMS, "none": ()}[self.own_history]
        return [item for item in config.items if item in allowed]

    def feedback_targets(self, config: StudyConfig) -> tuple[str, ...]:
        """The study's feedback conjunction, or none if it would tell of an item that is withheld."""
        items = {config.targets[target] for target in config.feedback_targets}
        return config.feedback_targets if items <= set(self.visible_items(config)) else ()


class Past:
    """What was known of one participant just before `at`, as far as `access` allows.

    Changing, adding or deleting anything of theirs at or after `at` changes nothing that this returns.
    A time without an offset is in the participant's zone.
    """

    def __init__(self, study: Study, participant: str, at: str | datetime, access: Access | None = None) -> None:
        self._study, self._person = study, study.person(participant)
        self._index = index_of(study, participant)
        self.participant, self.config, self.access = participant, study.config, access or Access()
        zone = ZoneInfo(self._person["timezone"])
        self.now = _resolve(at, zone)
        self.streams = self.access.visible_streams(study.config)

        firsts = {name: index.first_record(self.now) for name, index in self._index.streams.items()}
        began = {name: first for name, first in firsts.items() if first is not None and name in self.streams}
        self.available = list(began)  # the streams that have recorded anything so far
        self.clock = Clock(zone, min([self.now, *began.values(), *self._index.answers.time[:1].tolist()]))
        self.today = self.clock.local(self.now).date()

    @property
    def profile(self) -> dict[str, str]:
        return self._study.profile(self.participant)

    @property
    def platform(self) -> str:
        return self._person["platform"]

    @property
    def at(self) -> pd.Timestamp:
        """The present, in the participant's zone."""
        return pd.Timestamp(self.clock.local(self.now))

    def table(self, name: str) -> pd.DataFrame:
        """All that was known of a stream, or of `surveys`, with the study folder's columns and local times."""
        choices = ["surveys", *self.config.all_streams]
        if name not in choices:
            raise PulseError(f"There is no table named {name}. {suggest(name, choices)}")
        rows = self._surveys_so_far() if name == "surveys" else self._events_so_far(name)
        times = {column: rows[column].dt.tz_convert(self.clock.zone) for column in rows.select_dtypes("datetimetz")}
        return rows.assign(**times).reset_index(drop=True)

    def _surveys_so_far(self) -> pd.DataFrame:
        rows = self._study.surveys_of(self.participant)[: len(self.answers.time)]
        withheld = dict.fromkeys(set(self.config.items) - set(self.answers.values), float("nan"))
        return rows.assign(**withheld, diary=pd.array(self.answers.diary, "str"))

    def _events_so_far(self, stream: str) -> pd.DataFrame:
        spec = self.config.all_streams[stream]
        types = spec.column_types(stream)
        rows = self._study.events_of(self.participant, stream) if stream in self.streams else None
        if rows is None:
            return pd.DataFrame(columns=list(types)).astype(types)
        if spec.shape == "samples":
            return rows.loc[rows["time"] < self.at, list(types)].astype(types)
        rows = rows.iloc[self._index.streams[stream].positions(self.now)]
        is_under_way = rows["retracted_at"].fillna(rows["end"]) >= self.at
        counts = {column: rows[column].mask(is_under_way) for column in spec.values}
        return rows.assign(end=rows["end"].mask(is_under_way, self.at), **counts)[list(types)].astype(types)

    def events(self, stream: str, since: int) -> Events:
        """An available stream's events from `since` on. One that spans the present is cut there."""
        return self._index.streams[self._checked(stream)].cut(since, self.now)

    def last_record(self, stream: str) -> int:
        return self._index.streams[self._checked(stream)].last_record(self.now)

    @cached_property
    def answers(self) -> Answers:
        """Earlier surveys, with only the items and diaries that `access` allows."""
        everything, items = self._index.answers, self.access.visible_items(self.config)
        n = int(everything.time.searchsorted(self.now)) if items else 0
        with_diaries = self.access.diary and self.access.own_history == "all"
        return Answers(
            time=everything.time[:n].copy(),
            hour=everything.hour[:n].copy(),
            diary=everything.diary[:n] if with_diaries else [""] * n,
            values={item: everything.values[item][:n].copy() for item in items},
            states={item: everything.states[item][:n].copy() for item in items},
        )

    @property
    def survey_times(self) -> Ints:
        """When they were awake to answer, whatever `access` allows of the answers."""
        return self._index.answers.time[self._index.answers.time < self.now]

    @property
    def is_after_midnight(self) -> bool:
        return self.clock.hour(self.now) < SMALL_HOURS

    def as_it_stood(self, moment: int, compute: Callable[["Past"], T]) -> T:
        """`compute` on the past as it stood at an earlier moment. That never changes, so it is worked out once."""
        if moment > self.now:
            return compute(self)
        key = (compute, moment, self.access)
        if key not in self._index.memo:
            at = EPOCH + moment * MICROSECOND
            then = self if moment == self.now else Past(self._study, self.participant, at, self.access)
            self._index.memo[key] = compute(then)
        return self._index.memo[key]

    def _checked(self, stream: str) -> str:
        if stream not in self.available:
            raise KeyError(f"{stream} is not among the available streams")
        return stream


def _resolve(at: str | datetime, zone: ZoneInfo) -> int:
    try:
        if isinstance(at, str) and not re.fullmatch(f"{ISO_TIME}(?:{OFFSET})?", at):
            raise ValueError
        moment = pd.Timestamp(at)
    except ValueError:
        raise PulseError(f"at: {at!r} is not an ISO 8601 date and time. Write it as 2024-03-05T14:30.") from None
    if moment.tzinfo is None:
        moment = moment.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    if moment is pd.NaT:
        raise PulseError(f"at: a clock change skips or repeats {at} in {zone}. Add its UTC offset, as in -04:00.")
    return instant(moment.to_pydatetime(warn=False))
