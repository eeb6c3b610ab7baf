"""How one day unfolded."""

from datetime import timedelta
from itertools import pairwise
from typing import Annotated

from pydantic import BaseModel, Field

from pulse_utils.measures.meter import Meter, StreamFinding, finding
from pulse_utils.measures.past import Past
from pulse_utils.measures.windows import Windows
from pulse_utils.tools.get_daily_summary import DaysAgo
from pulse_utils.tools.tool import Evidence, Probe, Result, Scope, Tool
from pulse_utils.tools.wording import (
    NO_SENSING,
    absent_streams,
    day_heading,
    describe,
    gap_in,
    going_on,
    too_early,
    why_doubted,
)


class Segment(BaseModel):
    start: str
    end: str
    streams: dict[str, StreamFinding]


class Timeline(BaseModel):
    day: str
    segments: list[Segment]


def get_behavioral_timeline(
    scope: Scope, days_ago: DaysAgo = 0, segment_hours: Annotated[int, Field(ge=1, le=6)] = 3
) -> Result[Timeline]:
    """How one day unfolded, in segments from midnight. The last segment of today leads up to the present."""
    past = scope.past
    day = past.today - timedelta(days=days_ago)
    label = past.clock.day_label(day)
    if past.available and not past.timed:
        return Result(Timeline(day=label, segments=[]), "There is no timeline: their sensing has one record a day.")
    if past.clock.day_number(day) < 1 or not past.available:
        return Result(Timeline(day=label, segments=[]), too_early(past) if past.available else NO_SENSING)
    first = -24 if days_ago == 0 and past.is_after_midnight and past.clock.day_number(day) > 1 else 0
    hours = [*range(first, 0, segment_hours), *range(0, 24, segment_hours), 24]
    edges = sorted({min(past.clock.at(day, hour), past.now) for hour in hours})
    if len(edges) == 1:
        return Result(Timeline(day=label, segments=[]), "Today has only just begun.")
    meter = Meter(past, Windows.of(pairwise(edges)))
    segments = [
        Segment(
            start=past.clock.hhmm(start),
            end=past.clock.hhmm(end),
            streams={stream: finding(meter, stream, window) for stream in past.timed},
        )
        for window, (start, end) in enumerate(pairwise(edges))
    ]
    lines = [day_heading(past, day, meter.windows.minutes.sum() / 60)]
    if first:
        lines = [f"The day that has just ended, {past.clock.day_label(day - timedelta(days=1))}, and on to now:"]
    for window, segment in enumerate(segments):
        told = " | ".join([_segment_text(past, segment, edges[window + 1]), *gap_in(meter, window)])
        lines.append(f"{segment.start}-{segment.end}: {told}.")
    lines.append("A stream that a segment does not name recorded nothing in it.")
    doubts = [found.doubt for segment in segments for found in segment.streams.values() if found.doubt]
    lines += dict.fromkeys(f"Doubtful: {why_doubted(doubt)}." for doubt in doubts)
    if delayed := [
        stream for stream in past.available if past.streams[stream].known_after or past.streams[stream].covers
    ]:
        lines.append(f"These miss what is short or has just begun: {', '.join(delayed)}.")
    return Result(Timeline(day=label, segments=segments), "\n".join([*lines, *absent_streams(scope)]))


def _segment_text(past: Past, segment: Segment, until: int) -> str:
    told = {stream: describe(past, stream, found, until, brief=True) for stream, found in segment.streams.items()}
    silent = [stream for stream, text in told.items() if text == "not recorded"]
    if len(silent) == len(told):
        return "not recorded, no sign that a device was on"
    parts = []
    for stream, text in told.items():
        if text != "none" and stream not in silent:
            is_self_explaining = stream in ("motion", "social", "gps") and not text.startswith(("none", "nothing"))
            now = going_on(past, stream, segment.streams[stream])
            parts.append("; ".join([text if is_self_explaining else f"{stream} {text}", *now]))
    return " | ".join(parts + ([f"not recorded: {', '.join(silent)}"] if silent else [])) or "nothing"


def evidence(findings: Timeline) -> Evidence:
    latest = findings.segments[-1].streams.values() if findings.segments else ()
    return {name: value for found in latest for name, value in found.rates("in the latest segment").items()}


TOOL = Tool(
    get_behavioral_timeline,
    probes=lambda streams, access: [Probe(needs="sensing", reads=())] if streams else [],
    evidence=evidence,
)
