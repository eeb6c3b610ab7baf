"""Finding AWARE's tables, reading their dialects, and telling each phone's platform."""

import json
import re
from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from pulse_utils.errors import PulseError, listed
from pulse_utils.importers.batches import RowsOnDisk, batches, rows_of
from pulse_utils.importers.job import Found, Job, Reduce
from pulse_utils.study.reading import Columns, File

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
    job.report.notes += [f"Not read: {listed(unread)}."] if unread else []
    return files


class Export:
    """`seen_as` has the phones' platforms, as far as the export itself shows them."""

    def __init__(self, job: Job, files: dict[str, list[File]], seen_as: dict[str, str]) -> None:
        self.job, self.report, self.files, self.seen_as = job, job.report, files, seen_as
        self.firsts: list[pd.DataFrame] = []  # each phone's first event in each table
        self.never_locked: list[str] = []  # phones
        self.gps_gaps: list[pd.Series] = []  # counts of each length of time between two fixes
        self._tables: dict[str, list[RowsOnDisk]] = {}
        self._phones: list[pd.DataFrame] = []
        self._batch: list[str] | None = None

    def read_devices(self) -> None:
        def platforms(_job: Job, table: Columns) -> dict[str, str]:
            is_apple = table.text("brand").str.lower().str.match("iphone|ipad|apple")
            found = is_apple.map({True: "ios", False: "android"}).drop(table.left_out)
            return dict(zip(table.text("device_id")[found.index], found, strict=True))

        for found in self._read_files("devices", platforms):
            self.seen_as |= found

    def in_batches(self, convert: Callable[["Export"], None]) -> None:
        """Call `convert` once to learn which tables it reads, and then once for each batch of people.

        In the first call, `read` puts the table on disk and gives None. After that it gives the batch's rows.
        """
        convert(self)
        if not self._tables:
            return
        pieces = [piece for table in self._tables.values() for piece in table]
        for batch in batches([piece.counts for piece in pieces], _sharing(pd.concat(self._phones))) or [[]]:
            self._batch = batch
            convert(self)
        for piece in pieces:
            piece.path.unlink()
        self._note_doubts()

    def read(self, name: str, reduce: Reduce) -> pd.DataFrame | None:
        """The batch's events of a table, each device's in order. None if the table is not in the export."""

        def put_on_disk(job: Job, table: Columns) -> RowsOnDisk:
            ids, devices = self._ids(table)
            events = job.events(name, table, ids, "timestamp" if "timestamp" in table else "time", reduce)
            events = events.assign(device=devices[events.index])
            self._phones.append(events[PHONE].drop_duplicates())
            return RowsOnDisk(events, job.scratch)

        if self._batch is None and (pieces := self._read_files(name, put_on_disk)):
            self._tables[name] = pieces
        if self._batch is None or name not in self._tables:
            return None
        events = self.job.joined(name, [rows_of(self._batch, self._tables[name])])
        events = events.sort_values([*ORDER, *events.columns.drop(ORDER)], ignore_index=True)
        self.firsts.append(events.drop_duplicates(PHONE)[["participant_id", *ORDER]])
        return events

    def is_ios_coded(self, events: pd.DataFrame) -> pd.Series:
        """Screen and call codes mean other things on iOS, unless RAPIDS has converted them."""
        platforms = self._platforms(events)
        if self.job.mapping.dialect == "rapids":
            return pd.Series(False, events.index)
        if unknown := [device for device, platform in platforms.items() if platform is None]:
            raise PulseError(
                f"{self.job.source}: the platform of {listed(unknown)} is not known, and codes differ on iOS. Add the "
                "aware_device table, or set `platform` or `platforms` in the mapping."
            )
        return events["device"].map(platforms) == "ios"

    def note_platforms(self) -> None:
        """A person's platform is their first phone's: a later one is the future."""
        firsts = pd.concat(self.firsts).sort_values(["time", "device"]).drop_duplicates("participant_id")
        platforms = self._platforms(firsts)
        for person, device in firsts[PHONE].to_numpy():
            if platform := platforms[device]:
                self.job.roster.facts[person].setdefault("platform", platform)

    def _note_doubts(self) -> None:
        """These are of the whole export, so they wait for the last batch."""
        if self.never_locked:
            self.report.notes.append(
                f"WARNING: almost no unlock of {listed(self.never_locked)} ends. Check `platforms` and `dialect`."
            )
        gaps = pd.concat(self.gps_gaps).groupby(level=0).sum() if self.gps_gaps else pd.Series()
        half = gaps.sum() / 2
        if half and gaps[gaps.index >= self.job.mapping.longest_gps_gap].sum() > half:
            median = pd.Series([gaps.cumsum().ge(half).idxmax(), gaps.cumsum().gt(half).idxmax()]).mean()
            self.report.notes.append(
                "Most fixes are too far apart to count in location_variance. "
                f"Raise `longest_gps_gap` above their usual gap, {median / pd.Timedelta(minutes=1):.0f}min."
            )

    def _platforms(self, events: pd.DataFrame) -> dict[str, str | None]:
        devices, job = events.drop_duplicates("device"), self.job
        platforms = {}
        for device, person in zip(devices["device"], devices["participant_id"], strict=True):
            said, seen = job.roster.platform(device), self.seen_as.get(device)
            if said and seen and said != seen and job.mapping.dialect == "aware":
                raise PulseError(
                    f"{job.source}: {device} is given as {said}, but its tables show {seen}. Fix its platform."
                )
            platforms[device] = said or seen or job.roster.platform(person) or job.mapping.platform
        return platforms

    def _read_files(self, name: str, read: Callable[[Job, Columns], Found]) -> list[Found]:
        """A table that cannot be read at all would cost everyone a stream, so that stops the import."""

        def read_unpacked(job: Job, table: Columns) -> list[Found]:
            if "data" not in table:
                return [read(job, table)]
            return [read(job, _unpacked(table))] if len(table) else []

        paths, n_before = self.files.get(name, []), len(self.report.unreadable)
        pieces = self.job.read_logs(paths, "log", ["timestamp", "time", "device_id"], read_unpacked)
        if paths and not pieces:
            raise PulseError(self.report.unreadable[n_before])
        return [found for piece in pieces for found in piece]

    def _ids(self, table: Columns) -> tuple[pd.Series, pd.Series]:
        """The ids that name each row's participant, and its phone. niimpy has a column for each, or none at all."""
        mapping = self.job.mapping
        column = next((name for name in ("device_id", "device", "user") if name in table), None)
        if column is None and mapping.device is None:
            raise PulseError(
                f"{table.place}: there is no device_id column. If it is one phone's, name that in `device`."
            )
        devices = table.text(column) if column else pd.Series(mapping.device, table.frame.index, "str")
        by_user = "user" in table and not self.job.roster.lists_any(devices)
        return table.text("user") if by_user else devices, devices


def _sharing(phones: pd.DataFrame) -> pd.Series:
    """For each person, the first id among all who are linked to them by a phone, whose events must stay together."""
    phones = phones.drop_duplicates(ignore_index=True)
    first = phones["participant_id"]
    while True:
        lower = first.groupby(phones["device"]).transform("min").groupby(phones["participant_id"]).transform("min")
        if lower.equals(first):
            return first.groupby(phones["participant_id"]).first()
        first = lower


def _unpacked(table: Columns) -> Columns:
    """AWARE Micro keeps the usual fields as JSON."""

    def fields(text: str) -> dict[str, str] | None:
        try:
            return {name: "" if value is None else str(value) for name, value in json.loads(text).items()}
        except (ValueError, AttributeError):
            return None

    rows = table.text("data").astype(object).map(fields)
    table.refuse(rows.isna(), lambda _: "data is not a JSON object. Export the table again.")
    inner = pd.DataFrame([row if isinstance(row, dict) else {} for row in rows], rows.index, dtype="str")
    frame = inner.combine_first(table.frame.drop(columns="data"))
    frame.attrs = {}  # A field that a row does not have is empty, and not lost.
    return replace(table, frame=frame)
