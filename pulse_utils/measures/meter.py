"""The metrics of each stream, and measuring them over windows. A name ends in its unit. Missing is NaN, never zero."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel

from pulse_utils.measures.clock import DAY, HOUR, MICROSECOND, MINUTE, Bools, Floats, Ints
from pulse_utils.measures.doubts import Doubt, doubtful_spans
from pulse_utils.measures.index import DATE, NIGHT_ENDS_H, SAMPLE_STANDS, Events
from pulse_utils.measures.location import HOME_RADIUS_KM, carried_minutes, km_from_home, location_metrics
from pulse_utils.measures.past import LOOKBACK, Past
from pulse_utils.measures.windows import Pieces, Windows, clip, merge
from pulse_utils.study.streams import KINDS, Stream

# These record round the clock while the phone is on, so their gaps show when it was off.
CONTINUOUS = ("gps", "light", "motion")


NOUNS = {"screen": "unlock", "apps": "session", "keyboard": "session"}
GPS_METRICS = ("distance_km", "home_minutes", "located_minutes", "location_variance")
LAST_NIGHT = "last_night_sleep_minutes"
# Every activity recogniser reports these, so their absence is a zero. Any other kind counts once it has been recorded.
ALWAYS_REPORTED = {"motion": ("stationary", "walking", "running")}


def noun(stream: str) -> str:
    return NOUNS.get(stream, "episode")


def kind_metrics(stream: str, kind: str) -> dict[str, str]:
    """The metrics of one kind of episode, each with what it measures: `minutes` or `count`."""
    if stream not in KINDS:
        return {f"{stream}_{kind}_minutes": "minutes"}
    measures = ["count"] if kind == "message" else ["minutes", "count"] if stream == "social" else ["minutes"]
    return {f"{kind}_{measure}": measure for measure in measures}


def metric_names(stream: str, spec: Stream) -> list[str]:
    """A stream's metrics, its main one first. Kinds that only the data can name are left out."""
    if stream == "gps":
        return list(GPS_METRICS)
    values = [f"{stream}_{column}" for column in spec.values]
    if spec.shape != "episodes":
        return values
    kinds = [name for kind in KINDS.get(stream, ()) for name in kind_metrics(stream, kind)]
    if stream == "motion":
        return sorted(kinds, key=lambda name: name != "walking_minutes")
    return [f"{stream}_minutes", f"{stream}_{noun(stream)}s", *values, *kinds]


def adds_up(stream: str, spec: Stream) -> bool:
    """Whether its metrics grow with the window. Those of GPS do, but for `location_variance`."""
    return spec.shape == "episodes" or spec.total or stream == "gps"


def shows_rest(stream: str, spec: Stream) -> bool:
    return stream == "sleep" or spec.rest


def stream_of(metric: str, streams: dict[str, Stream]) -> str | None:
    named = [name for name, spec in streams.items() if metric in metric_names(name, spec)]
    labelled = [name for name, spec in streams.items() if spec.label and name not in KINDS]
    return next(iter(named + [name for name in labelled if re.fullmatch(f"{name}_.*_minutes", metric)]), None)


@dataclass(frozen=True)
class Reading:
    """One stream's metrics, with a value for each window. They are NaN where it was not `recorded`."""

    recorded: Bools
    metrics: dict[str, Floats]
    days_ago: Floats | None = None  # the date of daily values


class Meter:
    """Reads the available streams over one set of windows, each stream at most once."""

    def __init__(self, past: Past, windows: Windows) -> None:
        self.past, self.windows = past, windows
        self._clipped: dict[str, tuple[Events, Pieces]] = {}
        self._readings: dict[str, Reading] = {}
        self._doubts: dict[str, list[tuple[Doubt, Bools]]] = {}

    def clipped(self, stream: str) -> tuple[Events, Pieces]:
        if stream not in self._clipped:
            spec, windows = self.past.streams[stream], self.windows
            # Episodes reach back far enough to tell a quiet stream from a silent one.
            margin = spec.silent_after // MICROSECOND if spec.shape == "episodes" else 0
            events = self.past.events(stream, int(windows.start.min()) - margin)
            pieces = clip(events.start, events.end, windows)
            if windows.as_then and (spec.shape == "episodes" or spec.covers):
                pieces = pieces.where(events.known_from[pieces.row] < windows.end[pieces.window])
            self._clipped[stream] = events, pieces
        return self._clipped[stream]

    def read(self, stream: str) -> Reading:
        if stream not in self._readings and self.past.streams[stream].shape == "daily":
            self._readings[stream] = self._daily(stream)
        elif stream not in self._readings:
            recorded = self._recorded(stream)
            metrics = {name: np.where(recorded, values, np.nan) for name, values in self._metrics(stream).items()}
            self._readings[stream] = Reading(recorded, metrics)
        return self._readings[stream]

    def _daily(self, stream: str) -> Reading:
        """A whole day has the values of its date. A window that ends at a survey has the latest that were known then.

        Those must be of that day or the one before, and have come in the last 24 hours, so none counts for two days.
        """
        past, clock, chosen = self.past, self.past.clock, []
        events = past.events(stream, int(self.windows.start.min()) - 2 * DAY)
        dates = events.values[DATE]
        in_order = np.lexsort((events.start, dates))
        for start, end in zip(self.windows.start.tolist(), self.windows.end.tolist(), strict=True):
            if self.windows.as_then or (end == past.now and clock.local(start).date() == past.today):
                is_new = (events.start < end) & (events.start >= clock.days_earlier(end, 1))
                fits = is_new & (dates >= clock.local(end).toordinal() - 1)
            else:
                fits = dates == clock.local(start).toordinal()
            chosen.append(in_order[fits[in_order]][-1] if fits.any() else -1)
        values = {column: np.append(own, np.nan)[chosen] for column, own in events.values.items()}
        days_ago = past.today.toordinal() - values.pop(DATE)
        return Reading(~np.isnan(days_ago), {f"{stream}_{column}": own for column, own in values.items()}, days_ago)

    def doubts(self, stream: str) -> list[tuple[Doubt, Bools]]:
        """Each with the windows that it spoils: any that a stuck sensor touches, or that a silence half fills."""
        if stream not in self._doubts:
            windows, self._doubts[stream] = self.windows, []
            since = min(int(windows.start.min()), self.past.now - LOOKBACK)
            for start, end, doubt in doubtful_spans(self.past, stream, since):
                shared = np.minimum(end, windows.end) - np.maximum(start, windows.start)
                least = 0 if doubt.cause == "stuck" else (windows.end - windows.start) / 2
                self._doubts[stream].append((doubt, shared > least))
        return self._doubts[stream]

    def covered(self, stream: str) -> Floats:
        """The share of each window that a stream covers."""
        return self.clipped(stream)[1].minutes() / np.maximum(self.windows.minutes, 1e-9)

    @cached_property
    def coverage(self) -> Floats | None:
        """The share of each window with a record of any stream, or within an hour after an episode.

        None without a continuous stream, since the quiet of the others may be the person's and not the phone's.
        """
        shares = [self.covered(stream) for stream in CONTINUOUS if stream in self.past.available]
        if not shares:
            return None
        coverage = np.max(shares, axis=0)
        if (coverage < 1).any():
            signs = [self._signs_of_life(stream, coverage < 1) for stream in self.past.timed]
            coverage = np.maximum(coverage, merge(signs).minutes() / np.maximum(self.windows.minutes, 1e-9))
        return coverage

    def _signs_of_life(self, stream: str, in_windows: Bools) -> Pieces:
        pieces = self.clipped(stream)[1]
        pieces = pieces.where(in_windows[pieces.window])
        if self.past.streams[stream].shape == "samples":
            return pieces
        return replace(pieces, end=np.minimum(pieces.end + SAMPLE_STANDS, self.windows.end[pieces.window]))

    def inside(self, stream: str) -> Pieces:
        """The episodes that touch each window, or the samples taken in it, without one that stands from before."""
        events, pieces = self.clipped(stream)
        is_samples = self.past.streams[stream].shape == "samples"
        return pieces.where(events.start[pieces.row] == pieces.start) if is_samples else pieces

    def _has_events(self, stream: str) -> Bools:
        return self.inside(stream).count() > 0

    @cached_property
    def _alive(self) -> Bools:
        """Whether the phone was on for half of each window, or as far as that cannot be told, for any of it."""
        if self.coverage is not None:
            return self.coverage >= 0.5
        alive = np.zeros(len(self.windows), bool)
        for stream in self.past.timed:
            if not alive.all():
                alive |= self._has_events(stream)
        return alive

    def _recorded(self, stream: str) -> Bools:
        """An empty window is a zero only if the stream recorded lately and the phone was alive."""
        spec, found = self.past.streams[stream], self._has_events(stream)
        if spec.shape == "samples" or found.all():
            return found
        if stream == "motion" and "stationary" in self.clipped(stream)[0].kinds.values():
            return found  # A logger that records keeping still has no true zero.
        is_working = self.windows.end - self._last_records(stream) <= spec.silent_after // MICROSECOND
        if shows_rest(stream, spec) or spec.known_after:
            # Everybody rests. A night with no record of that is a fault, which other logs of long episodes may share.
            missed = self._missed_the_night(stream)
            for other in self.past.timed if missed.any() else ():
                if shows_rest(other, self.past.streams[other]):
                    is_working &= ~(missed & self._missed_the_night(other))
        return found | (is_working & self._alive)

    def _last_records(self, stream: str) -> Ints:
        """How far the episodes that began before each window reach."""
        events, _ = self.clipped(stream)
        return np.maximum.accumulate(np.append(0, events.end))[events.start.searchsorted(self.windows.start)]

    def _missed_the_night(self, stream: str) -> Bools:
        """Whether a stream has been silent since before the last night that was over by the end of each window."""
        return ~self._has_events(stream) & (self._last_records(stream) <= self._last_midnights)

    @cached_property
    def _last_midnights(self) -> Ints:
        clock = self.past.clock
        return np.array([clock.at(clock.local(end - NIGHT_ENDS_H * HOUR).date()) for end in self.windows.end])

    def _metrics(self, stream: str) -> dict[str, Floats]:
        events, pieces = self.clipped(stream)
        if stream == "gps":
            return location_metrics(self.past, events, pieces, self.windows)
        if self.past.streams[stream].shape == "samples":
            inside, combine = self.inside(stream), _total if self.past.streams[stream].total else _mean
            return {f"{stream}_{column}": combine(inside, values) for column, values in events.values.items()}

        metrics = {}
        if stream != "motion":
            metrics = {f"{stream}_minutes": pieces.minutes(), f"{stream}_{noun(stream)}s": pieces.count()}
        for column, values in events.values.items():
            metrics[f"{stream}_{column}"] = self._amount(events, pieces, values)
        if self.past.streams[stream].label:
            metrics |= self._by_kind(stream, events, pieces)
        return metrics

    def _by_kind(self, stream: str, events: Events, pieces: Pieces) -> dict[str, Floats]:
        codes = dict.fromkeys(ALWAYS_REPORTED.get(stream, ()), -1) | {kind: code for code, kind in events.kinds.items()}
        metrics = {}
        for kind, code in codes.items():
            own = pieces.where(events.kind[pieces.row] == code)
            for name, measure in kind_metrics(stream, kind).items():
                metrics[name] = own.minutes() if measure == "minutes" else own.count()
        return metrics

    def _amount(self, events: Events, pieces: Pieces, values: Floats) -> Floats:
        """Amounts of finished episodes, shared among windows by time. NaN where none of a window's is known."""
        length = (events.end - events.start)[pieces.row]
        amount = values[pieces.row] * np.where(length > 0, (pieces.end - pieces.start) / np.maximum(length, 1), 1)
        known = ~np.isnan(amount)
        if self.windows.as_then:
            known &= events.end[pieces.row] < self.windows.end[pieces.window]
        finished = pieces.where(known)
        return np.where((finished.count() == 0) & (pieces.count() > 0), np.nan, finished.total(amount[known]))


def _mean(samples: Pieces, values: Floats) -> Floats:
    known = ~np.isnan(values[samples.row])
    return samples.mean(np.where(known, values[samples.row], 0), known)


def _total(samples: Pieces, values: Floats) -> Floats:
    known = samples.where(~np.isnan(values[samples.row]))
    return np.where(known.count() > 0, known.total(values[known.row]), np.nan)


Status = Literal["recorded", "not_recorded", "not_available"]


class Current(BaseModel):
    """An episode under way at the survey and its minutes so far, or the latest GPS fix and its age."""

    kind: str
    minutes: float
    km_from_home: float | None = None


class StreamFinding(BaseModel):
    """A metric that is unknown is absent, never zero."""

    status: Status
    window_minutes: float
    metrics: dict[str, float] = {}
    current: Current | None = None
    carried_minutes: float | None = None  # of GPS: not observed, and in no metric
    gap_km: float | None = None  # of GPS: between the fixes on either side of a gap, and in no metric
    doubt: Doubt | None = None
    days_ago: int | None = None  # of daily values
    are_totals: bool = False

    def rates(self, when: str) -> dict[str, float]:
        """The metrics on a log-like scale, with totals as daily rates, so that windows of any length compare."""
        if self.doubt:
            return {}
        days = max(self.window_minutes, 1) / (24 * 60) if self.are_totals else 1
        return {
            f"{name} {when}": math.asinh(value if name == "location_variance" else value / days)
            for name, value in self.metrics.items()
        }


def finding(meter: Meter, stream: str, window: int) -> StreamFinding:
    minutes = meter.windows.minutes.item(window)
    if stream not in meter.past.available:
        return StreamFinding(status="not_available", window_minutes=minutes)
    reading = meter.read(stream)
    if not reading.recorded[window]:
        return StreamFinding(status="not_recorded", window_minutes=minutes)
    metrics = {name: values[window] for name, values in reading.metrics.items() if not math.isnan(values[window])}
    found = StreamFinding(status="recorded", window_minutes=minutes, metrics=metrics)
    found.are_totals = adds_up(stream, meter.past.streams[stream])
    if reading.days_ago is not None:
        found.days_ago = int(reading.days_ago[window])
    elif meter.windows.end.item(window) == meter.past.now:
        found.current = _current(meter, stream)
    found.doubt = next((doubt for doubt, spoils in meter.doubts(stream) if spoils[window]), None)
    if stream == "gps":
        fixes, start, end = meter.clipped(stream)[0], meter.windows.start[window], meter.windows.end[window]
        found.gap_km = fixes.values["gap_km"][(fixes.start >= start) & (fixes.start < end)].sum() or None
        if metrics["located_minutes"] < minutes:
            found.carried_minutes = carried_minutes(fixes, start, end) or None
    return found


def _current(meter: Meter, stream: str) -> Current | None:
    past, (events, _) = meter.past, meter.clipped(stream)
    if stream == "gps":
        age, away_km = past.now - events.start[-1], km_from_home(past, events)
        if away_km is None or age > SAMPLE_STANDS:
            return None
        kind = "at home" if away_km[-1] <= HOME_RADIUS_KM else "away from home"
        return Current(kind=kind, minutes=age / MINUTE, km_from_home=away_km[-1])
    if not events.ongoing.any():
        return None
    row = np.flatnonzero(events.ongoing)[-1]
    kind = events.kinds[events.kind[row]] if past.streams[stream].label else noun(stream)
    return Current(kind=kind, minutes=(past.now - events.start[row]) / MINUTE)
