"""The spans of time that exports have covered, for each person and stream. They tell which of two values is newer."""

import pandas as pd

from pulse_utils.study.reading import UTC

COLUMNS = {
    "participant_id": "str",
    "stream": "str",  # or surveys, or empty for tables that were imported before spans were kept
    "first": UTC,
    "last": UTC,
    "reach": UTC,  # the last time in the whole export, of anyone
    "closes": "boolean",  # in a log: whether the first event ends an episode that is under way, or retracts it
    "table": "str",  # each item or stream that a mapping reads, with its column of times
    "clock": "str",  # the settings by which it reads times
    "zone": "str",  # the person's own, if their times had none
}
# In place of a stream: surveys whose offset, kept as their `clock`, is another than their zone's, or the same.
AWAY, HOME = "(away)", "(home)"
INSTANT = pd.Timedelta(microseconds=1)


def as_spans(*tables: pd.DataFrame) -> pd.DataFrame:
    spans = pd.concat([pd.DataFrame(), *tables], ignore_index=True).reindex(columns=list(COLUMNS))
    return spans.astype(COLUMNS).fillna({"table": "", "clock": "", "zone": ""})


def times_of(rows: pd.DataFrame) -> pd.DataFrame:
    """The columns that place rows in time, the earliest first. A date counts as its midnight in UTC."""
    times = rows.filter(["start", "end", "time", "date"]).select_dtypes(["datetime", "datetimetz"])
    return pd.DataFrame({name: pd.to_datetime(own, utc=True).astype(UTC) for name, own in times.items()})


def extents(rows: pd.DataFrame) -> pd.DataFrame:
    """Each person's `first` and `last` time."""
    by_person = times_of(rows).groupby(rows["participant_id"])
    first, last = by_person.min().min(axis="columns"), by_person.max().max(axis="columns")
    return pd.DataFrame({"first": first, "last": last}, dtype=UTC)


def united(spans: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Spans that overlap, as one."""
    spans = spans.sort_values([*by, "first", "last"], ignore_index=True)
    so_far = spans.groupby(by)["last"].cummax().shift()
    number = (~spans.duplicated(by) | (spans["first"] > so_far)).cumsum()
    ends = spans.sort_values(["last", "reach"]).groupby(number)[["last", "reach"]].last()
    return spans.groupby(number).first().assign(**ends).reset_index(drop=True)


def span_at(spans: pd.DataFrame, people: pd.Series, times: pd.Series, direction: str = "backward") -> pd.DataFrame:
    """For each of `times`, that person's last span to begin by then. Going `forward`, it is the next to begin."""
    moments = pd.DataFrame({"participant_id": people, "_at": times}).sort_values("_at")
    near = pd.merge_asof(
        moments,
        spans.sort_values("first"),
        left_on="_at",
        right_on="first",
        by="participant_id",
        direction=direction,
        allow_exact_matches=direction == "backward",
    )
    return near.set_axis(moments.index).reindex(times.index)
