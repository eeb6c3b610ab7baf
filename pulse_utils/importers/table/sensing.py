"""A table's rows as a stream of samples, episodes or daily values."""

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.importers.answers import cleaned
from pulse_utils.importers.table.timing import LONGEST_DURATION_S, Timing
from pulse_utils.study.config import FORMAT, parse_config
from pulse_utils.study.reading import Columns, column_name
from pulse_utils.study.reading.times import Days
from pulse_utils.study.tables import check_stream, identity_of


def first_times(timing: Timing, table: Columns, days: Days | None) -> tuple[tuple[str, ...], pd.Series]:
    """The columns that place a row in the study, and their times or dates."""
    mapping = timing.job.mapping
    if mapping.date:
        zones = pd.Series("UTC", timing.zones.index) if mapping.wall_clock else timing.zones
        dated = table.with_columns({mapping.date: cleaned(table, mapping.date, mapping)})
        return (mapping.date,), dated.date(mapping.date, zones, days)
    columns = mapping.start or mapping.end or mapping.time
    return columns, timing.read(table, columns, days)


def add_events(timing: Timing, table: Columns, rows: pd.DataFrame) -> None:
    """`rows` has each row's `participant_id`, and as its `time` what `first_times` gave."""
    job, source, mapping = timing.job, timing.source, timing.job.mapping
    name, setting = str(mapping.stream), mapping.stream_setting()
    if job.settings.setdefault("streams", {}).setdefault(name, setting) != setting:
        raise PulseError(f"The mapping: two tables give {name} different settings. Make them the same, or rename one.")
    settings = {"format": FORMAT, "name": name, "items": {}, "streams": {name: setting}}
    stream = parse_config(settings, "The mapping").streams[name]

    table = table.with_columns({column: cleaned(table, column, mapping) for column in mapping.values.values()})
    events = (
        _episodes(timing, table, rows)
        if stream.shape == "episodes"
        else rows.rename(columns={"time": stream.first_column})
    )
    if stream.known_column:
        events[stream.known_column] = timing.read(table, (column_name(str(mapping.known_at)),))
    if stream.label:
        events[stream.label] = cleaned(table, str(mapping.label), mapping)
    for value, column in mapping.values.items():
        events[value] = table.text(column) if (name, value) == ("apps", "app") else table.number(column)
    is_skipped = events.index.isin(table.left_out)
    events = job.report.drop(source, "at a time that a clock change skips", events, is_skipped)
    if stream.shape != "episodes":
        events = job.report.drop(
            source, "with no value", events, events[list(stream.values)].isna().all(axis="columns")
        )
    if mapping.long:  # Each row takes the values that the other rows of its moment have.
        moments = events.groupby(identity_of(name, stream), dropna=False)[list(mapping.values)]
        events = events.fillna(moments.transform("first"))
    zones = timing.zones[events.index].groupby(events["participant_id"]).first()
    checked = check_stream(Columns(table.place, events), name, stream, zones)
    job.report.count(source, "joined with another row" if mapping.long else "duplicates", len(events) - len(checked))
    job.add(name, checked)


def _episodes(timing: Timing, table: Columns, rows: pd.DataFrame) -> pd.DataFrame:
    mapping, people, times = timing.job.mapping, rows[["participant_id"]], rows["time"]
    if not mapping.duration:
        return people.assign(start=times, end=timing.read(table, mapping.end))
    seconds = table.number(mapping.duration, 0, LONGEST_DURATION_S, required=True, fix="Give it in seconds.")
    length = pd.to_timedelta(seconds, unit="s").dt.as_unit("us")
    return (
        people.assign(start=times, end=times + length)
        if mapping.start
        else people.assign(start=times - length, end=times)
    )
