"""A stream's events one by one, with GPS fixes as stays."""

import math

import numpy as np
from pydantic import BaseModel

from pulse_utils.measures.clock import MICROSECOND, MINUTE, Ints
from pulse_utils.measures.geo import haversine_km
from pulse_utils.measures.index import SAMPLE_STANDS, Events
from pulse_utils.measures.location import HOME_RADIUS_KM, km_from_home
from pulse_utils.measures.past import Past


class Event(BaseModel):
    """An episode, a sample, or GPS fixes in one place. `minutes` of an ongoing episode are those so far."""

    start: str
    minutes_ago: float
    minutes: float | None = None
    ongoing: bool = False
    kind: str | None = None
    name: str | None = None
    values: dict[str, float] = {}


def event_at(past: Past, stream: str, events: Events, row: int) -> Event:
    spec = past.streams[stream]
    start = events.known_from[row] - spec.covers // MICROSECOND if spec.covers else events.start[row]
    return Event(
        start=past.clock.label(start),
        minutes_ago=(past.now - start) / MINUTE,
        minutes=(events.end[row] - start) / MINUTE if spec.shape == "episodes" else None,
        ongoing=bool(events.ongoing[row]),
        kind=events.kinds[events.kind[row]] if spec.label else None,
        name=None if events.names is None else events.names[row],
        values={column: values[row] for column, values in events.values.items() if not math.isnan(values[row])},
    )


def stays_in(past: Past, fixes: Events, rows: Ints) -> list[Event]:
    """Runs of fixes in one place, told by their distance from home and never by their coordinates."""
    latitude, longitude = fixes.values["latitude"][rows], fixes.values["longitude"][rows]
    after_gap = np.diff(fixes.start[rows], prepend=0) > SAMPLE_STANDS
    away_km = km_from_home(past, fixes)
    moved: dict[str, float] = {}
    stays, first = [], 0
    while first < len(rows):
        # Measured from the stay's first fix, since between frequent fixes even a walk moves little.
        km = haversine_km(latitude[first + 1 :], longitude[first + 1 :], latitude[first], longitude[first])
        n_more = int(np.append((km > HOME_RADIUS_KM) | after_gap[first + 1 :], True).argmax())
        run, values, kind = rows[first : first + 1 + n_more], moved, "home not yet known"
        first, moved = first + 1 + n_more, {"km_from_previous": km[n_more]} if n_more < len(km) else {}
        if away_km is not None:
            values["km_from_home"] = np.median(away_km[run])
            kind = "at home" if values["km_from_home"] <= HOME_RADIUS_KM else "away from home"
        start, last = fixes.start[run[0]], fixes.start[run[-1]]
        timing = {"minutes_ago": (past.now - start) / MINUTE, "minutes": (last - start) / MINUTE}
        stays.append(Event(start=past.clock.label(start), kind=kind, values=values, **timing))
    return stays
