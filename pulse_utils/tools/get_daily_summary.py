"""One day's totals, and what is going on now."""

from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel, Field

from pulse_utils.measures.meter import Meter, StreamFinding, finding
from pulse_utils.measures.nights import Night, night_before
from pulse_utils.measures.past import Past
from pulse_utils.measures.windows import Windows
from pulse_utils.tools.tool import Evidence, Probe, Result, Scope, Tool
from pulse_utils.tools.wording import (
    NO_SENSING,
    absent_streams,
    day_heading,
    describe,
    describe_night,
    title,
    too_early,
)

DaysAgo = Annotated[int, Field(ge=0, le=3650, description="0 is today, 1 yesterday")]
GAP_WORTH_SAYING_BELOW = 0.75


class Day(BaseModel):
    label: str
    hours: float
    coverage: float | None
    night: Night
    streams: dict[str, StreamFinding]


class DailySummary(BaseModel):
    days: list[Day]  # latest first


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
        return Result(DailySummary(days=[]), too_early(past))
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
            day_heading(past, day, found.hours),
            *_day_lines(past, found, meter.windows.end[window], brief=window > 0),
        ]
    return Result(DailySummary(days=days), "\n".join(lines + absent_streams(past)))


def _day_lines(past: Past, day: Day, until: int, brief: bool) -> list[str]:
    lines = [describe_night(day.night)]
    for stream in past.available:
        name = "Sleep after midnight, naps included" if stream == "sleep" else title(past, stream, brief)
        lines.append(f"{name}: {describe(past, stream, day.streams[stream], until, brief)}.")
    if day.coverage is not None and day.coverage < GAP_WORTH_SAYING_BELOW and day.hours:
        lines.append(f"The phone showed signs of life for only {day.coverage:.0%} of this time: totals may be low.")
    return [" ".join(lines)] if brief else lines


def evidence(findings: DailySummary) -> Evidence:
    today, found = findings.days[0], Evidence()
    for stream, reading in today.streams.items():
        found |= reading.rates("today")
        if reading.current:
            found[f"{stream} now {reading.current.kind}"] = 1
    if today.night.finished and today.night.minutes is not None:
        found[f"last night's {'sleep' if today.night.source == 'sleep' else 'rest'}"] = today.night.minutes
    return found


TOOL = Tool(
    get_daily_summary,
    is_handed_over=True,
    every_call=lambda scope: [{"lookback_days": 7}],
    probes=lambda streams, access: [Probe(reads=())] if streams else [],
    evidence=evidence,
)
