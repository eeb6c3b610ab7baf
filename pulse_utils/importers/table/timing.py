"""When each row's survey was opened, and a history of how each file's times were read."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.importers.answers import cleaned, wanted_columns
from pulse_utils.importers.job import Job
from pulse_utils.importers.mapping import Mapping
from pulse_utils.study.config import is_timezone
from pulse_utils.study.reading import Columns, File, read_text

LONGEST_DURATION_S = 365 * 86_400


def opening_times(job: Job, source: str, table: Columns, in_header: str | None, own_zones: pd.Series) -> pd.Series:
    """NaT for a row with no time, such as a prompt that was never answered. `in_header` is the file's own zone."""
    mapping, stated = job.mapping, _zone_of(in_header or "")
    is_set = mapping.times_are_in not in ("ask", "participant")
    written_in = _zone_of(mapping.times_are_in) if is_set else stated or (None if in_header else mapping.times_are_in)
    for name in mapping.time:
        if name not in table and name.endswith("_timestamp"):
            raise PulseError(
                f"{table.place}, header row: there is no {name} column. In REDCap, tick 'Export survey identifier "
                "field and survey timestamp fields' (exportSurveyFields=true in its API), and export again."
            )
    if written_in in (None, "ask"):
        unknown = mapping.times_are_in if is_set else in_header
        cause = f"{unknown!r} is not a time zone" if unknown else "the file does not say which zone its times are in"
        raise PulseError(
            f"{table.place}: {cause}. They are in the server's or the account's. "
            "Set `times_are_in` to an IANA name such as America/Denver, or to participant."
        )
    name, text = " and ".join(mapping.time), cleaned(table, mapping.time[0], mapping)
    for more in mapping.time[1:]:
        # A spreadsheet may keep a date as its midnight.
        text = (text.str.replace(r"[ T]00:00(:00)?$", "", regex=True) + " " + cleaned(table, more, mapping)).str.strip()
    if mapping.offset_s:
        written_in = "UTC"  # The times are the wall clock's, though they look like Unix times.
    zones = own_zones if written_in == "participant" else pd.Series(written_in, own_zones.index, "str")
    times = table.with_columns({name: text}).time(name, zones, required=False)
    if mapping.offset_s:
        offsets = table.where(times.notna()).number(mapping.offset_s, -50_400, 50_400, required=True)
        times -= pd.to_timedelta(offsets.reindex(times.index, fill_value=0), unit="s")
    if is_set and stated:
        clocks = [times.dropna().dt.tz_convert(zone).dt.tz_localize(None) for zone in (stated, written_in)]
        if not clocks[0].equals(clocks[1]):
            job.report.notes.append(
                f"WARNING: {source} says that its times are in {stated}, but `times_are_in` is {written_in}, and "
                "that was used. Unless the file is wrong, remove the setting and import into a new folder."
            )
    if mapping.duration:
        return times - _durations(job, table.where(times.notna()), mapping.duration).reindex(times.index)
    return times - mapping.takes if mapping.time_means == "submitted" else times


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


def with_these_files(folder: Path, paths: list[File], mapping: Mapping) -> str:
    """The history with these files in it. Read another way, a file's surveys would come in twice."""
    try:
        history: dict[str, Any] = json.loads(read_text(folder / HISTORY)) if (folder / HISTORY).is_file() else {}
    except json.JSONDecodeError:
        raise PulseError(f"{folder / HISTORY}: it is damaged. Delete it.") from None
    timing = mapping.model_dump(mode="json", include=TIMING)
    for path in paths:
        content = hashlib.sha256(path.read_bytes()).hexdigest()
        for name, earlier in history.items():
            then = {one: earlier["timing"].get(one) for one in timing}
            changed = [one for one in timing if then[one] != timing[one] and (then[one] or one not in SETTLING)]
            if changed and (name == path.name or earlier["sha256"] == content):
                raise PulseError(
                    f"{path}: it was imported with another `{changed[0]}`, so its surveys would be there twice. "
                    "Import into a new folder. If it is another export with the same name, rename it."
                )
        history[path.name] = {"sha256": content, "timing": timing}
    return json.dumps(history, indent=2, sort_keys=True) + "\n"
