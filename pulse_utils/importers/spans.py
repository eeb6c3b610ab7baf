"""The spans of time that exports have covered, for each person and stream.

They tell which of two values is newer, and on which days someone was in another time zone.
"""

import pandas as pd

from pulse_utils.importers.roster import Roster
from pulse_utils.study.reading import UTC, on_the_wall
from pulse_utils.study.streams import Stream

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


# Days in another time zone. A device that writes the local clock then puts its rows hours from where they belong. To
# the west they come too early, and a model would see the future. When the device changed its clock is not known, so
# those days' rows are left out.
AWAY_REASON = "with a local time, on a day when the person's surveys show another zone"
NO_TIME, EPOCH = pd.Timedelta(0), pd.Timestamp(0, tz="UTC")


def offsets_of(surveys: pd.DataFrame, offsets: pd.Series, zones: pd.Series) -> dict[str, pd.DataFrame]:
    """Spans to keep: each survey that was `AWAY`, with its time on both clocks, and the offsets at `HOME`."""
    times = surveys["time"]
    ahead = times.dt.tz_localize(None) + offsets - on_the_wall(times, zones)
    both = pd.concat([times, times + ahead], axis="columns")
    spans = surveys[["participant_id"]].assign(
        clock=offsets.dt.total_seconds().astype("str"), first=both.min(axis=1), last=both.max(axis=1)
    )
    home = spans[ahead == NO_TIME].assign(first=EPOCH, last=EPOCH).drop_duplicates()
    return {AWAY: spans[ahead.notna() & (ahead != NO_TIME)], HOME: home}


def trips_of(spans: pd.DataFrame, surveys: pd.DataFrame, roster: Roster) -> pd.DataFrame:
    """The days of those surveys, from `first` to `last` on the home clock. Rows from before `since` are not touched.

    A trip begins after the survey before it. What that one saw must not depend on where the next was answered.
    """
    away = _on_a_phones_clock(spans[spans["stream"] == AWAY], spans[spans["stream"] == HOME]).sort_values("first")
    at_home = on_the_wall(away["first"], roster.zones(away["participant_id"])) - away["first"].dt.tz_localize(None)
    away = away[at_home.dt.total_seconds() != away["clock"].astype(float)]  # Their zone may have been corrected since.
    people, zones = away["participant_id"], roster.zones(away["participant_id"])
    earlier = surveys[["participant_id"]].assign(first=surveys["time"])
    previous = span_at(earlier, people, away["first"] - INSTANT)["first"] if len(away) else away["first"]
    first, previous = on_the_wall(away["first"], zones).dt.normalize(), on_the_wall(previous, zones)
    first = previous.where(previous > first, first)
    last = on_the_wall(away["last"], zones).dt.normalize() + pd.Timedelta(days=1)
    since = away["first"] - pd.Timedelta(days=2)
    return pd.DataFrame({"participant_id": people, "zone": zones, "first": first, "last": last, "since": since})


def _on_a_phones_clock(away: pd.DataFrame, home: pd.DataFrame) -> pd.DataFrame:
    """An offset may be a server's. It is the phone's if the person has another one at home.

    Of someone who has not been seen at home, it is the phone's unless it is UTC, or others like them have it too.
    """
    who = ["participant_id", "table"]
    pairs = away.reset_index().merge(home[[*who, "clock"]], on=who, suffixes=("", "_at_home"))
    unseen = away.drop(pairs["index"])
    is_their_own = unseen.groupby("clock")["participant_id"].transform("nunique") == 1
    differs = pairs.loc[pairs["clock"] != pairs["clock_at_home"], "index"].unique()
    return pd.concat([away.loc[differs], unseen[is_their_own & (unseen["clock"] != "0.0")]])


def is_away(rows: pd.DataFrame, stream: Stream, trips: pd.DataFrame) -> pd.Series:
    own = rows[rows["participant_id"].isin(trips["participant_id"])]
    if own.empty:
        return pd.Series(False, rows.index)
    zones = own["participant_id"].map(trips.groupby("participant_id")["zone"].first())
    if stream.shape == "daily":
        moments = [stream.daily_known_in(own, zones) - INSTANT]
    else:
        moments = [times.dropna() for _, times in times_of(own).items()]
    is_inside = pd.Series(False, rows.index)
    for times in moments:
        local = on_the_wall(times, zones[times.index])
        is_inside[times.index] |= local < span_at(trips, own["participant_id"][times.index], local)["last"]
    return is_inside
