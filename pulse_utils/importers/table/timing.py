"""Reading a table's times, and a history of how each file's times were read."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.importers.answers import cleaned, wanted_columns
from pulse_utils.importers.job import Job
from pulse_utils.importers.mapping import Mapping
from pulse_utils.importers.sensors import codes
from pulse_utils.study.config import is_timezone
from pulse_utils.study.reading import Columns, File, read_text
from pulse_utils.study.reading.times import Days

LONGEST_DURATION_S = 365 * 86_400
NO_TIME = ["", "0", "-1"]  # as survey platforms write it


@dataclass(frozen=True)
class Timing:
    """Reads one file's columns of times. `in_header` is the zone that the file names, and `zones` are its people's."""

    job: Job
    source: str
    in_header: str | None
    zones: pd.Series

    def read(self, table: Columns, columns: tuple[str, ...], days: Days | None = None) -> pd.Series:
        """One column, or a date and a clock, in UTC. It is NaT where it is empty, or well outside the `days`."""
        mapping, name, stated = self.job.mapping, " and ".join(columns), _zone_of(self.in_header or "")
        written_in = self._written_in(table, columns)
        table = table.with_columns({name: joined(table, columns, mapping)})
        zones = self.zones[table.frame.index]
        zones = zones if written_in == "participant" else pd.Series(written_in, zones.index, "str")
        may_skip = bool(mapping.stream)
        if mapping.wall_clock or mapping.offset_s:  # The times are the wall clock's, though they look like UTC.
            table.refuse(
                table.text(name).str.contains(r":\d\d(?:\.\d+)? ?[+-](?!00:?00)\d\d") & mapping.wall_clock,
                lambda _: f"{name} has an offset of its own. Remove `wall_clock` from the mapping.",
            )
            times = table.time(name, pd.Series("UTC", zones.index), required=False, days=days)
            if mapping.offset_s:
                offsets = table.where(times.notna()).number(mapping.offset_s, -50_400, 50_400, required=True)
                return times - pd.to_timedelta(offsets.reindex(times.index, fill_value=0), unit="s")
            table = table.with_columns({name: times.dt.tz_localize(None)})
        times = table.time(name, zones, required=False, may_skip=may_skip, days=days)
        if stated and written_in != stated:
            clocks = [times.dropna().dt.tz_convert(zone).dt.tz_localize(None) for zone in (stated, written_in)]
            if not clocks[0].equals(clocks[1]):
                self.job.report.notes.append(
                    f"WARNING: {self.source} says that its times are in {stated}, but `times_are_in` is {written_in}, "
                    "and that was used. Unless the file is wrong, remove the setting and import into a new folder."
                )
        return times

    def _written_in(self, table: Columns, columns: tuple[str, ...]) -> str:
        setting = self.job.mapping.times_are_in
        is_set = setting not in ("ask", "participant")
        zone = _zone_of(setting) if is_set else _zone_of(self.in_header) if self.in_header else setting
        for name in columns:
            if name not in table and name.endswith("_timestamp") and not self.job.mapping.stream:
                raise PulseError(
                    f"{table.place}, header row: there is no {name} column. In REDCap, tick 'Export survey identifier "
                    "field and survey timestamp fields' (exportSurveyFields=true in its API), and export again."
                )
        if zone is None or zone == "ask":
            unknown = setting if is_set else self.in_header
            cause = (
                f"{unknown!r} is not a time zone" if unknown else "the file does not say which zone its times are in"
            )
            raise PulseError(
                f"{table.place}: {cause}. They are in the server's or the account's. "
                "Set `times_are_in` to an IANA name such as America/Denver, or to participant."
            )
        return zone

    def opening(self, table: Columns, days: Days | None = None) -> pd.Series:
        """When each survey was opened."""
        mapping, times = self.job.mapping, self.read(table, self.job.mapping.time, days)
        if mapping.duration:
            return times - _durations(self.job, table.where(times.notna()), mapping.duration).reindex(times.index)
        return times - mapping.takes if mapping.time_means == "submitted" else times

    def ends(self, table: Columns, opened: pd.Series) -> list[pd.Series]:
        """Each time at which the file or the mapping says that its surveys were finished."""
        mapping = self.job.mapping
        ends = [self.read(table, mapping.answered_at)] if mapping.answered_at else self._platforms_ends(table)
        if mapping.duration:
            return [*ends, opened + _durations(self.job, table.where(opened.notna()), mapping.duration)]
        return [*ends, opened + mapping.takes] if mapping.takes else ends

    def _platforms_ends(self, table: Columns) -> list[pd.Series]:
        """For each row, from the first column of `ends_if_there` that has one."""
        ends = []
        for name in (name for name in self.job.mapping.ends_if_there if name in table):
            times = self.read(table.where(~codes(table, name).isin(NO_TIME)), (name,)).reindex(table.frame.index)
            ends.append(times)
            table = table.where(times.isna())
        return ends

    def sending(self, table: Columns, days: Days | None) -> pd.Series:
        """When each prompt was first sent. That there will be a reminder is not known then, so its time is not used."""
        mapping = self.job.mapping
        times = self.read(table, mapping.sent, days)
        if mapping.reminder_of:
            is_a_reminder = ~codes(table, mapping.reminder_of).isin(NO_TIME) & times.notna()
            first = self.read(table.where(is_a_reminder), (mapping.reminder_of,), days)
            times = times.mask(is_a_reminder, first.reindex(times.index))
        return times


def joined(table: Columns, columns: tuple[str, ...], mapping: Mapping) -> pd.Series:
    text = cleaned(table, columns[0], mapping)
    for more in columns[1:]:
        # A spreadsheet may keep a date as its midnight.
        text = (text.str.replace(r"[ T]00:00(:00)?$", "", regex=True) + " " + cleaned(table, more, mapping)).str.strip()
    # A prompt that was missed has its date, and no clock time of opening.
    return text.mask(cleaned(table, columns[-1], mapping) == "", "") if mapping.sent and len(columns) > 1 else text


def _zone_of(name: str) -> str | None:
    """An IANA name, or a fixed offset, as pandas takes it."""
    if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", name):
        return f"UTC{offset[1]}{offset[2]:0>2}:{offset[3] or '00'}"
    return "UTC" if name == "Z" else name if is_timezone(name) else None


def _durations(job: Job, table: Columns, name: str) -> pd.Series:
    """An answered survey needs one. Timed by its end, it would show a model the time in which it was answered."""
    mapping = job.mapping
    table = table.with_columns({name: cleaned(table, name, mapping)})
    seconds = table.number(name, 0, LONGEST_DURATION_S, fix="Give it in seconds.")
    columns = [mapping.long.answer] if mapping.long else wanted_columns(mapping)
    answers = pd.concat([cleaned(table, column, mapping) for column in columns], axis="columns")
    table.refuse(
        seconds.isna() & (answers != "").any(axis="columns"),
        lambda _: f"{name} is empty, so the survey's opening is not known. Fill it in, or remove the row.",
    )
    if (seconds > 3600).mean() > 0.5:
        job.report.notes.append(f"WARNING: by {name}, most surveys took over an hour. Check that it is in seconds.")
    return pd.to_timedelta(seconds, unit="s").dt.as_unit("us")


HISTORY = "imports.json"
SETTLING = {"date_order", "excel_dates"}  # Added later, these settle what was not in doubt, and change no time.
TIMING = {"time", "time_means", "takes", "duration", "times_are_in", "offset_s", *SETTLING}
TIMING |= {"wall_clock", "sent", "reminder_of", "start", "date"}


def with_these_files(folder: Path, tables: list[tuple[Mapping, list[File]]]) -> str:
    """The history with each mapping's files in it. Read another way, a file's rows would come in twice."""
    try:
        before: dict[str, Any] = json.loads(read_text(folder / HISTORY)) if (folder / HISTORY).is_file() else {}
    except json.JSONDecodeError:
        raise PulseError(f"{folder / HISTORY}: it is damaged. Delete it.") from None
    history = dict(before)
    for mapping, paths in tables:
        timing = mapping.model_dump(mode="json", include=TIMING)
        # One file may hold several tables.
        part = mapping.stream or (mapping.sheet if len(tables) > 1 else None)
        for path in paths:
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
            key = f"{path.name}: {part}" if part else path.name
            for name, earlier in before.items():
                then, now = ({one: _said(own.get(one)) for one in timing} for own in (earlier["timing"], timing))
                changed = [one for one in timing if then[one] != now[one] and (then[one] or one not in SETTLING)]
                if not (mapping.stream or then["takes"] or then["duration"]):
                    # The surveys have the file's own times, so they are found again even if those are their ends.
                    changed = [one for one in changed if one not in ("takes", "duration", "time_means")]
                if changed and (name == key or (earlier["sha256"] == content and earlier.get("part") == part)):
                    raise PulseError(
                        f"{path}: it was imported with another `{changed[0]}`, so its "
                        f"{'rows' if mapping.stream else 'surveys'} would be there twice. Import into a new folder. "
                        "If it is another export with the same name, rename it."
                    )
            history[key] = {"sha256": content, "timing": timing} | ({"part": part} if part else {})
    return json.dumps(history, indent=2, sort_keys=True) + "\n"


def _said(setting: object) -> object:
    return None if not setting or setting == "0min" else setting
