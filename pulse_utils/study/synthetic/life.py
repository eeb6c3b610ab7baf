"""One person's hidden life, minute by minute: how they feel, where they are and what they are doing."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pandas as pd
from numpy.typing import NDArray

STATIONARY, WALKING, RUNNING, CYCLING, AUTOMOTIVE = range(5)
DAY = 24 * 60


@dataclass(frozen=True)
class Life:
    """Each array has one value for each minute since `origin`, the first local midnight."""

    origin: pd.Timestamp
    midnights: NDArray[np.int64]
    hour: NDArray[np.float64]
    cheer: NDArray[np.float64]
    distress: NDArray[np.float64]
    asleep: NDArray[np.bool_]
    busy: NDArray[np.bool_]
    activity: NDArray[np.int64]
    position_km: NDArray[np.float64]  # east and north of home

    def times(self, minutes: NDArray) -> pd.DatetimeIndex:
        return self.origin + pd.to_timedelta(np.round(minutes * 60).astype(int), unit="s")


def live(rng: np.random.Generator, first_day: pd.Timestamp, n_days: int, works: bool) -> Life:
    days = pd.date_range(first_day, periods=n_days + 1, freq="D")
    # Six in the morning, less six hours: schedules keep their clock time on the day of a clock change.
    mornings = (days.tz_localize(None) + pd.Timedelta(hours=6)).tz_localize(days.tz)
    midnights = ((mornings - days[0]) // pd.Timedelta(minutes=1)).to_numpy() - 6 * 60
    minute = np.arange(midnights[-1])
    day = np.searchsorted(midnights, minute, side="right").clip(1) - 1
    hour = (minute - midnights[day]) / 60
    cheer, distress = _moods(rng, hour, weekend=days.day_of_week.to_numpy()[day] >= 5)
    life = Life(
        days[0].tz_convert("UTC"),
        midnights[:-1],
        hour,
        cheer,
        distress,
        asleep=np.zeros(len(minute), bool),
        busy=np.zeros(len(minute), bool),
        activity=np.full(len(minute), STATIONARY),
        position_km=np.zeros((len(minute), 2)),
    )
    _fill_days(rng, life, workdays=works & (days.day_of_week.to_numpy()[:-1] < 5))
    return life


def _drift(rng: np.random.Generator, n_minutes: int, half_life_h: float) -> NDArray[np.float64]:
    """A standard normal state that forgets itself with the given half-life."""
    keep = 0.5 ** (1 / half_life_h)
    shocks = rng.normal(size=n_minutes // 60 + 1)
    shocks[1:] *= np.sqrt(1 - keep**2)
    return np.repeat(list(accumulate(shocks.tolist(), lambda state, shock: keep * state + shock)), 60)[:n_minutes]


def _moods(rng: np.random.Generator, hour: NDArray, weekend: NDArray) -> tuple[NDArray, NDArray]:
    n = len(hour)

    def state() -> NDArray:
        trend = rng.normal(0, 0.2) * np.linspace(-1, 1, n)
        return 0.6 * _drift(rng, n, 30) + 0.75 * _drift(rng, n, 5) + trend

    distress = state() + rng.normal(0.1, 0.15) * (hour - 14) / 6 - 0.15 * weekend
    rhythm = rng.normal(0.15, 0.15) * np.cos((hour - 15) * np.pi / 12) + 0.15 * weekend
    return 0.8 * state() - 0.55 * distress + rhythm, distress


def _fill_days(rng: np.random.Generator, life: Life, workdays: NDArray) -> None:
    wake_h, bed_h = rng.normal(6.7, 0.6), rng.normal(23.0, 0.6)
    outings, walks, runs = rng.gamma(6, 0.2), rng.gamma(6, 1.0), rng.choice([0, 0, 0.3])
    travel = rng.choice([AUTOMOTIVE, CYCLING], p=[0.93, 0.07])
    places = rng.normal(0, 5 if travel == AUTOMOTIVE else 2, size=(8, 2))
    # Most people slow down when low, some keep busy instead, and some do not change.
    outgoing, restless = rng.normal(0.4, 0.25), rng.normal(0.45, 0.25)

    life.asleep[: int(wake_h * 60)] = True
    for midnight, workday in zip(life.midnights, workdays, strict=True):
        noon, evening = midnight + 12 * 60, midnight + 22 * 60
        for hour in range(7, 22):
            for _ in range(rng.poisson(walks / 15 * np.exp(outgoing * life.cheer[midnight + hour * 60]))):
                start = midnight + hour * 60 + rng.integers(60)
                life.activity[start : start + 1 + int(rng.exponential(6))] = WALKING
        if rng.random() < runs * np.exp(outgoing * life.cheer[noon]):
            start = midnight + rng.integers(7 * 60, 19 * 60)
            life.activity[start : start + rng.integers(15, 45)] = RUNNING

        free_from = midnight + 8 * 60
        if workday:
            leave = free_from + rng.integers(45)
            free_from = _visit(life, leave, rng.integers(6 * 60, 9 * 60), places[0], travel, busy=True)
        n_outings = rng.poisson(outings * np.exp(outgoing * life.cheer[noon]) * (0.5 if workday else 1))
        for leave in np.sort(rng.integers(free_from, max(free_from + 1, midnight + 20 * 60), n_outings)):
            if leave >= free_from:
                place = places[rng.integers(1, len(places))]
                free_from = _visit(life, leave, rng.integers(20, 150), place, travel, busy=rng.random() < 0.6)

        strain = restless * life.distress[evening]
        to_bed = max(free_from, midnight + int(60 * max(21.5, bed_h + 0.7 * strain + rng.normal(0, 0.6))))
        to_wake = midnight + DAY + int(60 * min(8.0, wake_h - 0.3 * strain + rng.normal(0, 0.5)))
        life.asleep[to_bed:to_wake] = True
    life.activity[life.asleep] = STATIONARY


def _visit(life: Life, leave: int, stay_min: int | np.integer, place_km: NDArray, travel: int, busy: bool) -> int:
    """Go out and come back. Returns the minute of arriving home."""
    trip_min = 4 + int(np.hypot(*place_km) * (1.5 if travel == AUTOMOTIVE else 4))
    share = np.concatenate([np.linspace(0, 1, trip_min), np.ones(stay_min), np.linspace(1, 0, trip_min)])
    share = share[: max(0, len(life.busy) - leave)]
    away = slice(leave, leave + len(share))
    life.position_km[away] = np.outer(share, place_km)
    life.busy[away] = busy | (share < 1)
    life.activity[away] = np.where(share < 1, travel, life.activity[away])
    return away.stop
