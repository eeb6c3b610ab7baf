"""The release's sensor logs, as streams."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from pulse_utils.importers.episodes import hold
from pulse_utils.importers.job import Job
from pulse_utils.importers.studentlife.release import PLAUSIBLE_S, files_by_person, in_term
from pulse_utils.study.reading import Columns, read_table

ACTIVITIES = {0: "stationary", 1: "walking", 2: "running"}  # 3 is unknown
INCOMING, OUTGOING = 1, 2


def add_sensing(job: Job, root: Path) -> None:
    sources: list[tuple[str, str, Callable[[Columns], pd.DataFrame]]] = [
        ("gps", "sensing/gps", _gps),
        ("motion", "sensing/activity", _motion),
        ("social", "sensing/conversation", _conversations),
        ("social", "call_log", _calls),
        *[(name, f"sensing/{name}", _episodes) for name in ("phonelock", "dark", "phonecharge")],
    ]
    job.in_parts(
        _add_one, [(*source, *own) for source in sources for own in files_by_person(root / source[1], ".csv").items()]
    )


def _add_one(job: Job, part: tuple[str, str, Callable[[Columns], pd.DataFrame], str, Path]) -> None:
    stream, folder, convert, person, path = part
    table = Columns(str(path), read_table(path, ["time", "timestamp", "start", "start_timestamp"]))
    job.report.read(folder, len(table))
    if len(people := job.roster.participants(pd.Series(person, table.frame.index, "str"), job.report, folder)):
        job.add(stream, (events := convert(table)).assign(participant_id=people.iloc[0]))
        if convert is _calls:
            job.report.count(folder, "that hold no answered call of the term", len(table) - len(events))
        job.report.count(folder, "duplicates", events.duplicated().sum())


def _unix(table: Columns, column: str, per_second: int = 1) -> pd.Series:
    low, high = (per_second * limit for limit in PLAUSIBLE_S)
    ticks = table.number(column, low, high, required=True, fix="Use the release's own file, with its Unix times.")
    return pd.to_datetime((ticks * (1_000_000 // per_second)).astype("int64"), unit="us", utc=True)


def _episodes(table: Columns, suffix: str = "") -> pd.DataFrame:
    start, end = _unix(table, f"start{suffix}"), _unix(table, f"end{suffix}")
    table.refuse(end < start, lambda _: "the episode ends before it starts. Fix or remove the row.")
    return pd.DataFrame({"start": start, "end": end})


def _conversations(table: Columns) -> pd.DataFrame:
    return _episodes(table, "_timestamp").assign(kind="conversation")


def _gps(table: Columns) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "time": _unix(table, "time"),
            "latitude": table.number("latitude", -90, 90),
            "longitude": table.number("longitude", -180, 180),
            "accuracy_m": table.number("accuracy", low=0),
        }
    )


def _calls(table: Columns) -> pd.DataFrame:
    """Most rows hold no call, and the log reaches back years. A missed call is no contact."""
    if "calls_date" not in table:
        return pd.DataFrame()
    table = table.where(table.number("calls_type").isin([INCOMING, OUTGOING]))
    start = _unix(table, "calls_date", per_second=1000)
    end = start + pd.to_timedelta(table.number("calls_duration", low=0, required=True), unit="s")
    return pd.DataFrame({"start": start, "end": end, "kind": "call"})[in_term(start)]


def _motion(table: Columns) -> pd.DataFrame:
    samples = pd.DataFrame({"time": _unix(table, "timestamp"), "code": table.number("activity_inference", 0, 3)})
    samples = samples.sort_values(["time", "code"]).drop_duplicates("time").assign(participant_id="")
    episodes = hold(samples, "code", ["participant_id"])
    return episodes.assign(activity=episodes.pop("code").map(ACTIVITIES)).dropna()
