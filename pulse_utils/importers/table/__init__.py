"""Surveys from a CSV, TSV or Excel file, wide or long, through a mapping."""

import re
import zipfile
from fnmatch import fnmatch
from pathlib import Path

import pandas as pd

from pulse_utils.errors import PulseError, listed, suggest
from pulse_utils.importers.answers import add_surveys, cleaned, parts_of, wanted_columns, widened
from pulse_utils.importers.job import OUTSIDE, Job
from pulse_utils.importers.mapping import Mapping
from pulse_utils.importers.sensors import codes
from pulse_utils.importers.table.exports import FIRST_COLUMN, open_export, refuse_identifiers
from pulse_utils.importers.table.timing import HISTORY, opening_times, with_these_files
from pulse_utils.study.reading import Columns, File, column_name
from pulse_utils.study.reading.sheets import refuse_other_content

TABLES = ("*.csv", "*.tsv", "*.xlsx", "*.csv.gz")


def table_files(job: Job) -> list[File]:
    files, patterns = job.files(), job.mapping.files or TABLES
    if files == [job.source]:
        return files
    matches = {pattern: [path for path in files if fnmatch(path.name.lower(), pattern.lower())] for pattern in patterns}
    if not any(matches.values()):
        for path in files:
            refuse_other_content(path)
        raise PulseError(f"{job.source}: there is no {' or '.join(patterns)} under it. Name the file, or its folder.")
    job.report.notes += [
        f"{name} was not found, so the study lacks its rows." for name in job.mapping.files if not matches[name]
    ]
    return [path for path in files if any(path in found for found in matches.values())]


def import_table(job: Job) -> None:
    mapping = job.mapping
    needed = {
        "participant": mapping.participant or mapping.participant_from,
        "time": mapping.time,
        "time_means": mapping.time_means or mapping.duration,
        "items": mapping.items,
    }
    if lacking := [name for name, value in needed.items() if not value]:
        raise PulseError(f"The mapping lacks {', '.join(lacking)}. Add them; with no --mapping, a draft is written.")
    refuse_identifiers(mapping)
    paths = table_files(job)
    job.texts[HISTORY] = with_these_files(job.folder, paths, mapping)
    exports = [open_export(path, mapping) for path in paths]
    if mapping.long:
        asked = {column_name(name) for table, _ in exports for name in table.text(mapping.long.item).unique()}
        for name in (name for name in wanted_columns(mapping) if name not in asked):
            raise PulseError(f"{job.source}: no row's {mapping.long.item} is {name}. {suggest(name, sorted(asked))}")
        if others := asked - set(wanted_columns(mapping)):
            job.report.notes.append(f"The mapping does not use the items {listed(others)}.")
    for path, (table, zone) in zip(paths, exports, strict=True):
        job.report.read(path.name, len(table))
        job.report.notes += table.encoding_note()
        _import_rows(job, path.name, table, _ids(path, table, mapping), zone)
    if mapping.time_means == "submitted" and not mapping.takes and not mapping.duration:
        job.report.notes.append(
            "Times are of submitting, so sensing from while they answered counts as past. Set `takes`."
        )


def _ids(path: File, table: Columns, mapping: Mapping) -> pd.Series:
    if mapping.participant_from is None:
        return table.text(table.frame.columns[0] if mapping.participant == FIRST_COLUMN else str(mapping.participant))
    if mapping.participant_from == "file":
        name = re.sub(r"(?i)(\.(csv|tsv|txt|dat|xls[xm]|parquet|gz|zst))+$", "", path.name)
    else:
        name = Path(path.at).parent.name if isinstance(path, zipfile.Path) else path.parent.resolve().name
    if not name.strip():
        raise PulseError(f"{path}: it has no {mapping.participant_from} name to take an id from. Move or rename it.")
    return pd.Series(name.strip(), table.frame.index, "str")


def _import_rows(job: Job, source: str, table: Columns, ids: pd.Series, zone: str | None) -> None:
    mapping, report = job.mapping, job.report
    people = job.roster.participants(ids, report, source)
    table = table.where(table.frame.index.isin(people.index))
    for name in mapping.profile:
        if name in table:
            job.roster.learn(table, people, name, cleaned(table, name, mapping))
    for name, values in mapping.keep.items():
        is_other = ~codes(table, name).isin(map(str.lower, values))
        reason = f"whose {name} is {listed(set(table.text(name)[is_other]))}"
        table = _without(job, source, table, reason, is_other)
    optional = [(name, values) for name, values in mapping.drop_if_there.items() if name in table]
    for name, values in [*optional, *mapping.drop.items()]:
        table = _without(job, source, table, f"for their {name}", codes(table, name).isin(map(str.lower, values)))

    times = opening_times(job, source, table, zone, job.roster.zones(people[table.frame.index]))
    rows = pd.DataFrame({"participant_id": people[times.index], "time": times})
    is_outside = job.roster.outside_the_study(rows["participant_id"], times)
    first = f", the first in row {times.isna().idxmax()}" if len(times) else ""
    table = _without(job, source, table, f"with no time{first}", times.isna())
    table = _without(job, source, table, OUTSIDE, is_outside[table.frame.index])
    if mapping.long:
        questions = table.text(mapping.long.item).map(column_name)
        table = widened(table, questions, table.text(mapping.long.answer), wanted_columns(mapping))
    rows = rows.loc[table.frame.index].assign(place=[f"{table.place}, row {row}" for row in table.frame.index])
    add_surveys(job, source, rows, parts_of(table, mapping))


def _without(job: Job, source: str, table: Columns, reason: str, unwanted: pd.Series) -> Columns:
    job.report.count(source, reason, unwanted.sum())
    return table.where(~unwanted)
