"""Home, distance and spread, from GPS fixes."""

from datetime import timedelta

import numpy as np

from pulse_utils.measures.clock import HOUR, MICROSECOND, MINUTE, Bools, Floats
from pulse_utils.measures.geo import haversine_km
from pulse_utils.measures.index import NIGHT_ENDS_H, Events
from pulse_utils.measures.past import LOOKBACK, Past
from pulse_utils.measures.windows import Pieces, Windows, clip

HOME_RADIUS_KM = 0.1
CELL_DEGREES = 0.002
CARRIED_AT_MOST = 12 * HOUR
Position = tuple[float, float]


def home(past: Past) -> Position | None:
    """Where most of the recent night fixes lie. None until there has been one."""
    # No night fix can come between this morning and now, so one answer serves the whole day.
    return past.as_it_stood(past.clock.at(past.today, NIGHT_ENDS_H), _find_home)


def _find_home(past: Past) -> Position | None:
    if "gps" not in past.available:
        return None
    fixes = past.events("gps", past.now - LOOKBACK)
    night = fixes.values["at_night"] == 1
    if not night.any():
        return None
    points = np.column_stack([fixes.values["latitude"][night], fixes.values["longitude"][night]])
    _, cell = np.unique(np.floor(points / CELL_DEGREES) @ [1e6, 1], return_inverse=True)
    longest = np.bincount(cell, (fixes.end - fixes.start)[night]).argmax()
    # A home may straddle two cells, so centre on all that is near the best one.
    near = haversine_km(*points.T, *np.median(points[cell == longest], axis=0)) <= 2 * HOME_RADIUS_KM
    latitude, longitude = np.quantile(points[near], 0.5, axis=0, method="nearest")
    return float(latitude), float(longitude)


def km_from_home(past: Past, fixes: Events) -> Floats | None:
    place = home(past)
    return None if place is None else haversine_km(fixes.values["latitude"], fixes.values["longitude"], *place)


def location_metrics(past: Past, fixes: Events, pieces: Pieces, windows: Windows) -> dict[str, Floats]:
    metrics = {"distance_km": _distance_km(fixes, windows)}
    if (away_km := km_from_home(past, fixes)) is not None:
        at_home: Bools = away_km[pieces.row] <= HOME_RADIUS_KM
        metrics["home_minutes"] = pieces.total((pieces.end - pieces.start) * at_home) / MINUTE
    metrics["located_minutes"] = pieces.total(pieces.end - pieces.start) / MINUTE
    metrics["location_variance"] = _log_variance(fixes, pieces, past.streams["gps"].longest_gap)
    return metrics


def carried_minutes(fixes: Events, start: int, end: int) -> float:
    """A window's time in long gaps between two fixes in one place. They probably stayed, but nothing observed it."""
    rows = np.flatnonzero((fixes.start[1:] > fixes.end[:-1]) & (fixes.start[1:] - fixes.start[:-1] <= CARRIED_AT_MOST))
    latitude, longitude = fixes.values["latitude"], fixes.values["longitude"]
    moved_km = haversine_km(latitude[rows], longitude[rows], latitude[rows + 1], longitude[rows + 1])
    rows = rows[moved_km <= HOME_RADIUS_KM]
    return float((fixes.start[rows + 1].clip(start, end) - fixes.end[rows].clip(start, end)).sum() / MINUTE)


def _distance_km(fixes: Events, windows: Windows) -> Floats:
    """Steps between fixes, shared among windows by time. NaN for a window that no trusted step touches."""
    trusted = ~np.isnan(fixes.values["step_km"])
    km, lasted, arrived = fixes.values["step_km"][trusted], fixes.values["step_us"][trusted], fixes.start[trusted]
    steps = clip(arrived - lasted.astype(np.int64), arrived, windows)
    if windows.as_then:
        steps = steps.where(arrived[steps.row] < windows.end[steps.window])
    travelled = steps.total(km[steps.row] * ((steps.end - steps.start) / lasted[steps.row]))
    return np.where(steps.count() > 0, travelled, np.nan)


def _log_variance(fixes: Events, pieces: Pieces, longest_gap: timedelta | None) -> Floats:
    """log10 of var(latitude) + var(longitude), weighted by seconds. NaN for one place, whose variance has no log."""
    if longest_gap:
        pieces = pieces.where((fixes.end - fixes.start)[pieces.row] < longest_gap // MICROSECOND)
    seconds = (pieces.end - pieces.start) / 1e6
    first = pieces.row[pieces.window.searchsorted(pieces.window)]
    squares = np.zeros(len(pieces.row))
    for column in ("latitude", "longitude"):
        # Offsets from the window's first fix are exactly 0 in one place, and unwrap the 180th meridian.
        offset = (fixes.values[column][pieces.row] - fixes.values[column][first] + 180) % 360 - 180
        squares += (offset - pieces.mean(offset, seconds)[pieces.window]) ** 2
    weight = pieces.total(seconds) - 1
    variance = pieces.total(squares * seconds) / np.where(weight > 0, weight, np.nan)
    return np.log10(np.where(variance > 0, variance, np.nan))
