"""One day's totals, and what is going on now."""

from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel, Field

from pulse_utils.measures.access import SILENCE
from pulse_utils.measures.clock import HOUR
from pulse_utils.measures.meter import Meter, StreamFinding, finding
from pulse_utils.measures.nights import Night, can_tell_nights, night_before
from pulse_utils.measures.norms import compare
from pulse_utils.measures.past import Past
from pulse_utils.measures.windows import Windows
from pulse_utils.tools.tool import Evidence, Probe, Result, Scope, Tool
from pulse_utils.tools.wording import (
    NO_SENSING,
    absent_streams,
    capital,
    day_heading,
    describe,
    describe_night,
    duration,
    gap_in,
    going_on,
    measurement,
    survey_noun,
    title,
    too_early,
)

LONGEST_AWAKE_H = 18  # After longer, they have probably slept again unseen.
DaysAgo = Annotated[int, Field(ge=0, le=3650, description="0 is today, 1 yesterday")]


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
    """One day's totals for every stream, the night before it, and their situation now. Today's totals stop
    at the present, so do not compare them with whole days."""
    past = scope.past
    n_in_full = 2 if days_ago == 0 and past.is_after_midnight else 1  # Then the day that has just ended matters most.
    dates = [past.today - timedelta(days=days_ago + back) for back in range(max(lookback_days + 1, n_in_full))]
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
    lines = [] if days_ago else _situation(past, days[0])
    for window, (day, found) in enumerate(zip(dates, days, strict=True)):
        is_brief = window != n_in_full - 1 and len(days) >= n_in_full
        has_a_night = window >= n_in_full - 1 and (found.night.minutes or can_tell_nights(scope.streams))
        told = [describe_night(found.night)] if has_a_night else []
        for stream in past.available:
            name = "Sleep after midnight, naps included" if stream == "sleep" else title(stream)
            text = describe(past, stream, found.streams[stream], meter.windows.end[window], is_brief)
            is_a_daily_value = found.streams[stream].days_ago is not None
            told.append(f"{name}: {text}{_usual(scope, stream) if is_a_daily_value and not is_brief else ''}.")
        told += [f"{capital(gap)}: totals may be low." for gap in gap_in(meter, window)]
        lines += [day_heading(past, day, found.hours), (" " if is_brief else "\n").join(told)]
    return Result(DailySummary(days=days), "\n".join(lines + absent_streams(scope)))


def _usual(scope: Scope, stream: str) -> str:
    """Of a daily stream, whose values mean little by themselves."""
    told = []
    for metric, by_day in scope.norms().meter.read(stream).metrics.items():
        usual = compare(metric, by_day[0], by_day).mean
        if usual is not None:
            told.append(f"{measurement(usual)} {metric.removeprefix(f'{stream}_')}")
    return f" (usually {', '.join(told)})" if told else ""


def _situation(past: Past, today: Day) -> list[str]:
    night, facts = today.night, []
    noun = "known " * (past.answers_until < past.now) + survey_noun(past.config)
    if night.finished and night.hours_since and night.hours_since <= LONGEST_AWAKE_H and not night.doubt:
        facts.append(
            f"{duration(night.hours_since * HOUR)} since {'waking' if night.source == 'sleep' else 'the rest ended'}"
        )
    facts += [text for stream in past.available for text in going_on(past, stream, today.streams[stream])]
    facts += [f"last {noun} {duration(past.now - time)} ago" for time in past.answers.time[-1:]]
    return [f"Now: {'; '.join(facts)}."] if facts else []


def evidence(findings: DailySummary) -> Evidence:
    today, found = findings.days[0], Evidence()
    for stream, reading in today.streams.items():
        found |= reading.rates("today")
        if reading.current:
            found[f"{stream} now {reading.current.kind}"] = 1
    if today.night.finished and today.night.minutes is not None and not today.night.doubt:
        found[f"last night's {'sleep' if today.night.source == 'sleep' else 'rest'}"] = today.night.minutes
    return found


TOOL = Tool(
    get_daily_summary,
    is_handed_over=True,
    briefing_call={},
    every_call=lambda scope: [{"lookback_days": 7}],
    probes=lambda streams, access: [Probe(reads=SILENCE)] if streams else [],
    evidence=evidence,
)
