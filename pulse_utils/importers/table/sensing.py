"""A table's rows as a stream of samples, episodes or daily values."""

import re

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.importers.answers import cleaned
from pulse_utils.importers.table import misreads
from pulse_utils.importers.table.durations import durations
from pulse_utils.importers.table.timing import CLOCK_CHANGE, Timing, is_a_clock
from pulse_utils.study.config import FORMAT, parse_config
from pulse_utils.study.reading import Columns, as_codes
from pulse_utils.study.reading.times import Days
from pulse_utils.study.streams import KINDS, Stream
from pulse_utils.study.tables import check_stream

# A sensor that is not worn may write 0 for these.
NEVER_ZERO = r"(heart_?rate|resting_hr|bpm|hrv|rmssd|spo2)(_ms|_percent)?$"


def first_times(timing: Timing, table: Columns, days: Days | None) -> tuple[tuple[str, ...], pd.Series]:
    """The columns that place a row in the study, and their times or dates."""
    mapping = timing.mapping
    if mapping.date:
        return (mapping.date,), timing.dates(table, mapping.date, days)
    has_date = mapping.start and not (mapping.end and is_a_clock(table, mapping.start, mapping))
    columns = mapping.start if has_date else mapping.end or mapping.time
    return columns, timing.read(table, columns, days)


def add_events(
    timing: Timing, table: Columns, rows: pd.DataFrame, columns: tuple[str, ...], log: pd.DataFrame | None
) -> None:
    """`rows` has each row's `participant_id`, and as its `time` what `first_times` read in those `columns`.

    With `until_next`, the `log` has the same for all rows, also those that the mapping does not keep.
    """
    job, source, mapping, report = timing.job, timing.source, timing.mapping, timing.job.report
    name, setting = str(mapping.stream), mapping.stream_setting()
    if job.streams.setdefault(name, setting) != setting:
        raise PulseError(f"The mapping: two tables give {name} different settings. Make them the same, or rename one.")
    settings = {"format": FORMAT, "name": name, "items": {}, "streams": {name: setting}}
    stream, job.mappings[name] = parse_config(settings, "The mapping").streams[name], mapping

    events = rows.rename(columns={"time": stream.first_column})
    if mapping.has_episodes:
        events = _episodes(timing, table, rows, columns, log)
    if stream.known_column:
        events[stream.known_column] = timing.read(table, mapping.known_columns)
    if stream.label:
        events[stream.label] = _labels(timing, table)
    table = table.with_columns({column: cleaned(table, column, mapping) for column in mapping.values.values()})
    for value, column in mapping.values.items():
        events[value] = table.text(column) if (name, value) == ("apps", "app") else table.number(column)
    events = report.drop(source, CLOCK_CHANGE, events, events.index.isin(table.left_out))
    if mapping.has_episodes:
        is_unfinished = events["start"].isna() | events["end"].isna()
        events = report.drop(source, "with no end or no start", events, is_unfinished)
    if stream.label and (name in KINDS or mapping.until_next):
        events = report.drop(source, "with no label", events, events[stream.label] == "")
    if mapping.until_next:
        table.refuse(
            events.drop_duplicates().duplicated(["participant_id", "start"]),
            "another state begins at this time too. If rows also mark ends, choose the starts with `keep`.",
        )
    if stream.shape == "samples" and mapping.has_episodes:  # Values that are averaged are readings, known at the end.
        events = events.drop(columns="start").rename(columns={"end": "time"})

    events = _one_row_each(timing, table, report.drop(source, "duplicates", events, events.duplicated()), stream)
    if not mapping.zeros_are_real:
        if stream.shape == "daily":
            is_unworn = misreads.is_unworn(table, events, mapping)
            events = report.drop(source, "that are all 0", events, is_unworn, ", as if not worn; see `zeros_are_real`")
        vital = [value for value in stream.values if re.search(NEVER_ZERO, value)]
        events[vital] = events[vital].mask(events[vital] == 0)
    if stream.shape != "episodes":
        events = report.drop(source, "with no value", events, events[list(stream.values)].isna().all(axis="columns"))
    misreads.refuse_later_times(timing, table, events, stream)
    misreads.refuse_two_devices(table, events, stream)

    zones = timing.zones[events.index].groupby(events["participant_id"]).first()
    checked = check_stream(Columns(table.place, events), name, stream, zones)
    report.count(source, "with a row of the same time", len(events) - len(checked), "joined")
    is_local = bool(timing.local) or (stream.shape == "daily" and not stream.known_column)
    about = timing.how_read(rows, is_local)
    if stream.shape == "daily" and (rows["time"] == events["date"].max() + pd.Timedelta(days=1)).any():
        about["reach"] = events["date"].max().tz_localize("UTC") + pd.Timedelta(days=1)  # Today's row is still empty.
    job.add(name, checked, log, True if mapping.until_next else None, **about)


def _episodes(
    timing: Timing, table: Columns, rows: pd.DataFrame, columns: tuple[str, ...], log: pd.DataFrame | None
) -> pd.DataFrame:
    mapping, times = timing.mapping, rows["time"]
    is_start = columns == mapping.start
    if log is not None:
        changes = log.drop_duplicates().sort_values("time")
        following = rows.merge(changes.assign(next=changes.groupby("participant_id")["time"].shift(-1)), how="left")
        limit, following = times + mapping.until_next, following["next"].set_axis(rows.index)
        other = following.where(following < limit, limit)
    elif mapping.duration:
        length = durations(table, mapping, usually_under_s=86_400)
        other = times + length if is_start else times - length
    elif is_a_clock(table, clock := mapping.end if is_start else mapping.start, mapping):
        other = timing.nearest_clock(table, clock[0], times, is_start)
    else:
        other = timing.read(table, mapping.end)
        if len(mapping.end) > 1 and mapping.start[0] == mapping.end[0]:
            table.refuse(
                other < times,
                f"this episode crosses midnight, so {mapping.start[0]} is the date of only one end. Give the "
                f"other its clock alone: `start: {mapping.start[-1]}` if it is the date of the end, as of waking, "
                f"or else `end: {mapping.end[-1]}`.",
            )
    start, end = (times, other) if is_start else (other, times)
    return rows[["participant_id"]].assign(start=start, end=end)


def _labels(timing: Timing, table: Columns) -> pd.Series:
    mapping = timing.mapping
    text = cleaned(table, str(mapping.label), mapping)

    def plain(written: pd.Series) -> pd.Series:
        return as_codes(written.str.normalize("NFKC").str.rstrip("."))

    meanings = dict(zip(plain(pd.Series(list(mapping.labels), dtype="str")), mapping.labels.values(), strict=True))
    labels = plain(text).map(meanings).astype("str").fillna(text)
    if kinds := KINDS.get(str(mapping.stream)):
        fix = "Give it one of those under `labels`, or list it under `missing`."
        return table.with_columns({str(mapping.label): labels}).category(str(mapping.label), kinds, fix)
    return labels


def _one_row_each(timing: Timing, table: Columns, events: pd.DataFrame, stream: Stream) -> pd.DataFrame:
    """The rows of one moment get the same values. Readings are averaged, and amounts must agree."""
    name, values = str(timing.mapping.stream), list(events.select_dtypes(float))
    moment = list(events.columns.drop(values))
    groups = events[events.duplicated(moment, keep=False)].groupby(moment, dropna=False)[values]
    if not values or not groups.ngroups:
        return events
    if stream.total or stream.shape == "episodes":
        table.refuse(
            (groups.transform("nunique") > 1).any(axis="columns"),
            lambda row: (
                f"{events['participant_id'][row]} has another row for this time, and their values differ. If two "
                "devices recorded them, choose one with `keep: {COLUMN: [its name]}`."
            ),
        )
    elif stream.shape == "samples" and name != "gps":
        events.update(groups.transform("mean"))
    return events.fillna(groups.transform("first"))
