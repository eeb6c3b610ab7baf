"""One stream's totals over a window."""

from datetime import timedelta
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from pulse_utils.errors import suggest
from pulse_utils.measures.access import Access
from pulse_utils.measures.clock import HOUR
from pulse_utils.measures.meter import Meter, StreamFinding, finding
from pulse_utils.measures.past import Past
from pulse_utils.measures.windows import Windows
from pulse_utils.study.streams import BUILT_IN
from pulse_utils.tools.tool import Arguments, Probe, Result, Scope, Streams, Tool, ToolError
from pulse_utils.tools.wording import describe, gap_in, going_on, last_days, title

HoursBefore = Annotated[float, Field(ge=1, le=48, description="the window starts this long ago")]
HoursDuration = Annotated[float | None, Field(ge=1, le=24, description="its length; by default up to now")]
MOMENTARY = ("screen", "motion", "social", "gps")  # These show what someone is doing at this moment.


class Bin(StreamFinding):
    start: str


class SensingWindow(BaseModel):
    modality: str
    total: StreamFinding
    bins: list[Bin] = []


def query_sensing(
    scope: Scope,
    modality: str,
    hours_before: HoursBefore = 4,
    hours_duration: HoursDuration = None,
    granularity: Literal["hourly", "daily"] = "hourly",
) -> Result[SensingWindow]:
    """One stream over a window in the last two days: its total, then hour by hour or day by day."""
    past, clock = scope.past, scope.past.clock
    start, end = recent_window(scope, modality, hours_before, hours_duration)
    if modality in past.available and modality not in past.timed:
        latest = finding(scope.norms().meter, modality, 0)
        return Result(SensingWindow(modality=modality, total=latest), last_days(past, modality))
    midnights = [clock.at(clock.local(start).date() + timedelta(days=days)) for days in (1, 2, 3)]
    inner = range(start + HOUR, end, HOUR) if granularity == "hourly" else [edge for edge in midnights if edge < end]
    spans = list(pairwise([start, *inner, end]))
    meter = Meter(past, Windows.of([(start, end), *spans]))
    total = finding(meter, modality, 0)
    bins = [
        Bin(**finding(meter, modality, window).model_dump(exclude={"current"}), start=clock.label(opens))
        for window, (opens, _) in enumerate(spans, start=1)
    ]

    def gap(window: int) -> list[str]:
        return gap_in(meter, window) if modality != "gps" and finding(meter, modality, window).metrics else []

    told = [describe(past, modality, total, end), *going_on(past, modality, total), *gap(0)]
    lines = [f"{title(modality)}, {window_label(past, start, end)}: {'; '.join(told)}."]
    if total.status == "recorded" and len(bins) > 1:
        for window, ((opens, closes), found) in enumerate(zip(spans, bins, strict=True), start=1):
            names_day = granularity == "daily" or clock.local(opens).hour == 0
            label = f"{clock.label(opens) if names_day else clock.hhmm(opens)}-{clock.hhmm(closes)}"
            lines.append("; ".join([f"{label}: {describe(past, modality, found, closes, brief=True)}", *gap(window)]))
    return Result(SensingWindow(modality=modality, total=total, bins=bins), "\n".join(lines))


def recent_window(scope: Scope, modality: str, hours_before: float, hours_duration: float | None) -> tuple[int, int]:
    past = scope.past
    if modality not in past.streams:
        raise ToolError(f"modality {modality!r} is not a stream. {suggest(modality, scope.streams)}")
    start = past.now - round(hours_before * HOUR)
    return start, past.now if hours_duration is None else min(past.now, start + round(hours_duration * HOUR))


def window_label(past: Past, start: int, end: int) -> str:
    same_day = past.clock.local(start).date() == past.clock.local(end).date()
    until = past.clock.hhmm(end) if same_day else past.clock.label(end)
    return f"{past.clock.label(start)} to {until}{' (now)' if end == past.now else ''}"


def modalities(scope: Scope) -> dict[str, Any]:
    return {"modality": {"type": "string", "enum": list(scope.streams)}}


def any_modality(scope: Scope) -> Arguments:
    return {"modality": [*scope.past.available, *scope.streams][0]}


def probes(streams: Streams, _access: Access) -> list[Probe]:
    own = [name for name, spec in streams.items() if name not in BUILT_IN and spec.shape != "daily"]
    telling = [name for name in streams if name in MOMENTARY or name in own]
    return [Probe({"modality": name, "hours_before": 1}, needs=name, reads=()) for name in telling]


TOOL = Tool(
    query_sensing,
    default_call=any_modality,
    every_call=lambda scope: [{"modality": stream, "hours_before": 24} for stream in scope.past.available],
    choices=modalities,
    probes=probes,
    evidence=lambda findings: findings.bins[-1].rates("in the last hour") if findings.bins else {},
)
