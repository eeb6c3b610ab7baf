"""One stream's events, one by one."""

import math
from typing import Annotated

from pydantic import BaseModel, Field

from pulse_utils.measures.clock import MINUTE
from pulse_utils.measures.events import Event, event_at, stays_in
from pulse_utils.measures.index import SAMPLE_STANDS
from pulse_utils.measures.meter import Meter, Status, finding, noun
from pulse_utils.measures.past import Access
from pulse_utils.measures.windows import Windows
from pulse_utils.study.streams import KINDS
from pulse_utils.tools.query_sensing import (
    HoursBefore,
    HoursDuration,
    any_modality,
    modalities,
    recent_window,
    window_label,
)
from pulse_utils.tools.tool import Evidence, Probe, Result, Scope, Streams, Tool
from pulse_utils.tools.wording import (
    capital,
    counted,
    describe,
    duration,
    gap_in,
    last_days,
    measurement,
    number,
    quote,
    title,
    why_doubted,
)


class RawEvents(BaseModel):
    modality: str
    status: Status
    events: list[Event] = []
    left_out: int = 0


def query_raw_events(
    scope: Scope,
    modality: str,
    hours_before: HoursBefore = 4,
    hours_duration: HoursDuration = None,
    max_events: Annotated[int, Field(ge=1, le=200, description="the latest are kept")] = 30,
) -> Result[RawEvents]:
    """One stream's single events in a window, with their times."""
    past = scope.past
    start, end = recent_window(scope, modality, hours_before, hours_duration)
    if modality in past.available and modality not in past.timed:
        return Result(RawEvents(modality=modality, status="recorded"), last_days(past, modality))
    meter = Meter(past, Windows.of([(start, end)]))
    heading, found = f"{title(modality)}, {window_label(past, start, end)}", finding(meter, modality, 0)
    if found.status != "recorded":
        missing = RawEvents(modality=modality, status=found.status)
        return Result(missing, f"{heading}: {describe(past, modality, found, end)}.")

    events, rows = meter.clipped(modality)[0], meter.inside(modality).row
    is_episodes = past.streams[modality].shape == "episodes"
    if modality == "gps":
        everything = stays_in(past, events, rows)
        listed, n_events = everything[-max_events:], len(everything)
    else:
        listed, n_events = [event_at(past, modality, events, row) for row in rows[-max_events:]], len(rows)
    left_out = n_events - len(listed)
    count = counted(n_events, "event") + (f"; the earliest {left_out} left out" if left_out else "")
    lines, day = [f"{heading}: {count}."], past.clock.local(start).date()
    for event in listed:
        began = past.now - round(event.minutes_ago * MINUTE)
        is_same_day, day = past.clock.local(began).date() == day, past.clock.local(began).date()
        lines.append(f"{past.clock.hhmm(began) if is_same_day else event.start}: {_event_text(modality, event)}")
    lines += [f"Doubtful: {why_doubted(found.doubt)}."] if found.doubt else []
    lines += [f"{capital(gap)}." for gap in gap_in(meter, 0) if is_episodes]
    unseen = end - events.start[rows[-1]] if len(rows) else 0
    if not is_episodes and unseen > SAMPLE_STANDS:
        lines.append(f"Not recorded for the last {duration(unseen)} of the window.")
    return Result(RawEvents(modality=modality, status="recorded", events=listed, left_out=left_out), "\n".join(lines))


def _event_text(stream: str, event: Event) -> str:
    if stream == "gps":
        place = f"{number(event.values['km_from_home'])} km from home" if event.kind == "away from home" else event.kind
        moved = event.values.get("km_from_previous")
        stayed = f"seen there for {duration(event.minutes * MINUTE)}" if event.minutes else "one fix"
        return f"{place}, {stayed}" + (f", {number(moved)} km from the place before" if moved else "")
    values = [f"{measurement(value)} {column}" for column, value in event.values.items()]
    if event.minutes is None:
        return ", ".join(values)
    what = noun(stream) if event.kind is None else event.kind if stream in KINDS else quote(event.kind)
    length = f"{number(event.minutes)} min{' so far, ongoing' if event.ongoing else ''}" if event.minutes else ""
    return ", ".join(filter(None, [event.name and quote(event.name, 60), what, length, *values]))


def probes(streams: Streams, _access: Access) -> list[Probe]:
    return [Probe({"modality": name, "max_events": 1}, needs=name, reads=()) for name in streams if name in KINDS]


def evidence(findings: RawEvents) -> Evidence:
    if not findings.events:
        return {}
    last, name = findings.events[-1], findings.modality
    return {
        f"time since the last {name} event began": math.log1p(last.minutes_ago),
        f"last {name} event {last.kind}": 1,
    }


TOOL = Tool(
    query_raw_events,
    default_call=any_modality,
    every_call=lambda scope: [{"modality": stream} for stream in scope.past.available],
    choices=modalities,
    probes=probes,
    evidence=evidence,
)
