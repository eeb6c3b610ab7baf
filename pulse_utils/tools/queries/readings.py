"""One stream in one window, as a finding and in words. The sensing tools are built from these."""

import math
from typing import Literal

import numpy as np
from pydantic import BaseModel

from pulse_utils.study.streams import KINDS
from pulse_utils.tools.clock import MICROSECOND, MINUTE
from pulse_utils.tools.features.location import HOME_RADIUS_KM, carried_minutes, km_from_home
from pulse_utils.tools.features.meter import Meter
from pulse_utils.tools.features.metrics import metric_names, noun
from pulse_utils.tools.index import SAMPLE_STANDS
from pulse_utils.tools.past import Past
from pulse_utils.tools.wording import capital, counted, duration, measurement, number, quote

Status = Literal["recorded", "not_recorded", "not_available"]
KINDS_SHOWN = 4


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


def finding(meter: Meter, stream: str, window: int) -> StreamFinding:
    minutes = meter.windows.minutes.item(window)
    if stream not in meter.past.available:
        return StreamFinding(status="not_available", window_minutes=minutes)
    reading = meter.read(stream)
    if not reading.recorded[window]:
        return StreamFinding(status="not_recorded", window_minutes=minutes)
    metrics = {name: value for name, values in reading.metrics.items() if not math.isnan(value := values.item(window))}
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


def title(past: Past, stream: str) -> str:
    """The stream's name, with what a reader must know about a declared one."""
    spec = past.streams[stream]
    limit = f"only episodes over {duration(spec.known_after // MICROSECOND)}" if spec.known_after else ""
    notes = "; ".join(filter(None, [spec.description, limit]))
    return ("GPS" if stream == "gps" else capital(stream)) + (f" ({notes})" if notes else "")


def not_available(past: Past, stream: str) -> str:
    on_ios = stream == "apps" and past.platform == "ios"
    return f"data not available ({'not collected on iOS' if on_ios else 'never recorded so far'})"


def absent_streams(past: Past) -> list[str]:
    """One line for all the streams that have never recorded, if there are any."""
    absent = [stream for stream in past.streams if stream not in past.available]
    names = [f"{name} (not collected on iOS)" if name == "apps" and past.platform == "ios" else name for name in absent]
    return [f"Data not available, never recorded so far: {', '.join(names)}."] if absent else []


def describe(past: Past, stream: str, found: StreamFinding, until: int, brief: bool = False) -> str:
    """A finding in words. `until` is the end of its window."""
    if found.status == "not_available":
        return not_available(past, stream)
    if found.status == "not_recorded":
        last = past.last_record(stream)
        return "not recorded" + ("" if brief or last >= until else f" (last record {duration(past.now - last)} ago)")
    text = _whereabouts(found, brief) if stream == "gps" else _amounts(past, stream, found.metrics, brief)
    if not found.current:
        return text
    kind, minutes = found.current.kind, number(found.current.minutes)
    if stream == "gps":
        return f"{text}; latest fix {kind}, {minutes} min ago"
    kind = quote(kind) if past.streams[stream].label and stream not in KINDS else kind
    unknown = ", its final count unknown" if past.streams[stream].values else ""
    return f"{text}; {kind} ongoing at the survey ({minutes} min so far{unknown})"


def _amounts(past: Past, stream: str, metrics: dict[str, float], brief: bool) -> str:
    spec = past.streams[stream]
    values = [
        f"{measurement(metrics[name])} {column}" for column in spec.values if (name := f"{stream}_{column}") in metrics
    ]
    if spec.shape == "samples":
        return "mean " + ", ".join(values)
    if stream in KINDS:
        return ", ".join(filter(None, (_kind(kind, metrics, brief) for kind in KINDS[stream]))) or "none"
    count = metrics[f"{stream}_{noun(stream)}s"]
    if brief and not count:
        return "none"
    total = f"{number(metrics[f'{stream}_minutes'])} min in {counted(count, noun(stream))}"
    fixed = metric_names(stream, spec)
    by_kind = {name: value for name, value in metrics.items() if name not in fixed}
    return ", ".join([total, *values]) + _top_kinds(stream, by_kind, 1 if brief else KINDS_SHOWN)


def _kind(kind: str, metrics: dict[str, float], brief: bool) -> str:
    minutes, count = metrics.get(f"{kind}_minutes"), metrics.get(f"{kind}_count")
    if brief and not minutes and not count:
        return ""
    if count is not None:
        return counted(count, kind) + (f" ({number(minutes)} min)" if minutes else "")
    return "" if minutes is None else f"{kind} {number(minutes)} min"


def _top_kinds(stream: str, metrics: dict[str, float], shown: int) -> str:
    kinds = {
        name.removeprefix(f"{stream}_").removesuffix("_minutes"): value for name, value in metrics.items() if value
    }
    top = sorted(kinds, key=lambda kind: -kinds[kind])[:shown]
    listed = ", ".join(f"{quote(kind)} {number(kinds[kind])} min" for kind in top)
    return f" (most: {listed})" if top else ""


def _whereabouts(found: StreamFinding, brief: bool) -> str:
    metrics = found.metrics
    located, at_home = metrics["located_minutes"], metrics.get("home_minutes")
    parts = [f"{number(metrics['distance_km'])} km travelled" if "distance_km" in metrics else "distance unknown"]
    if at_home is None:
        parts.append("home not yet known")
    elif brief and at_home in (0, located):
        parts.append("at home" if at_home else "away from home")
    else:
        parts.append(f"at home {number(at_home)} min, elsewhere {number(located - at_home)} min")
    if (unlocated := found.window_minutes - located) >= found.window_minutes / 10:
        carried = (
            f" ({number(found.carried_minutes)} of them between fixes in one place)" if found.carried_minutes else ""
        )
        parts.append(f"no fix for {number(unlocated)} min{carried}")
    if not brief and "location_variance" in metrics:
        parts.append(f"location variance {metrics['location_variance']:.1f} (log; -8 is one building, -3 across town)")
    return ", ".join(parts)
