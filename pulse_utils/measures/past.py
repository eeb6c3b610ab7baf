"""The only door to a participant's data."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import TypeVar
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from pulse_utils.errors import PulseError, suggest
from pulse_utils.measures.access import Access, microseconds
from pulse_utils.measures.clock import DAY, MINUTE, SMALL_HOURS, Clock, Ints, as_datetime, instant
from pulse_utils.measures.index import NEVER, Answers, Events, index_of
from pulse_utils.study import Study
from pulse_utils.study.labels import running_mean, states_of
from pulse_utils.study.reading.times import ISO_TIME, OFFSET

# Norms, home and similar days look back this far, so a call costs the same however long the history.
LOOKBACK_DAYS = 42
LOOKBACK = LOOKBACK_DAYS * DAY
T = TypeVar("T")


class Past:
    """What was known of one participant just before a survey `at` some time, as far as `access` allows.

    It sees sensing from before `now`, and surveys from before `answers_until`. Unless `access` moves them back, both
    are the survey's own time. Changing, adding or deleting anything later changes nothing that this returns.
    A time without an offset is in the participant's zone.
    """

    def __init__(self, study: Study, participant: str, at: str | datetime, access: Access | None = None) -> None:
        self._study, self._person = study, study.person(participant)
        self._index = index_of(study, participant)
        self.participant, self.config, self.access = participant, study.config, access or Access()
        zone = ZoneInfo(self._person["timezone"])
        self.survey = _resolve(at, zone)
        self.now = self.survey - microseconds(self.access.horizon)
        self.streams = self.access.visible_streams(study.config)

        firsts = {name: index.first_record(self.now) for name, index in self._index.streams.items()}
        began = {name: first for name, first in firsts.items() if first is not None and name in self.streams}
        self.available = list(began)  # the streams that have recorded anything so far
        self.timed = [name for name in began if self.streams[name].shape != "daily"]  # those of them that have hours
        # A prompt is known once it is sent. Any other survey would have no row, had it not been finished.
        surveys = self._index.surveys
        known = surveys.time if self.config.responsive_within else surveys.answered_at
        self.answers_until = self.now - microseconds(self.access.answers_delay)
        if self.access.answers_for:  # The span stops just short, so a survey at its very end has no diary either.
            asked_until = int(known.min(initial=self.now)) + microseconds(self.access.answers_for) - 1
            self.answers_until = min(self.answers_until, asked_until)
        self._rows = np.flatnonzero(known < self.answers_until)
        self.clock = Clock(zone, min([self.now, *began.values(), *surveys.time[self._rows[:1]].tolist()]))
        self.today = self.clock.local(self.now).date()

    @property
    def profile(self) -> dict[str, str]:
        return self._study.profile(self.participant)

    @property
    def has_a_diary(self) -> bool:
        """Whether a model may read the diary of this very survey."""
        return self.access.may_read_a_diary(self.config) and self.answers_until == self.survey

    @property
    def platform(self) -> str:
        return self._person["platform"]

    @property
    def at(self) -> pd.Timestamp:
        """The present, in the participant's zone."""
        return pd.Timestamp(self.clock.local(self.now))

    @property
    def survey_at(self) -> pd.Timestamp:
        """The time of the survey to predict, in their zone. It is the present, unless there is a `horizon`."""
        return pd.Timestamp(self.clock.local(self.survey))

    def table(self, name: str) -> pd.DataFrame:
        """What was known of the stream of that `name`, or of `surveys`, with the study's columns, in local time."""
        choices = ["surveys", *self.config.all_streams]
        if name not in choices:
            raise PulseError(f"There is no table named {name}. {suggest(name, choices)}")
        rows = self._surveys_so_far() if name == "surveys" else self._events_so_far(name)
        times = {column: rows[column].dt.tz_convert(self.clock.zone) for column in rows.select_dtypes("datetimetz")}
        return rows.assign(**times).reset_index(drop=True)

    def _surveys_so_far(self) -> pd.DataFrame:
        answers, index = self.answers, self._index.surveys
        shown = self._rows[: len(answers.time)]
        rows = self._study.surveys_of(self.participant).iloc[shown]
        rows = rows.assign(**dict.fromkeys(self.config.variables, np.nan) | answers.values)
        for variable, (item, category) in self.config.categories.items():
            rows[item] = rows[item].mask(rows[variable].isna() & (rows[item] == category), "")
        for column, known_from in {"opened_at": index.opened_at, "answered_at": index.answered_at}.items():
            if column in rows and column not in self.config.items:
                rows[column] = rows[column].where(known_from[shown] < self.answers_until)
        return rows.assign(diary=pd.array(answers.diary, "str"))

    def _events_so_far(self, stream: str) -> pd.DataFrame:
        spec = self.config.all_streams[stream]
        types = spec.column_types(stream)
        rows = self._study.events_of(self.participant, stream) if stream in self.streams else None
        if rows is None:
            return pd.DataFrame(columns=list(types)).astype(types)
        if spec.shape == "samples":
            return rows.loc[rows["time"] + spec.span < self.at, list(types)].astype(types)
        rows = rows.iloc[np.sort(self._index.streams[stream].positions(self.now))]
        if spec.shape == "daily":
            return rows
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
        """Earlier surveys, with only the answers and diaries that were known, and that `access` allows."""
        index, items = self._index.surveys, self.access.visible_items(self.config)
        rows, until = self._rows if items else self._rows[:0], self.answers_until
        values, states = {}, {}
        for item in items:
            values[item] = np.where(index.known_from[item][rows] < until, index.values[item][rows], np.nan)
            states[item] = states_of(self.config.variables[item], values[item], running_mean(values[item]))
        is_read = (index.answered_at < until) & (self.access.diary and self.access.own_history == "all")
        diaries = [index.diary[row] if is_read[row] else "" for row in rows]
        to_open = np.where(index.opened_at < until, (index.opened_at - index.time) / MINUTE, np.nan)
        return Answers(
            index.time[rows], index.hour[rows], index.is_weekend[rows], diaries, values, states, to_open[rows]
        )

    @property
    def survey_times(self) -> Ints:
        """When they were awake to open one, whatever `access` allows of the answers."""
        opened_at = self._index.surveys.opened_at[self._rows]
        return np.sort(opened_at[opened_at < self.answers_until])

    @property
    def is_after_midnight(self) -> bool:
        return self.clock.hour(self.now) < SMALL_HOURS

    def as_it_stood(self, moment: int, compute: Callable[["Past"], T]) -> T:
        """`compute` on the past as it stood at an earlier moment. That never changes, so it is worked out once."""
        if moment > self.now:
            return compute(self)
        key = (compute, moment, self.access)
        if key not in self._index.memo:
            at = as_datetime(moment + self.survey - self.now)
            then = self if moment == self.now else Past(self._study, self.participant, at, self.access)
            self._index.memo[key] = compute(then)
        return self._index.memo[key]

    def _checked(self, stream: str) -> str:
        if stream not in self.available:
            raise KeyError(f"{stream} is not among the available streams")
        return stream


def known_from(study: Study, participant: str, survey: datetime, items: list[str]) -> datetime | None:
    """When a survey, and its answers to these items, became known. None if they never did.

    This tells of the future. It serves to hold a note back until then, and must reach no model.
    """
    index = index_of(study, participant).surveys
    row = index.time.searchsorted(instant(survey))
    itself = index.time if study.config.responsive_within else index.answered_at
    latest = int(max([itself[row], *(index.known_from[item][row] for item in items)]))
    return None if latest == NEVER else as_datetime(latest)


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
