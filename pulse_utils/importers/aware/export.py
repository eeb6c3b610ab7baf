"""Finding AWARE's tables, reading their dialects, and telling each phone's platform."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd
import pyarrow.dataset as ds

from pulse_utils.errors import PulseError, listed
from pulse_utils.importers.batches import stage
from pulse_utils.importers.job import Found, Job, Reduce
from pulse_utils.importers.report import Report
from pulse_utils.study.reading import Columns, File
from pulse_utils.study.sensing import rows_of

# What a file's name holds, with all but its letters and digits taken out. The first that matches counts.
TABLES = {
    "devices": "awaredevice",
    "ios_activity": "iosactivity",
    "activity": "activityrecognition|activity",
    "apps": "applications?foreground|awareapplications?(\\d|raw|data|export|csv|tsv|txt|parquet)",
    "keyboard": "keyboard",
    "screen": "screen(?!text|shot)",
    "locations": "location(?!s?visit)",
    "light": "light",
    "calls": "calls",
    "messages": "messages",
}
ORDER = ["device", "time"]
PHONE = ["participant_id", "device"]  # One may be lent to several people in turn.


def files_of(job: Job) -> dict[str, list[File]]:
    """The export's files, by their table."""
    files: dict[str, list[File]] = {}
    unread = []
    for path in job.files():
        letters = re.sub(r"[^a-z0-9]", "", path.name.lower())
        name = next((name for name, pattern in TABLES.items() if re.search(pattern, letters)), None)
        is_table = re.search(r"\.(csv|tsv|txt|parquet)(\.gz|\.zst)?$", path.name.lower())
        if name and is_table and not letters.startswith("sensor"):  # The sensor_ tables describe a phone's hardware.
            files.setdefault(name, []).append(path)
        else:
            unread.append(path.name)
    if unread:
        job.note(f"Not read: {listed(unread)}.")
    return files


@dataclass
class Batch:
    """Some people's share of the staged `tables`. `seen_as` has the phones' platforms, as far as the export shows."""

    job: Job
    people: list[str]
    tables: dict[str, ds.Dataset]
    seen_as: dict[str, str]
    never_locked: list[str] = field(default_factory=list)  # phones
    gps_gaps: list[pd.Series] = field(default_factory=list)  # counts of each length of time between two fixes

    @property
    def report(self) -> Report:
        return self.job.report

    def read(self, name: str) -> pd.DataFrame | None:
        """A table's events, each device's in order. None if the table is not in the export."""
        if name not in self.tables:
            return None
        events = self.job.joined(name, [rows_of(self.tables[name], self.people)])
        return events.sort_values([*ORDER, *events.columns.drop(ORDER)], ignore_index=True)

    def is_ios_coded(self, events: pd.DataFrame) -> pd.Series:
        """Screen and call codes mean other things on iOS, unless RAPIDS has converted them."""
        platforms = platforms_of(self.job, events, self.seen_as)
        if self.job.mapping.dialect == "rapids":
            return pd.Series(False, events.index)
        if unknown := [device for device, platform in platforms.items() if platform is None]:
            raise PulseError(
                f"{self.job.source}: the platform of {listed(unknown)} is not known, and codes differ on iOS. Add the "
                "aware_device table, or set `platform` or `platforms` in the mapping."
            )
        return events["device"].map(platforms) == "ios"


def platforms_of(job: Job, events: pd.DataFrame, seen_as: dict[str, str]) -> dict[str, str | None]:
    platforms = {}
    for person, device in events.drop_duplicates("device")[PHONE].to_numpy():
        said, seen = job.roster.platform(device), seen_as.get(device)
        if said and seen and said != seen and job.mapping.dialect == "aware":
            raise PulseError(
                f"{job.source}: {device} is given as {said}, but its tables show {seen}. Fix its platform."
            )
        platforms[device] = said or seen or job.roster.platform(person) or job.mapping.platform
    return platforms


def read_devices(job: Job, paths: list[File]) -> dict[str, str]:
    def platforms(_job: Job, table: Columns) -> dict[str, str]:
        is_apple = table.text("brand").str.lower().str.match("iphone|ipad|apple")
        found = is_apple.map({True: "ios", False: "android"}).drop(table.left_out)
        return dict(zip(table.text("device_id")[found.index], found, strict=True))

    return {device: platform for piece in _read_files(job, paths, platforms) for device, platform in piece.items()}


def stage_table(job: Job, table: tuple[str, list[File], Reduce]) -> tuple[list[Path], pd.DataFrame]:
    """Put a table's events on disk. This returns the pieces, and each phone's first `time` and its `rows` in each."""
    name, paths, reduce = table

    def stage_piece(job: Job, piece: Columns) -> tuple[Path, pd.DataFrame]:
        ids, devices = _ids(job, piece)
        events = job.events(name, piece, ids, "timestamp" if "timestamp" in piece else "time", reduce)
        events = events.assign(device=devices[events.index])
        return stage(events, job.scratch), events.groupby(PHONE)["time"].agg(time="min", rows="size").reset_index()

    pieces = _read_files(job, paths, stage_piece)
    phones = pd.concat([own for _, own in pieces]).assign(table=name) if pieces else pd.DataFrame()
    return [path for path, _ in pieces], phones


def _read_files(job: Job, paths: list[File], read: Callable[[Job, Columns], Found]) -> list[Found]:
    """A table that cannot be read at all would cost everyone a stream, so that stops the import."""

    def read_unpacked(job: Job, table: Columns) -> list[Found]:
        if "data" not in table:
            return [read(job, table)]
        return [read(job, _unpacked(table))] if len(table) else []

    pieces = job.read_logs(paths, "log", ["timestamp", "time", "device_id"], read_unpacked)
    if paths and not pieces:
        raise PulseError(job.report.unreadable[0])
    return [found for piece in pieces for found in piece]


def _ids(job: Job, table: Columns) -> tuple[pd.Series, pd.Series]:
    """The ids that name each row's participant, and its phone. niimpy has a column for each, or none at all."""
    column = next((name for name in ("device_id", "device", "user") if name in table), None)
    if column is None and job.mapping.device is None:
        raise PulseError(f"{table.place}: there is no device_id column. If it is one phone's, name that in `device`.")
    devices = table.text(column) if column else table.filled(job.mapping.device)
    by_user = "user" in table and not job.roster.lists_any(devices)
    return table.text("user") if by_user else devices, devices


def _unpacked(table: Columns) -> Columns:
    """AWARE Micro keeps the usual fields as JSON."""

    def fields(text: str) -> dict[str, str] | None:
        try:
            return {name: "" if value is None else str(value) for name, value in json.loads(text).items()}
        except (ValueError, AttributeError):
            return None

    rows = table.text("data").astype(object).map(fields)
    table.refuse(rows.isna(), "data is not a JSON object. Export the table again.")
    inner = pd.DataFrame([row if isinstance(row, dict) else {} for row in rows], rows.index, dtype="str")
    frame = inner.combine_first(table.frame.drop(columns="data"))
    frame.attrs = {}  # A field that a row does not have is empty, and not lost.
    return replace(table, frame=frame)
