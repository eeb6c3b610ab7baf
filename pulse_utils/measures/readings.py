"""One stream in one window, as a typed finding. The sensing tools are built from these."""

import math
from typing import Literal

import numpy as np
from pydantic import BaseModel

from pulse_utils.measures.clock import MINUTE
from pulse_utils.measures.index import SAMPLE_STANDS
from pulse_utils.measures.location import HOME_RADIUS_KM, carried_minutes, km_from_home
from pulse_utils.measures.meter import Meter, noun

Status = Literal["recorded", "not_recorded", "not_available"]
TOTALS = ("_minutes", "_km", "_count", "_unlocks", "_sessions", "_episodes", "_characters")


class Current(BaseModel):
    """An episode under way at the survey and its minutes so far, or the latest GPS fix and its age."""

    kind: str
    minutes: float


class StreamFinding(BaseModel):
    """A metric that is unknown is absent, never zero."""

    status: Status
    window_minutes: float
    metrics: dict[str, float] = {}
    current: Current | None = None
    carried_minutes: float | None = None  # of GPS: not observed, and in no metric

    def rates(self, when: str) -> dict[str, float]:
        """The metrics on a log-like scale, with totals as daily rates, so that windows of any length compare."""
        days = max(self.window_minutes, 1) / (24 * 60)
        return {
            f"{name} {when}": math.asinh(value / days if name.endswith(TOTALS) else value)
            for name, value in self.metrics.items()
        }


def finding(meter: Meter, stream: str, window: int) -> StreamFinding:
    minutes = meter.windows.minutes.item(window)
    if stream not in meter.past.available:
        return StreamFinding(status="not_available", window_minutes=minutes)
    reading = meter.read(stream)
    if not reading.recorded[window]:
        return StreamFinding(status="not_recorded", window_minutes=minutes)
    metrics = {name: values[window] for name, values in reading.metrics.items() if not math.isnan(values[window])}
    ends_now = meter.windows.end.item(window) == meter.past.now
    current = _current(meter, stream) if ends_now else None
    found = StreamFinding(status="recorded", window_minutes=minutes, metrics=metrics, current=current)
    if stream == "gps" and metrics["located_minutes"] < minutes:
        span = meter.windows.start[window], meter.windows.end[window]
        found.carried_minutes = carried_minutes(meter.clipped(stream)[0], *span) or None
    return found


def _current(meter: Meter, stream: str) -> Current | None:
    past, (events, _) = meter.past, meter.clipped(stream)
    if stream == "gps":
        age, away_km = past.now - events.start[-1], km_from_home(past, events)
        if away_km is None or age > SAMPLE_STANDS:
            return None
        return Current(kind="at home" if away_km[-1] <= HOME_RADIUS_KM else "away from home", minutes=age / MINUTE)
    if not events.ongoing.any():
        return None
    row = np.flatnonzero(events.ongoing)[-1]
    kind = events.kinds[events.kind[row]] if past.streams[stream].label else noun(stream)
    return Current(kind=kind, minutes=(past.now - events.start[row]) / MINUTE)
