"""What a phone records of a life: every stream, as raw events."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pulse_utils.study.streams import KINDS
from pulse_utils.study.synthetic.life import AUTOMOTIVE, DAY, Life

KM_PER_DEGREE = 111.2
APPS = {
    "Messages": "communication",
    "Mail": "communication",
    "Photo Feed": "social",
    "Forum": "social",
    "Video": "entertainment",
    "Word Game": "entertainment",
    "Browser": "information",
    "News": "information",
    "Patient Portal": "health",
}


def record(rng: np.random.Generator, life: Life, opened: NDArray, platform: str) -> dict[str, pd.DataFrame]:
    """Events by stream. `opened` holds the minutes at which surveys were opened, with the phone in hand."""
    screen = _screen(rng, life, opened)
    streams = {
        "screen": screen,
        "motion": _motion(life),
        "sleep": _sleep(rng, life),
        "social": _social(rng, life),
        "gps": _gps(rng, life),
        "light": _light(rng, life),
    }
    if platform == "android":
        streams["apps"] = _apps(rng, life, screen)
    if rng.random() < 0.25:
        streams["keyboard"] = _keyboard(rng, screen)

    phone_on = _uptime(rng, len(life.hour), n_outages=rng.poisson(len(life.midnights) / 30))
    recorded = {}
    for name, events in streams.items():
        sensor_on = phone_on & _uptime(rng, len(life.hour), n_outages=int(rng.random() < 0.06), mean_days=8)
        recorded[name] = _while_on(events, sensor_on, life)
    return recorded


def _uptime(rng: np.random.Generator, n_minutes: int, n_outages: int, mean_days: float = 1.2) -> NDArray[np.bool_]:
    on = np.ones(n_minutes, bool)
    for start in rng.integers(n_minutes, size=n_outages):
        on[start : start + int(rng.exponential(mean_days * DAY))] = False
    return on


def _while_on(events: pd.DataFrame, on: NDArray, life: Life) -> pd.DataFrame:
    """Drop what began in an outage, end the rest at the next one, and turn minutes into times."""
    first = "start" if "start" in events else "time"
    events = events[
        on[events[first].to_numpy().astype(int).clip(0, len(on) - 1)] & events[first].between(0, len(on) - 1)
    ]
    if first == "time":
        return events.assign(time=life.times(events["time"].to_numpy()))
    off = np.append(np.flatnonzero(~on), len(on))
    end = np.minimum(events["end"].to_numpy(), off[np.searchsorted(off, events["start"])])
    return events.assign(start=life.times(events["start"].to_numpy()), end=life.times(end))


def _arrivals(rng: np.random.Generator, per_hour: NDArray) -> NDArray[np.float64]:
    minutes = np.flatnonzero(rng.random(len(per_hour)) < per_hour / 60)
    return minutes + rng.random(len(minutes))


def _runs(values: NDArray) -> tuple[NDArray, NDArray]:
    starts = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1])
    return starts, np.append(starts[1:], len(values))


def _screen(rng: np.random.Generator, life: Life, opened: NDArray) -> pd.DataFrame:
    per_hour = rng.gamma(6, 0.45) * np.exp(rng.normal(0.25, 0.2) * life.distress)
    per_hour *= np.where(life.asleep, 0.02, np.where(life.activity == AUTOMOTIVE, 0.2, np.where(life.busy, 0.5, 1)))
    glances = _arrivals(rng, per_hour)
    start = np.concatenate([glances, opened - rng.uniform(0.1, 0.5, len(opened))])
    length = np.concatenate([rng.lognormal(rng.normal(0.6, 0.3), 1.0, len(glances)), rng.uniform(2, 5, len(opened))])
    order = np.argsort(start)
    start, end = start[order], np.maximum.accumulate((start + length)[order])
    unlocks = np.concatenate([[True], start[1:] > end[:-1]])
    return pd.DataFrame({"start": start[unlocks], "end": end[np.roll(unlocks, -1)]})


def _motion(life: Life) -> pd.DataFrame:
    start, end = _runs(life.activity)
    return pd.DataFrame({"start": start, "end": end, "activity": np.array(KINDS["motion"])[life.activity[start]]})


def _sleep(rng: np.random.Generator, life: Life) -> pd.DataFrame:
    start, end = _runs(life.asleep)
    detected = life.asleep[start] & (rng.random(len(start)) < 0.93)
    start, end = (edge[detected] + rng.normal(0, 20, detected.sum()) for edge in (start, end))
    return pd.DataFrame({"start": start.clip(0), "end": np.maximum(start.clip(0), end)})


def _social(rng: np.random.Generator, life: Life) -> pd.DataFrame:
    start = _arrivals(rng, rng.gamma(5, 0.16) * np.exp(rng.normal(0.3, 0.2) * life.cheer) * ~life.asleep)
    kind = rng.choice(KINDS["social"], len(start), p=[0.15, 0.55, 0.3])
    length = np.where(kind == "message", 0, rng.lognormal(1.6, 0.9, len(start)))
    return pd.DataFrame({"start": start, "end": start + length, "kind": kind})


def _gps(rng: np.random.Generator, life: Life) -> pd.DataFrame:
    minute = np.arange(rng.integers(15), len(life.hour), 15)
    minute = minute[rng.random(len(minute)) < 0.92]
    accuracy_m = rng.lognormal(3, 0.7, len(minute))
    east, north = (life.position_km[minute] + rng.normal(size=(len(minute), 2)) * accuracy_m[:, None] / 2000).T
    latitude, longitude = rng.uniform(33, 42), rng.uniform(-100, -80)
    return pd.DataFrame(
        {
            "time": minute,
            "latitude": (latitude + north / KM_PER_DEGREE).round(6),
            "longitude": (longitude + east / KM_PER_DEGREE / np.cos(np.radians(latitude))).round(6),
            "accuracy_m": accuracy_m.round(),
        }
    )


def _light(rng: np.random.Generator, life: Life) -> pd.DataFrame:
    minute = np.arange(rng.integers(30), len(life.hour), 30)
    daylight = np.sin((life.hour[minute] - 6) * np.pi / 13).clip(0)
    away = life.position_km[minute].any(axis=1)
    lux = np.where(life.asleep[minute], 1, 60 + daylight * np.where(away, 900, 200)) * rng.lognormal(
        0, 0.9, len(minute)
    )
    return pd.DataFrame({"time": minute, "lux": (lux * rng.lognormal(0, 0.4)).round()})


def _apps(rng: np.random.Generator, life: Life, screen: pd.DataFrame) -> pd.DataFrame:
    """Each unlock shows two apps. Distress tilts the choice towards feeds and health."""
    switch = screen["start"] + rng.random(len(screen)) * (screen["end"] - screen["start"])
    start, end = np.concatenate([screen["start"], switch]), np.concatenate([switch, screen["end"]])
    names, categories = np.array(list(APPS)), np.array(list(APPS.values()))
    tilt = np.outer(life.distress.take(start.astype(int), mode="clip"), np.isin(categories, ["social", "health"]))
    liking = rng.normal(0, 0.7, len(APPS)) + rng.normal(0.3, 0.2) * tilt
    chosen = (liking + rng.gumbel(size=liking.shape)).argmax(axis=1)
    return pd.DataFrame({"start": start, "end": end, "app": names[chosen], "category": categories[chosen]})


def _keyboard(rng: np.random.Generator, screen: pd.DataFrame) -> pd.DataFrame:
    typing = screen[rng.random(len(screen)) < rng.uniform(0.03, 0.2)]
    minutes = np.minimum(typing["end"] - typing["start"], rng.exponential(0.8, len(typing)))
    return typing.assign(end=typing["start"] + minutes, characters=rng.poisson(90 * minutes))
