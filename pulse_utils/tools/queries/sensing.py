"""One stream's totals over a window."""

from datetime import timedelta
from itertools import pairwise
from typing import Literal

from pydantic import BaseModel

from pulse_utils.tools.clock import HOUR
from pulse_utils.tools.features.meter import Meter
from pulse_utils.tools.features.windows import Windows
from pulse_utils.tools.queries.readings import StreamFinding, describe, finding, title
from pulse_utils.tools.queries.recent import HoursBefore, HoursDuration, recent_window, window_label
from pulse_utils.tools.scope import Result, Scope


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
    start, end = recent_window(past, modality, hours_before, hours_duration)
    midnights = [clock.at(clock.local(start).date() + timedelta(days=days)) for days in (1, 2, 3)]
    inner = range(start + HOUR, end, HOUR) if granularity == "hourly" else [edge for edge in midnights if edge < end]
    spans = list(pairwise([start, *inner, end]))
    meter = Meter(past, Windows.of([(start, end), *spans]))
    total = finding(meter, modality, 0)
    bins = [
        Bin(**finding(meter, modality, window).model_dump(exclude={"current"}), start=clock.label(opens))
        for window, (opens, _) in enumerate(spans, start=1)
    ]
    lines = [f"{title(past, modality)}, {window_label(past, start, end)}: {describe(past, modality, total, end)}."]
    if total.status == "recorded" and len(bins) > 1:
        for (opens, closes), found in zip(spans, bins, strict=True):
            names_day = granularity == "daily" or clock.local(opens).hour == 0
            label = f"{clock.label(opens) if names_day else clock.hhmm(opens)}-{clock.hhmm(closes)}"
            lines.append(f"{label}: {describe(past, modality, found, closes, brief=True)}")
    return Result(SensingWindow(modality=modality, total=total, bins=bins), "\n".join(lines))
