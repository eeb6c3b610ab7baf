"""Each participant's data as sorted arrays, built once and then cut at any moment by binary search.

The index holds the future, so only `Past` may use it. It cuts every end at the present, and derives
nothing else from later rows.
"""

import re
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pulse_utils.measures.clock import HOUR, MICROSECOND, Bools, Floats, Ints, instants
from pulse_utils.measures.geo import haversine_km
from pulse_utils.study import Study
from pulse_utils.study.items import RESPONSIVE
from pulse_utils.study.streams import WORST_ACCURACY_M, Stream

# A sample stands until the next, for this long at most. Nothing is inferred across a longer gap.
SAMPLE_STANDS = HOUR
MOVING_KMH, IMPOSSIBLE_KMH = 1, 250
# With a fix every 20 minutes, a walk across campus averages under 1 km/h. A step this long is no jitter.
MOVED_KM = 0.15
STRAY_KM = 20  # A stray fix lies at least this far from its neighbours.
NIGHT_ENDS_H = 6
NO_TIME = np.datetime64("NaT", "us").astype(np.int64)
DATE = "(date)"  # among a daily row's values, as an ordinal
NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Events:
    """Episodes or samples, in order of start, as they were known at one moment."""

    start: Ints
    end: Ints
    known_from: Ints
    ongoing: Bools
    kind: Ints
    kinds: dict[int, str]
    names: NDArray[np.object_] | None
    values: dict[str, Floats]


@dataclass(frozen=True)
class Answers:
    """Surveys in order. A state compares an answer with its cut-off, or with the mean of those before it."""

    time: Ints
    hour: Floats
    is_weekend: Bools
    diary: list[str]
    values: dict[str, Floats]
    states: dict[str, Floats]
    minutes_to_open: Floats  # NaN for a prompt that has not been opened so far


@dataclass(frozen=True)
class SurveyIndex:
    """A person's surveys, and when each part became known. What a missed prompt lacks is `NEVER` known."""

    time: Ints
    hour: Floats
    is_weekend: Bools
    diary: list[str]
    values: dict[str, Floats]
    opened_at: Ints
    answered_at: Ints
    known_from: dict[str, Ints]


class StreamIndex:
    """A row stands from just after it is `known_from`, up to and including when it is `retracted_at`.

    A sample that `covers` a span lies at the span's last instant. A daily row lies where it became known.
    """

    def __init__(self, name: str, spec: Stream, rows: pd.DataFrame, zone: str) -> None:
        self.is_episodes = spec.shape == "episodes"
        self.known_after = spec.known_after // MICROSECOND
        order = np.arange(len(rows))
        if spec.shape == "daily":
            known = spec.daily_known_from(rows, zone)
            order = instants(known).argsort(kind="stable")
            rows = rows.assign(time=known).iloc[order]
        values = {column: rows[column].to_numpy(float) for column in spec.values}
        if self.is_episodes:
            start, end, retracted_at = (instants(rows[column]) for column in ("start", "end", "retracted_at"))
            retracted = retracted_at != NO_TIME
            end = np.where(retracted, retracted_at, end)
            used = end - start >= self.known_after
            self.start, self.end, self.retracted_at = start[used], end[used], np.where(retracted, end, NEVER)[used]
        else:
            used = _is_usable(values, rows["accuracy_m"]) if name == "gps" else _has_a_value(values)
            self.known_after = 1 if spec.covers else 0
            self.start = instants(rows["time"])[used] + spec.span // MICROSECOND - self.known_after
            self.end, self.retracted_at = self.start + SAMPLE_STANDS, np.full(len(self.start), NEVER)
        self.known_from, self.position = self.start + self.known_after, order[used]
        if self.is_episodes and "revealed_at" in rows and "revealed_at" not in (spec.label, *spec.values):
            self.known_from = np.maximum(self.known_from, instants(rows["revealed_at"])[used])

        self.values = {column: own[used] for column, own in values.items()}
        if spec.shape == "daily":
            self.values[DATE] = np.array([day.toordinal() for day in rows["date"][used]], float)
        if name == "gps":
            strays = stray_fixes(self.values["latitude"], self.values["longitude"])
            self.retracted_at[strays] = self.start[strays + 1]  # Only the next fix shows one up.
            self.values |= _steps(self.start, self.values, strays)
            self.values["at_night"] = (_local(self.start, zone).hour.to_numpy() < NIGHT_ENDS_H).astype(float)

        # Most rows stand for good from their start. The few others have to be looked at for each moment.
        is_plain = (self.retracted_at == NEVER) & (self.known_from == self.start + self.known_after)
        self.plain, self.others = np.flatnonzero(is_plain), np.flatnonzero(~is_plain)
        self.reach = np.maximum.accumulate(self.end)
        self.plain_reach = np.maximum.accumulate(np.where(is_plain, self.end, 0))
        self.names = rows["app"].to_numpy(object)[used] if name == "apps" else None

        label, labels = rows[spec.label].array[used].factorize() if spec.label else (np.zeros(used.sum(), int), [""])
        slugs = [_slug(own) for own in labels]
        self.kinds = list(dict.fromkeys(slugs))
        self.kind = np.array([self.kinds.index(slug) for slug in slugs], int)[label]
        codes, first = np.unique(self.kind[self.plain], return_index=True)
        self.first_row_of_kind = dict(zip(codes.tolist(), self.plain[first].tolist(), strict=True))

    def _known(self, now: int) -> int:
        """How many rows had begun, and had lasted long enough to be logged."""
        return int(self.start.searchsorted(now - self.known_after))

    def _standing(self, rows: Ints, now: int) -> Ints:
        return rows[(self.known_from[rows] < now) & (now <= self.retracted_at[rows])]

    def positions(self, now: int) -> Ints:
        """Where the rows that stand at this moment are in the person's table."""
        return self.position[self._standing(np.arange(self._known(now)), now)]

    def first_record(self, now: int) -> int | None:
        rows = self._standing(np.append(self.plain[:1], self.others), now)
        return int(self.start[rows].min()) if len(rows) else None

    def last_record(self, now: int) -> int:
        last = self._known(now) - 1
        if not self.is_episodes:
            return int(self.start[last])
        return min(now, int(self.end[self._standing(self.others, now)].max(initial=self.plain_reach[last])))

    def cut(self, since: int, now: int) -> Events:
        """The rows that reach `since`, with nothing in them from `now` on."""
        known, since = self._known(now), min(since, now)
        rows = self._standing(np.arange(self.reach[:known].searchsorted(since), known), now)
        end = self.end[rows]
        if not self.is_episodes:
            end[:-1] = np.minimum(end[:-1], self.start[rows[1:]])
        rows, end = rows[end >= since], end[end >= since]
        kind = self.kind[rows]
        ongoing = end >= now if self.is_episodes else np.zeros(len(rows), bool)
        seen = {code for code, row in self.first_row_of_kind.items() if row < known}
        seen |= set(self.kind[self._standing(self.others, now)].tolist())
        values = {column: np.where(ongoing, np.nan, own[rows]) for column, own in self.values.items()}
        return Events(
            start=self.start[rows],
            end=np.minimum(end, now),
            known_from=self.known_from[rows],
            ongoing=ongoing,
            kind=kind,
            kinds={code: self.kinds[code] for code in sorted(seen, key=self.kinds.__getitem__)},
            names=None if self.names is None else self.names[rows],
            values=values,
        )


def _slug(label: str) -> str:
    """Labels become parts of metric names, so they keep only their words."""
    return "_".join(re.findall(r"\w+", label.lower()))[:40] or "other"


def _has_a_value(samples: dict[str, Floats]) -> Bools:
    return np.logical_or.reduce([~np.isnan(values) for values in samples.values()])


def _is_usable(fixes: dict[str, Floats], accuracy_m: pd.Series) -> Bools:
    has_position = (np.abs(fixes["latitude"]) > 0) & (np.abs(fixes["longitude"]) > 0)
    return has_position & ~(accuracy_m.to_numpy(float) >= WORST_ACCURACY_M)


def _local(times: Ints, zone: str) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(times.view("datetime64[us]"), tz="UTC").tz_convert(zone).tz_localize(None)


def stray_fixes(latitude: Floats, longitude: Floats) -> Ints:
    """The positions of lone fixes far from the ones before and after, which are much nearer to each other."""
    out = haversine_km(latitude[:-2], longitude[:-2], latitude[1:-1], longitude[1:-1])
    back = haversine_km(latitude[1:-1], longitude[1:-1], latitude[2:], longitude[2:])
    direct = haversine_km(latitude[:-2], longitude[:-2], latitude[2:], longitude[2:])
    away = np.minimum(out, back)
    strays: list[int] = []
    for row in 1 + np.flatnonzero((away >= STRAY_KM) & (direct < away / 2)):
        if strays[-1:] != [row - 1]:  # A true fix between two strays is no stray.
            strays.append(int(row))
    return np.array(strays, int)


def _steps(time: Ints, fixes: dict[str, Floats], strays: Ints) -> dict[str, Floats]:
    """The step that led to each fix: 0 km if it was jitter, NaN if too long or too fast to be trusted.

    `gap_km` is the straight line across a gap, of which it is not known when or how it was travelled.
    """
    latitude, longitude = fixes["latitude"], fixes["longitude"]
    before = np.arange(len(time)) - 1
    before[strays + 1] -= 1
    km = haversine_km(latitude[before], longitude[before], latitude, longitude)
    gap = np.where(before >= 0, time - time[before], 2 * SAMPLE_STANDS)
    speed = km / (gap / HOUR)
    gap_km = np.where((before >= 0) & (gap > SAMPLE_STANDS) & (km >= MOVED_KM), km, 0)
    km = np.where((speed >= MOVING_KMH) | (km >= MOVED_KM), km, 0)
    km = np.where((gap > SAMPLE_STANDS) | (speed > IMPOSSIBLE_KMH), np.nan, km)
    return {"step_km": km, "step_us": gap.astype(float), "gap_km": gap_km}


@dataclass(frozen=True)
class PersonIndex:
    streams: dict[str, StreamIndex]
    surveys: SurveyIndex
    memo: dict[Any, Any] = field(default_factory=dict)


_INDEXES: WeakKeyDictionary[Study, dict[str, PersonIndex]] = WeakKeyDictionary()


def index_of(study: Study, participant: str) -> PersonIndex:
    people = _INDEXES.setdefault(study, {})
    if participant not in people:
        zone = study.person(participant)["timezone"]
        streams = {
            name: StreamIndex(name, spec, rows, zone)
            for name, spec in study.config.all_streams.items()
            if (rows := study.events_of(participant, name)) is not None
        }
        people[participant] = PersonIndex(streams, _surveys(study, participant, zone))
    return people[participant]


def _surveys(study: Study, participant: str, zone: str) -> SurveyIndex:
    config, surveys = study.config, study.surveys_of(participant)
    time = instants(surveys["time"])
    opened_at = answered_at = time
    if config.responsive_within:
        opened_at = np.where(surveys["opened_at"].isna(), NEVER, np.maximum(time, instants(surveys["opened_at"])))
        answered_at = opened_at
    if "answered_at" in surveys and "answered_at" not in config.items:
        answered_at = np.maximum(answered_at, instants(surveys["answered_at"]))  # An empty one is the least number.
    known_from = dict.fromkeys(config.variables, answered_at)
    if config.responsive_within:
        known_from[RESPONSIVE] = np.minimum(opened_at, time + config.responsive_within // MICROSECOND)
    values = dict(zip(config.variables, surveys[list(config.variables)].to_numpy(float).T, strict=True))
    local = _local(time, zone)
    hour = local.hour.to_numpy() + local.minute.to_numpy() / 60
    is_weekend, diaries = local.day_of_week.to_numpy() >= 5, surveys["diary"].tolist()
    return SurveyIndex(time, hour, is_weekend, diaries, values, opened_at, answered_at, known_from)
