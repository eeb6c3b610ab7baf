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
from pulse_utils.tools.wording import NO_SENSING, absent_streams, day_heading, describe, title, too_early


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
    """How one day unfolded, in segments from midnight. The last segment of today leads up to the survey."""
    past = scope.past
    day = past.today - timedelta(days=days_ago)
    label = past.clock.day_label(day)
    if past.clock.day_number(day) < 1 or not past.available:
        return Result(Timeline(day=label, segments=[]), too_early(past) if past.available else NO_SENSING)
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
    heading = day_heading(past, day, meter.windows.minutes.sum() / 60)
    lines = [f"{segment.start}-{segment.end}: {_segment_text(past, segment)}." for segment in segments]
    footer = "A stream that a segment does not name was working and recorded nothing."
    if delayed := [title(past, stream) for stream in past.available if past.streams[stream].known_after]:
        footer += f" These miss what is short or has just begun: {', '.join(delayed)}."
    return Result(Timeline(day=label, segments=segments), "\n".join([heading, *lines, footer, *absent_streams(past)]))


def _segment_text(past: Past, segment: Segment) -> str:
    silent = [stream for stream, found in segment.streams.items() if found.status == "not_recorded"]
    if len(silent) == len(segment.streams):
        return "not recorded, no sign that the phone was on"
    parts = []
    for stream, found in segment.streams.items():
        text = "none" if stream in silent else describe(past, stream, found, past.now, brief=True)
        if text != "none":
            parts.append(text if stream in ("motion", "social", "gps") else f"{stream} {text}")
    return " | ".join(parts + ([f"not recorded: {', '.join(silent)}"] if silent else [])) or "nothing"


def evidence(findings: Timeline) -> Evidence:
    latest = findings.segments[-1].streams.values() if findings.segments else ()
    return {name: value for found in latest for name, value in found.rates("in the latest segment").items()}


TOOL = Tool(
    get_behavioral_timeline,
    probes=lambda streams, access: [Probe(needs="sensing", reads=())] if streams else [],
    evidence=evidence,
)
