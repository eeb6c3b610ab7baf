"""Beiwe's passive streams, read one patient at a time."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from pulse_utils.importers.episodes import hold, lasting, pair
from pulse_utils.importers.job import Job, Reduce
from pulse_utils.importers.sensors import add_calls, position, usable_fixes
from pulse_utils.study.reading import Columns, File

# Android logs no unlock, and a notification wakes the screen too. So that has a stream of its own.
SCREEN_ON = {"shape": "episodes", "description": "screen lit, with or without an unlock"}
MOTION = {"description": "from the accelerometer, which counts all brisk movement as walking"}
SWITCHED_OFF = ["screen turned off", "device shut down signal received", "device reboot signal received"]
# For each stream: the event that opens an episode, and those that close it.
SCREENS = {"screen": ("unlocked", ["locked"]), "screen_on": ("screen turned on", SWITCHED_OFF)}
POWER = r"power|device idle|charging|full|unplugged|unknown"
# Walking shakes a phone by about 0.3 g. As a share of the mean magnitude, which is gravity, this needs no unit.
MOVING_ABOVE, FEWEST_SAMPLES = 0.1, 5


def _gps(job: Job, fixes: pd.DataFrame) -> None:
    # A burst has a fix each second, between which jitter would pass for travel.
    fixes = usable_fixes(job, "gps", fixes)
    is_later = fixes["time"].dt.floor("min").duplicated()
    job.add("gps", job.report.drop("gps", "after the first fix of their minute", fixes, is_later))


def _power_state(job: Job, events: pd.DataFrame) -> None:
    events = job.report.drop("power_state", "about power", events, events["event"].str.match(POWER))
    known = [name for opens, closes in SCREENS.values() for name in (opens, *closes)]
    events = job.report.drop_unknown("power_state", events, events["event"], known)
    for stream, (opens, closes) in SCREENS.items():
        own = events[events["event"].isin([opens, *closes])]
        job.add(stream, pair(own, own["event"] == opens, own["event"] != opens, ["device"]), own, own["event"] != opens)
    # Whether or not a phone needs it yet, or its being there would tell of the future.
    job.streams["screen_on"] = SCREEN_ON


def _calls(job: Job, calls: pd.DataFrame) -> None:
    add_calls(job, "calls", calls, ["incoming call", "outgoing call"], ["missed call"])


def _identifiers(job: Job, rows: pd.DataFrame) -> None:
    for person, system in rows[["participant_id", "system"]].to_numpy()[:1]:
        job.roster.facts[person].setdefault("platform", "android" if "android" in system else "ios")


def _magnitude(table: Columns) -> dict[str, pd.Series]:
    return {"magnitude": np.sqrt(sum(table.number(axis) ** 2 for axis in "xyz"))}


def _by_minute(samples: pd.DataFrame) -> pd.DataFrame:
    """A minute is known once it is over, so it is stamped with its end."""
    ends = samples["time"].dt.floor("min") + pd.Timedelta(minutes=1)
    found = samples.groupby(["participant_id", "device", ends])["magnitude"].agg(["count", "mean", "std"])
    return found.reset_index()


def _accelerometer(job: Job, minutes: pd.DataFrame) -> None:
    minutes = minutes.sort_values(["time", "count"]).drop_duplicates("time", keep="last")
    minutes = minutes[minutes["count"] >= FEWEST_SAMPLES]
    activity = np.where(minutes["std"] > MOVING_ABOVE * minutes["mean"], "walking", "stationary")
    job.add("motion", hold(minutes.assign(activity=activity), "activity", ["device"]), minutes, closes=True)
    job.streams["motion"] = MOTION


STREAMS: dict[str, tuple[Reduce, Callable[[Job, pd.DataFrame], None]]] = {
    "identifiers": (lambda table: {"system": table.codes("device_os")}, _identifiers),
    "gps": (position, _gps),
    "power_state": (lambda table: {"event": table.codes("event")}, _power_state),
    "calls": (
        lambda table: {"code": table.codes("call_type"), "seconds": table.number("duration_in_seconds")},
        _calls,
    ),
    "texts": (lambda _: {}, lambda job, texts: job.add("social", lasting(texts, 0, "message"))),
    "accelerometer": (_magnitude, _accelerometer),
}


def add_sensing(job: Job, files: dict[str, dict[str, list[File]]]) -> None:
    parts = [(stream, patient, paths) for stream in STREAMS for patient, paths in files[stream].items()]
    for part in parts:
        if part[0] == "identifiers":  # Here, since it adds to the roster.
            _add_one(job, part)
    job.in_parts(_add_one, [part for part in parts if part[0] != "identifiers"])


def _add_one(job: Job, part: tuple[str, str, list[File]]) -> None:
    stream, patient, paths = part
    reduce, add = STREAMS[stream]

    def events_in(own: Job, table: Columns) -> pd.DataFrame:
        events = own.events(stream, table, table.filled(patient), "timestamp", reduce)
        # The accelerometer has too many samples to keep.
        return _by_minute(own.joined(stream, [events])) if stream == "accelerometer" else events

    pieces = job.read_logs(paths, "line_log", ["timestamp"], events_in)
    if pieces and stream == "accelerometer":
        add(job, pd.concat(pieces, ignore_index=True))
    elif pieces:
        events = job.joined(stream, pieces)
        add(job, events.sort_values(["time", *events.columns[3:]], ignore_index=True))
