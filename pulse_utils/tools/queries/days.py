"""Whole days: the summary and the timeline."""

from datetime import date, timedelta
from itertools import pairwise
from typing import Annotated

from pydantic import BaseModel, Field

from pulse_utils.tools.features.meter import Meter
from pulse_utils.tools.features.nights import Night, night_before
from pulse_utils.tools.features.windows import Windows
from pulse_utils.tools.past import Past
from pulse_utils.tools.queries.readings import StreamFinding, absent_streams, describe, finding, title
from pulse_utils.tools.scope import Result, Scope
from pulse_utils.tools.wording import capital, number

DaysAgo = Annotated[int, Field(ge=0, le=3650, description="0 is today, 1 yesterday")]
GAP_WORTH_SAYING_BELOW = 0.75
NO_SENSING = "Sensing data not available: no stream has recorded anything so far."


class Day(BaseModel):
    label: str
    hours: float
    coverage: float | None
    night: Night
    streams: dict[str, StreamFinding]


class DailySummary(BaseModel):
    days: list[Day]  # latest first


class Segment(BaseModel):
    start: str
    end: str
    streams: dict[str, StreamFinding]


class Timeline(BaseModel):
    day: str
    segments: list[Segment]


def get_daily_summary(
    scope: Scope,
    days_ago: DaysAgo = 0,
    lookback_days: Annotated[int, Field(ge=0, le=7, description="also summarise this many days before it")] = 0,
) -> Result[DailySummary]:
    """One day's totals for every stream, the night's sleep before it, and what is going on at the survey.
    A good first call. Today's totals stop at the survey, so do not compare them with whole days."""
    past = scope.past
    dates = [past.today - timedelta(days=days_ago + back) for back in range(lookback_days + 1)]
    dates = [day for day in dates if past.clock.day_number(day) > 0]
    if not dates:
        return Result(DailySummary(days=[]), _too_early(past))
    meter = Meter(past, Windows.of((past.clock.at(day), min(past.clock.at(day, 24), past.now)) for day in dates))
    days = [
        Day(
            label=past.clock.day_label(day),
            hours=meter.windows.minutes[window] / 60,
            coverage=None if meter.coverage is None else meter.coverage[window],
            night=night_before(past, day),
            streams={stream: finding(meter, stream, window) for stream in past.streams},
        )
        for window, day in enumerate(dates)
    ]
    if not past.available:
        return Result(DailySummary(days=days), NO_SENSING)
    lines = []
    for window, (day, found) in enumerate(zip(dates, days, strict=True)):
        lines += [
            _heading(past, day, found.hours),
            *_day_lines(past, found, meter.windows.end[window], brief=window > 0),
        ]
    return Result(DailySummary(days=days), "\n".join(lines + absent_streams(past)))


def _too_early(past: Past) -> str:
    return f"That is before this person's first data. Today is {past.clock.day_label(past.today)}."


def _heading(past: Past, day: date, hours: float) -> str:
    label = capital(past.clock.day_label(day))
    span, by_the_clock = "whole day", 24.0
    if day == past.today:
        span, by_the_clock = f"today, midnight to {past.clock.hhmm(past.now)}", past.clock.hour(past.now)
    changed = f" ({round(hours, 1):g} hours: the clocks changed)" if abs(hours - by_the_clock) > 0.25 else ""
    return f"{label}, {span}{changed}:"


def _day_lines(past: Past, day: Day, until: int, brief: bool) -> list[str]:
    lines = [describe_night(day.night)]
    for stream in past.available:
        name = "Sleep after midnight, naps included" if stream == "sleep" else title(past, stream)
        name = name.partition(" (")[0] if brief else name
        lines.append(f"{name}: {describe(past, stream, day.streams[stream], until, brief)}.")
    if day.coverage is not None and day.coverage < GAP_WORTH_SAYING_BELOW and day.hours:
        lines.append(f"The phone showed signs of life for only {day.coverage:.0%} of this time: totals may be low.")
    return [" ".join(lines)] if brief else lines


def describe_night(night: Night) -> str:
    name = "Sleep the night before" if night.source == "sleep" else "Rest the night before (an estimate, not sleep)"
    if night.minutes is None:
        unknown = "not recorded" if night.source == "sleep" else "could not be estimated"
        return f"{name}: {unknown if night.finished else 'the night is not over'}."
    unfinished = "" if night.finished else " so far; it may not be over"
    return f"{name}: {number(night.minutes)} min, {night.start} to {night.end}{unfinished}."


def get_behavioral_timeline(
    scope: Scope, days_ago: DaysAgo = 0, segment_hours: Annotated[int, Field(ge=1, le=6)] = 3
) -> Result[Timeline]:
    """How one day unfolded, in segments from midnight. The last segment of today leads up to the survey."""
    past = scope.past
    day = past.today - timedelta(days=days_ago)
    label = past.clock.day_label(day)
    if past.clock.day_number(day) < 1 or not past.available:
        return Result(Timeline(day=label, segments=[]), _too_early(past) if past.available else NO_SENSING)
    edges = sorted({min(past.clock.at(day, hour), past.now) for hour in [*range(0, 24, segment_hours), 24]})
    if len(edges) == 1:
        return Result(Timeline(day=label, segments=[]), "Today has only just begun. Ask for days_ago 1.")
    meter = Meter(past, Windows.of(pairwise(edges)))
    segments = [
        Segment(
            start=past.clock.hhmm(start),
            end=past.clock.hhmm(end),
            streams={stream: finding(meter, stream, window) for stream in past.available},
        )
        for window, (start, end) in enumerate(pairwise(edges))
    ]
    heading = _heading(past, day, meter.windows.minutes.sum() / 60)
    lines = [f"{segment.start}-{segment.end}: {_segment_text(past, segment)}." for segment in segments]
    footer = "A stream that a segment does not name was working and recorded nothing."
    if delayed := [title(past, stream) for stream in past.available if past.streams[stream].known_after]:
        footer += f" These miss what is short or has just begun: {', '.join(delayed)}."
    return Result(Timeline(day=label, segments=segments), "\n".join([heading, *lines, footer, *absent_streams(past)]))


def _segment_text(past: Past, segment: Segment) -> str:
    silent = [stream for stream, found in segment.streams.items() if found.status == "not_recorded"]
    if len(silent) == len(segment.streams):
        return "not recorded, no sign that the phone was on"
    parts = [
        text if stream in ("motion", "social", "gps") else f"{stream} {text}"
        for stream, found in segment.streams.items()
        if stream not in silent and (text := describe(past, stream, found, past.now, brief=True)) != "none"
    ]
    return " | ".join(parts + ([f"not recorded: {', '.join(silent)}"] if silent else [])) or "nothing"
