"""Last night's sleep, or an estimate of the night's rest where no sleep is recorded."""

from datetime import date
from typing import Literal

import numpy as np
from pydantic import BaseModel

from pulse_utils.measures.clock import HOUR, MINUTE, Ints
from pulse_utils.measures.meter import Meter
from pulse_utils.measures.past import Past
from pulse_utils.measures.windows import Windows, clip
from pulse_utils.study.streams import Stream

# A recorded sleep touches 20:00 to noon. A rest is looked for from 18:00 to 16:00, and touches midnight to 08:00.
NIGHT_HOURS, CORE_HOURS = {"sleep": (-4, 12), "estimate": (-6, 16)}, (0, 8)
MORNING_H, EARLIEST_END_H = 5, 3  # A quiet span that ends sooner is an evening, or only part of the night.
BRIDGED = 5 * MINUTE
PLAUSIBLE_REST = (3 * HOUR, 14 * HOUR)
DOUBTFUL_ABOVE_MINUTES = {"sleep": 14 * 60, "estimate": 12 * 60}


class Night(BaseModel):
    """The night that ended on a given day. `minutes` is None if it is unknown."""

    source: Literal["sleep", "estimate"]
    minutes: float | None = None
    start: str | None = None
    end: str | None = None
    finished: bool = True
    hours_since: float | None = None  # from its end to the end of that day, or to now
    doubt: Literal["spans_a_survey", "too_long", "no_edge"] | None = None

    @property
    def comparable_minutes(self) -> float:
        return self.minutes if self.finished and not self.doubt and self.minutes is not None else np.nan


def can_tell_nights(streams: dict[str, Stream]) -> bool:
    return any(name in ("sleep", "screen", "motion") or spec.rest for name, spec in streams.items())


def night_before(past: Past, day: date) -> Night:
    """As it was known by the end of that day, or by now."""
    return past.as_it_stood(past.clock.at(day, 24) - 1, _last_night)


def _last_night(past: Past) -> Night:
    source: Literal["sleep", "estimate"] = "sleep" if "sleep" in past.available else "estimate"
    opens, closes = (past.clock.at(past.today, hour) for hour in NIGHT_HOURS[source])
    meter = Meter(past, Windows.of([(opens, min(closes, past.now))]))
    start, end = _sleep(meter) if source == "sleep" else _longest_rest(meter)
    is_morning = past.clock.hour(past.now) >= MORNING_H
    if not len(start):
        return Night(source=source, finished=is_morning)
    minutes = clip(start, end, Windows.of([(start[0], end.max())])).minutes()[0]
    night = Night(source=source, minutes=minutes, start=past.clock.hhmm(start[0]), end=past.clock.hhmm(end.max()))
    night.finished, night.hours_since = is_morning and bool(end.max() < past.now), (past.now - end.max()) / HOUR
    awake = past.survey_times[past.survey_times > start[0], None]
    if ((awake > start + BRIDGED) & (awake < end - BRIDGED)).any():
        night.doubt = "spans_a_survey"
    elif source == "estimate" and (start[0] == opens or end[0] == closes):
        night.doubt = "no_edge"
    elif minutes > DOUBTFUL_ABOVE_MINUTES[source]:
        night.doubt = "too_long"
    return night


def _sleep(meter: Meter) -> tuple[Ints, Ints]:
    """Whole episodes, so that sleeping past noon is not cut short."""
    events, pieces = meter.clipped("sleep")
    return events.start[pieces.row], events.end[pieces.row]


def _gaps(spans: list[tuple[Ints, Ints]], window: Windows) -> tuple[Ints, Ints]:
    """The parts of one window that none of the spans covers."""
    start = np.concatenate([*(span[0] for span in spans), window.end])
    end = np.concatenate([*(span[1] for span in spans), window.end])
    order = start.argsort(kind="stable")
    opens, closes = np.maximum.accumulate(np.append(window.start, end[order]))[:-1], start[order]
    return opens[closes > opens], closes[closes > opens]


def _longest_rest(meter: Meter) -> tuple[Ints, Ints]:
    """The longest span with no use of the phone, movement, talk or survey, if the phone was on for half of it."""
    past, unknown = meter.past, (np.empty(0, np.int64), np.empty(0, np.int64))
    awake: list[tuple[Ints, Ints]] = []
    resting: list[tuple[Ints, Ints]] = []
    for stream in past.available:
        if (stream in ("screen", "motion") or past.streams[stream].rest) and meter.read(stream).recorded[0]:
            events, pieces = meter.clipped(stream)
            if stream == "motion":
                moving = [code for code, kind in events.kinds.items() if kind != "stationary"]
                pieces = pieces.where(np.isin(events.kind[pieces.row], moving))
            (resting if past.streams[stream].rest else awake).append((pieces.start, pieces.end))
    if resting:
        awake.append(_gaps(resting, meter.windows))
    if not awake:
        return unknown
    if "social" in past.available:  # Talking breaks a rest, though silence alone does not show one.
        _, talks = meter.clipped("social")
        awake.append((talks.start, talks.end))

    lasting = [(start[end - start >= BRIDGED], end[end - start >= BRIDGED]) for start, end in awake]
    answered = past.survey_times[past.survey_times >= meter.windows.start[0]].clip(max=meter.windows.end[0])
    start, end = _gaps([*lasting, (answered, answered)], meter.windows)
    midnight, morning = (past.clock.at(past.today, hour) for hour in CORE_HOURS)
    start, end = start[(end > midnight) & (start < morning)], end[(end > midnight) & (start < morning)]
    if not len(start):
        return unknown
    longest = [(end - start).argmax()]
    rest = Windows(start[longest], end[longest])
    ends_too_soon = rest.end[0] < min(past.now, past.clock.at(past.today, EARLIEST_END_H))
    if ends_too_soon or not PLAUSIBLE_REST[0] <= (rest.end - rest.start)[0] <= PLAUSIBLE_REST[1]:
        return unknown
    # A dead phone is as quiet as a sleeper's. A stream that shows rest is its own proof of life.
    coverage = np.ones(1) if resting else Meter(past, rest).coverage
    return (rest.start, rest.end) if coverage is not None and coverage[0] >= 0.5 else unknown
