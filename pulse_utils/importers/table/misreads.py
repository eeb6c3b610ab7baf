"""Signs, in the columns that a mapping does not use, that it would misread a table of sensing."""

import re
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from pulse_utils.errors import PulseError, listed
from pulse_utils.importers.mapping import Mapping
from pulse_utils.importers.table.timing import Timing
from pulse_utils.study.reading import Columns
from pulse_utils.study.streams import Stream

AN_END = r"(?:^|[\W_])(?:end|to$)|end(?:ed)?(?:_?time|_?date|_at)?$|stop|finish|wake|until"
A_MOMENT = r"\d{1,4}[-/. ]\w+[-/., ]+\d{1,4}\D+\d\d?:\d\d"
A_UNIX_TIME = r"^1\d{9}(?:\d{3})?(?:\.\d+)?$"
OF_THE_EXPORT, OF_THE_RECORD = r"export|download|sync|upload|receiv|import", r"creat|updat|modif"
ROUNDING = pd.Timedelta(minutes=1)
SIGNS_OF_WEAR = r"^(?!.*(?:goal|target|zone)).*(?:steps|step_?count|heart_?rate|resting_hr)"
DEVICES = (r"^(?:data_?)?source(?:_?name)?$", r"^device(?:_?(?:id|uuid|name|type))?$")


def later_columns(table: Columns, is_daily: bool) -> list[str]:
    """Those that may say when a row was complete. For a day's values, any time in the row may."""
    names = [name for name in table.usable_names() if is_daily or re.search(AN_END, name)]
    return [
        name
        for name in names
        if not re.search(OF_THE_EXPORT, name)
        and table.text(name)
        .str.contains(A_MOMENT + (f"|{A_UNIX_TIME}" if re.search(rf"time|date|start|_at$|{AN_END}", name) else ""))
        .any()
    ]


def refuse_later_times(timing: Timing, table: Columns, events: pd.DataFrame, stream: Stream) -> None:
    """A row must not be visible before a time that it holds."""
    mapping = timing.job.mapping
    if events.empty or mapping.end or not stream.values:
        return
    if stream.shape == "daily":
        visible, fix = stream.daily_known_in(events, timing.zones), "Set `known_at: {}`."
    elif stream.shape == "samples":
        visible, fix = events["time"] + stream.span, "Give the row's span as `covers`, or use `start` and `end: {}`."
    else:
        visible, fix = events["end"], "Set `end: {}`."
    table = table.where(table.frame.index.isin(events.index))
    times = pd.DataFrame({"": visible + ROUNDING})
    for name in later_columns(table, stream.shape == "daily"):
        is_said = (
            re.search(OF_THE_RECORD, name) if mapping.known_columns else name == mapping.date and not mapping.known_at
        )
        with suppress(PulseError):  # Then it is no column of times.
            if not is_said and (name,) != mapping.known_columns:
                times[name] = replace(timing, local=set()).read(replace(table, is_log=True, left_out=set()), (name,))
    latest = times.idxmax(axis="columns")
    table.refuse(
        latest != "",
        lambda row: (
            f"{latest[row]} is {table.text(latest[row])[row]}, but a model would see this row before that. "
            f"{fix.format(latest[row])} If that column has no bearing on the values, remove it from the file."
        ),
    )


def is_unworn(table: Columns, days: pd.DataFrame, mapping: Mapping) -> pd.Series:
    """Days with several values that are all 0. The file's steps and heart rates count, even if unused."""
    others = [
        name for name in table.usable_names() if re.search(SIGNS_OF_WEAR, name) and name not in mapping.values.values()
    ]
    signs = [pd.to_numeric(table.text(name).str.replace(",", "."), errors="coerce")[days.index] for name in others]
    values = pd.concat([days[list(mapping.values)], *signs], axis="columns")
    return ((values == 0).sum(axis="columns") > 1) & (values.fillna(0) == 0).all(axis="columns")


def refuse_two_devices(table: Columns, events: pd.DataFrame, stream: Stream) -> None:
    """A phone and a watch count the same steps, at times that need not be equal."""
    names = [name for pattern in DEVICES for name in table.usable_names() if re.search(pattern, name)]
    if names and stream.total and stream.shape == "samples":
        devices = table.text(names[0])[events.index].replace("", None)
        spans = events["time"].dt.floor(max(stream.span, ROUNDING))
        table.refuse(
            devices.groupby([events["participant_id"], spans]).transform("nunique") > 1,
            lambda _: (
                f"the devices {listed(set(devices.dropna()))} overlap in time, so their values would count twice. "
                f"Choose one with `keep: {{{names[0]}: [its name]}}`."
            ),
        )
