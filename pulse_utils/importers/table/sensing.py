"""A table's rows as a stream of samples, episodes or daily values, and signs that a mapping would misread them."""

import re
from dataclasses import replace

import pandas as pd

from pulse_utils.errors import PulseError, listed
from pulse_utils.importers.answers import cleaned
from pulse_utils.importers.mapping import Mapping, is_of_devices
from pulse_utils.importers.table.timing import A_CLOCK, CLOCK_CHANGE, Timing, durations, is_a_clock
from pulse_utils.study.config import FORMAT, parse_config
from pulse_utils.study.reading import Columns, as_codes
from pulse_utils.study.reading.columns import as_numbers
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
            is_unworn = _is_unworn(table, events, mapping)
            events = report.drop(source, "that are all 0", events, is_unworn, ", as if not worn; see `zeros_are_real`")
        vital = [value for value in stream.values if re.search(NEVER_ZERO, value)]
        events[vital] = events[vital].mask(events[vital] == 0)
    if stream.shape != "episodes":
        events = report.drop(source, "with no value", events, events[list(stream.values)].isna().all(axis="columns"))
    _refuse_later_times(timing, table, events, stream)
    _refuse_two_devices(table, events, stream)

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


# Signs, in the columns that a mapping does not use, that it would misread the table.
AN_END = r"(?:^|[\W_])(?:end|to$)|end(?:ed)?(?:_?time|_?date|_at)?$|stop|finish|wake|until"
A_MOMENT, A_UNIX_TIME = r"(?:\d{4}|\d[-/.]\d).*\d:\d\d", r"^1\d{9}(?:\d{3})?(?:\.\d+)?$"
A_BEDTIME = r"^bed_?time$|(?:bed|sleep).*(?:start|onset)"
OF_THE_EXPORT, OF_THE_RECORD = r"export|download|sync|upload|receiv|import", r"creat|updat|modif"
ROUNDING, SHORTEST_NIGHT = pd.Timedelta(minutes=1), pd.Timedelta(hours=3)
SIGNS_OF_WEAR = r"^(?!.*(?:goal|target|zone)).*(?:steps|step_?count|heart_?rate|resting_hr)"
FILLED_IN_ANYWAY = r"calor|kcal|sedentary|goal"  # also on a day without steps
OFTEN_ZERO = r"call(?!o)|sms|message|text|drink|cigarette"


def later_columns(table: Columns, date: str | None) -> list[tuple[str, ...]]:
    """Those that may say when a row was complete, each clock with its date. In a table by `date`, any time may."""
    columns: list[tuple[str, ...]] = []
    for name in table.usable_names():
        is_an_end, its_date = re.search(AN_END, name), name.replace("time", "date")
        if re.search(OF_THE_EXPORT, name) or not (date or is_an_end):
            continue
        text, may_be_unix = table.text(name), is_an_end or re.search(r"time|date|start|_at$", name)
        if text.str.contains(f"{A_MOMENT}|{A_UNIX_TIME}" if may_be_unix else A_MOMENT).any():
            columns.append((name,))
        elif date and is_an_end and not re.search(r"awake|duration", name) and text.str.fullmatch(A_CLOCK).any():
            columns.append((its_date if its_date != name and its_date in table else date, name))
    return columns


def _refuse_later_times(timing: Timing, table: Columns, events: pd.DataFrame, stream: Stream) -> None:
    """A row must not be visible before a time that it holds."""
    mapping = timing.mapping
    if events.empty or mapping.end or not stream.values:
        return
    if stream.shape == "daily":
        visible, fix = stream.daily_known_in(events, timing.zones), "Set `known_at: {}`."
    elif stream.shape == "samples":
        visible, fix = events["time"] + stream.span, "Give the row's span as `covers`, or use `start` and `end: {}`."
    else:
        visible, fix = events["end"], "Set `end: {}`."
    table, times = table.where(table.index.isin(events.index)), pd.DataFrame({"": visible + ROUNDING})
    later = later_columns(table, mapping.date)
    for columns in later:
        name = columns[0] if len(columns) == 1 else f"[{', '.join(columns)}]"
        if (mapping.known_columns and re.search(OF_THE_RECORD, name)) or (
            name == mapping.date and not mapping.known_at
        ):
            continue
        zones = pd.Series("UTC", timing.zones.index) if re.search("utc|gmt", name) else timing.zones
        try:
            times[name] = replace(timing, zones=zones, local=set()).read(
                replace(table, is_log=True, left_out=set()), columns
            )
        except PulseError as error:  # Mostly, it is then no column of times.
            if "`date_order`" in str(error):
                raise
    if not any(re.search(AN_END, name) for name in times):
        for name in times.filter(regex=A_BEDTIME):
            table.refuse(
                times[name] + SHORTEST_NIGHT > visible,
                "a model would see this night before it has ended, and no column says when that was. Import it as "
                "an episode, with `start`, `duration` and `total`.",
            )
    latest = times.idxmax(axis="columns")
    table.refuse(
        latest != "",
        lambda row: (
            f"by {latest[row]}, a model would see this row too early. {fix.format(latest[row])} "
            "If that column has no bearing on the values, remove it from the file."
        ),
    )


def _is_unworn(table: Columns, days: pd.DataFrame, mapping: Mapping) -> pd.Series:
    """Days with several values that are all 0. The file's steps and heart rates count, even if unused."""
    values = pd.DataFrame({column: days[value] for value, column in mapping.values.items()})
    signs = [name for name in table.usable_names() if re.search(SIGNS_OF_WEAR, name)]
    for name in set(signs) - set(values):
        values[name] = as_numbers(table.text(name))
    is_zero = (values == 0).drop(columns=list(values.filter(regex=OFTEN_ZERO)))
    values.loc[values[signs].notna().any(axis="columns"), list(values.filter(regex=FILLED_IN_ANYWAY))] = 0
    return (is_zero.sum(axis="columns") > 1) & (values.fillna(0) == 0).all(axis="columns")


def _refuse_two_devices(table: Columns, events: pd.DataFrame, stream: Stream) -> None:
    """A phone and a watch count the same steps, at times that need not be equal."""
    name = max(filter(is_of_devices, table.usable_names()), key=lambda name: "source" in name, default=None)
    if name and stream.total and stream.shape == "samples":
        devices = table.text(name)[events.index].replace("", None)
        spans = events["time"].dt.floor(max(stream.span, ROUNDING))
        table.refuse(
            devices.groupby([events["participant_id"], spans]).transform("nunique") > 1,
            f"the devices {listed(set(devices.dropna()))} overlap in time, so their values would count twice. "
            f"Choose one with `keep: {{{name}: [its name]}}`.",
        )
