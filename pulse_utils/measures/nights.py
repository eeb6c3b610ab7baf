"""Last night's sleep, or an estimate of the night's rest where no sleep is recorded."""

from datetime import date
from typing import Literal

import numpy as np
from pydantic import BaseModel

from pulse_utils.measures.clock import HOUR, MINUTE, Ints
from pulse_utils.measures.meter import Meter
from pulse_utils.measures.past import Past
from pulse_utils.measures.windows import Windows, clip

NIGHT_HOURS = (-4, 12)  # 20:00 to noon
MORNING_H = 5
BRIDGED = 5 * MINUTE
PLAUSIBLE_REST = (3 * HOUR, 14 * HOUR)


class Night(BaseModel):
    """The night that ended on a given day. `minutes` is None if it is unknown."""

    source: Literal["sleep", "estimate"]
    minutes: float | None = None
    start: str | None = None
    end: str | None = None
    finished: bool = True

    @property
    def comparable_minutes(self) -> float:
        return self.minutes if self.finished and self.minutes is not None else np.nan


def night_before(past: Past, day: date) -> Night:
    """As it was known by the end of that day, or by now."""
    return past.as_it_stood(past.clock.at(day, 24) - 1, _last_night)


def _last_night(past: Past) -> Night:
    opens, closes = (past.clock.at(past.today, hour) for hour in NIGHT_HOURS)
    meter = Meter(past, Windows.of([(opens, min(closes, past.now))]))
    source: Literal["sleep", "estimate"] = "sleep" if "sleep" in past.available else "estimate"
    start, end = _sleep(meter) if source == "sleep" else _longest_rest(meter)
    is_morning = past.clock.hour(past.now) >= MORNING_H
    if not len(start):
        return Night(source=source, finished=is_morning)
    return Night(
        source=source,
        minutes=clip(start, end, Windows.of([(start[0], end.max())])).minutes()[0],
        start=past.clock.hhmm(start[0]),
        end=past.clock.hhmm(end.max()),
        finished=is_morning and bool(end.max() < past.now),
    )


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
    """The longest span in which the phone was not used, moved or talked near, if the phone was on for half of it."""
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
    start, end = _gaps(lasting, meter.windows)
    if not len(start):
        return unknown
    longest = [(end - start).argmax()]
    rest = Windows(start[longest], end[longest])
    if not PLAUSIBLE_REST[0] <= (rest.end - rest.start)[0] <= PLAUSIBLE_REST[1]:
        return unknown
    # A dead phone is as quiet as a sleeper's. A stream that shows rest is its own proof of life.
    coverage = np.ones(1) if resting else Meter(past, rest).coverage
    return (rest.start, rest.end) if coverage is not None and coverage[0] >= 0.5 else unknown
