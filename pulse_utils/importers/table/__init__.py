"""Surveys or sensing from a CSV, TSV or Excel file, wide or long, through a mapping."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch

import pandas as pd

from pulse_utils.errors import PulseError, listed, suggest
from pulse_utils.importers.answers import add_surveys, cleaned, parts_of, widened
from pulse_utils.importers.job import OUTSIDE, Job
from pulse_utils.importers.mapping import Mapping, is_of_devices
from pulse_utils.importers.matching import BY_DATE
from pulse_utils.importers.spans import extents, offsets_of
from pulse_utils.importers.table.exports import FIRST_COLUMN, ids_in_names, open_export, refuse_identifiers
from pulse_utils.importers.table.sensing import add_events, first_times
from pulse_utils.importers.table.timing import CLOCK_CHANGE, Timing, joined
from pulse_utils.study.reading import Columns, File, column_name
from pulse_utils.study.reading.columns import NO_NUMBER
from pulse_utils.study.reading.sheets import refuse_other_content

TABLES = ("*.csv", "*.tsv", "*.xlsx", "*.csv.gz")


def table_files(job: Job, mappings: Sequence[Mapping]) -> list[list[File]]:
    """Each mapping's. A source that is one file is for every mapping, unless some of several name it."""
    files, found = job.files(), []
    for mapping in mappings:
        found.append([path for path in files if any(_matches(path, one) for one in mapping.files or TABLES)])
    if files == [job.source]:
        return found if len(mappings) > 1 and any(found) else [files] * len(mappings)
    patterns = list(dict.fromkeys(one for mapping in mappings for one in mapping.files))
    if not any(found):
        for path in files:
            refuse_other_content(path)
        wanted = " or ".join(patterns or TABLES)
        raise PulseError(f"{job.source}: there is no {wanted} under it. Name the file, or its folder.")
    for name in patterns:
        if not any(_matches(path, name) for path in files):
            job.note(f"{name} was not found, so the study lacks its rows.")
    return found


def _matches(path: File, pattern: str) -> bool:
    return fnmatch(path.name.lower(), pattern.lower())


def import_table(job: Job) -> None:
    mappings = job.mapping.tables or (job.mapping,)
    for number, mapping in enumerate(mappings, start=1):
        needed: dict[str, object] = {"participant": mapping.participant or mapping.participant_from}
        if not mapping.stream:
            meaning = mapping.time_means or mapping.duration or mapping.sent or mapping.time_of_day
            needed |= {"time": mapping.time, "time_means": meaning}
            needed["items"] = mapping.items or mapping.sent
        which = f"Table {number} of the mapping" if job.mapping.tables else "The mapping"
        if lacking := [name for name, value in needed.items() if not value]:
            raise PulseError(f"{which} lacks {', '.join(lacking)}. Add them; with no --mapping, a draft is written.")
        if mapping.time_means == "submitted" and mapping.takes is None and not mapping.duration:
            raise PulseError(
                f"{which} has the times of submitting, so a model would see the minutes in which a survey was "
                "answered. Add how long one takes at most, as in `takes: 5min`, or a column of seconds as `duration`."
            )
        refuse_identifiers(mapping)
    if len({mapping.responsive_within for mapping in mappings if mapping.sent}) > 1:
        raise PulseError(
            "The mapping: its tables differ in responsive_within, and a study has one. Make them the same."
        )
    tables = list(zip(mappings, table_files(job, mappings), strict=True))
    job.files_read += tables
    for mapping, paths in tables:
        if paths:
            _import_files(replace(job, mapping=mapping), paths, is_one_of_several=len(tables) > 1)


def _import_files(job: Job, paths: list[File], is_one_of_several: bool) -> None:
    mapping = job.mapping
    if mapping.long:
        tables = (open_export(path, mapping)[0] for path in paths)
        asked = {column_name(name) for table in tables for name in table.text(mapping.long.item).unique()}
        for name in (name for name in mapping.wanted_columns if name not in asked):
            raise PulseError(f"{job.source}: no row's {mapping.long.item} is {name}. {suggest(name, sorted(asked))}")
        if others := asked - set(mapping.wanted_columns):
            job.note(f"The mapping does not use the items {listed(others)}.")
    names = ids_in_names(job, paths) if mapping.participant_from else [""] * len(paths)
    for path, name in zip(paths, names, strict=True):
        table, zone = open_export(path, mapping)
        source = f"{path.name} ({mapping.stream or 'surveys'})" if is_one_of_several else path.name
        job.report.read(source, len(table))
        job.report.tables[source] = mapping.stream or "surveys"
        job.report.notes += table.encoding_note()
        column = table.frame.columns[0] if mapping.participant == FIRST_COLUMN else str(mapping.participant)
        ids = table.filled(name) if name else table.text(column)
        _import_rows(job, source, table, ids, zone)


def _import_rows(job: Job, source: str, table: Columns, ids: pd.Series, zone: str | None) -> None:
    mapping, report = job.mapping, job.report
    people = job.roster.participants(ids, report, source)
    table = table.where(table.index.isin(people.index))
    whole = table
    for name, values in mapping.keep.items():
        is_other = ~table.codes(name).isin(map(str.lower, values))
        others = f": {listed(set(table.text(name)[is_other]))}"
        table = _without(job, source, table, f"for their {name}", is_other, others)
    optional = [(name, values) for name, values in mapping.drop_if_there.items() if name in table]
    for name, values in [*optional, *mapping.drop.items()]:
        table = _without(job, source, table, f"for their {name}", table.codes(name).isin(map(str.lower, values)))

    timing, days, log = Timing(job, source, zone, job.roster.zones(people), people), job.roster.days, None
    if mapping.until_next:
        log = pd.DataFrame({"participant_id": people, "time": timing.read(whole, mapping.start, days)}).dropna()
        for name in filter(is_of_devices, [*mapping.keep, *mapping.drop]):  # Another device's rows end nothing.
            log = log[whole.codes(name)[log.index].isin(table.codes(name))]
    if mapping.stream:
        columns, times = first_times(timing, table, days)
    elif mapping.sent:
        columns, times = mapping.sent, timing.sending(table, days)
    else:
        columns, times = mapping.time, timing.opening(table, days)
    is_empty = joined(table, columns, mapping).str.lower().isin(["", *NO_NUMBER])
    is_skipped = pd.Series(times.index.isin(table.left_out), times.index)
    is_outside = job.roster.outside_the_study(people[times.index], times) & ~is_empty & ~is_skipped
    first = f", the first in row {is_empty.idxmax()}" if len(times) else ""
    table = _without(job, source, table, "with no time", is_empty, first)
    for reason, unwanted in {OUTSIDE: is_outside, CLOCK_CHANGE: is_skipped}.items():
        table = _without(job, source, table, reason, unwanted[table.index])
    # A row with no time may hold a profile.
    whole = whole.where(~is_outside.reindex(whole.index, fill_value=False))
    for name in (*mapping.profile, *mapping.groups):
        if name in whole:
            job.roster.learn(whole, people[whole.index], name, cleaned(whole, name, mapping))

    if mapping.long:
        questions = table.text(mapping.long.item).map(column_name)
        table = widened(table, questions, table.text(mapping.long.answer), mapping.wanted_columns)
    rows = pd.DataFrame({"participant_id": people[table.index], "time": times[table.index]})
    if mapping.stream:
        add_events(timing, table, rows, columns, log)
    else:
        _add_survey_rows(timing, table, rows)


def _add_survey_rows(timing: Timing, table: Columns, rows: pd.DataFrame) -> None:
    job, mapping = timing.job, timing.mapping
    how_read = timing.how_read(rows, bool(timing.local))
    job.cover("surveys", extents(rows).assign(**how_read).reset_index())
    for place, spans in offsets_of(rows, timing.offsets(table), timing.zones[rows.index]).items():
        job.cover(place, spans.assign(table="+".join(mapping.time)))
    if mapping.time_of_day:
        rows["time_source"] = BY_DATE
    if mapping.sent:
        rows["opened_at"] = timing.opening(table)
    if ends := timing.ends(table, rows["opened_at" if mapping.sent else "time"]):
        rows["answered_at"] = pd.concat(ends, axis="columns").max(axis="columns")
    rows["place"] = [f"{table.place}, row {row}" for row in table.index]
    add_surveys(job, timing.source, rows, parts_of(table, mapping))


def _without(job: Job, source: str, table: Columns, reason: str, unwanted: pd.Series, example: str = "") -> Columns:
    job.report.count(source, reason, unwanted.sum(), example=example)
    return table.where(~unwanted)
