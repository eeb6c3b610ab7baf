"""Signs, in the columns that a mapping does not use, that it would misread a table of sensing."""

import re
from dataclasses import replace

import pandas as pd

from pulse_utils.errors import PulseError, listed
from pulse_utils.importers.mapping import Mapping, is_of_devices
from pulse_utils.importers.table.timing import A_CLOCK, Timing
from pulse_utils.study.reading import Columns
from pulse_utils.study.reading.columns import as_numbers
from pulse_utils.study.streams import Stream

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


def refuse_later_times(timing: Timing, table: Columns, events: pd.DataFrame, stream: Stream) -> None:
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


def is_unworn(table: Columns, days: pd.DataFrame, mapping: Mapping) -> pd.Series:
    """Days with several values that are all 0. The file's steps and heart rates count, even if unused."""
    values = pd.DataFrame({column: days[value] for value, column in mapping.values.items()})
    signs = [name for name in table.usable_names() if re.search(SIGNS_OF_WEAR, name)]
    for name in set(signs) - set(values):
        values[name] = as_numbers(table.text(name))
    is_zero = (values == 0).drop(columns=list(values.filter(regex=OFTEN_ZERO)))
    values.loc[values[signs].notna().any(axis="columns"), list(values.filter(regex=FILLED_IN_ANYWAY))] = 0
    return (is_zero.sum(axis="columns") > 1) & (values.fillna(0) == 0).all(axis="columns")


def refuse_two_devices(table: Columns, events: pd.DataFrame, stream: Stream) -> None:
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
