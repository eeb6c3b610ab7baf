"""Days in another time zone. A device that writes the local clock then puts its rows hours from where they belong.

To the west they come too early, and a model would see the future. When the device changed its clock is not known, so
those days' rows are left out.
"""

import pandas as pd

from pulse_utils.importers.roster import Roster
from pulse_utils.importers.spans import AWAY, INSTANT, span_at, times_of
from pulse_utils.study.reading import on_the_wall
from pulse_utils.study.streams import Stream

AWAY_REASON = "with a local time, on a day when the person's surveys show another zone"
NO_TIME = pd.Timedelta(0)


def surveys_away(surveys: pd.DataFrame, offsets: pd.Series, zones: pd.Series) -> pd.DataFrame:
    """For each survey whose offset is not that of its person's zone, its `time` on both clocks."""
    times = surveys["time"]
    ahead = (times.dt.tz_localize(None) + offsets - on_the_wall(times, zones)).dropna()
    is_away = ahead != NO_TIME
    is_shared = surveys["participant_id"].nunique() > 1 and (offsets.nunique() == 1 or is_away.all())
    if is_shared or (offsets.dropna() == NO_TIME).all():  # Then it is a server's clock.
        is_away[:] = False
    both = [surveys.assign(time=time).loc[ahead.index[is_away]] for time in (times, times + ahead)]
    return (
        pd.concat(both)
        .groupby(level=0)
        .agg(participant_id=("participant_id", "first"), first=("time", "min"), last=("time", "max"))
    )


def trips_of(spans: pd.DataFrame, surveys: pd.DataFrame, roster: Roster) -> pd.DataFrame:
    """The days of those surveys, from `first` to `last` on the home clock. Rows from before `since` are not touched.

    A trip begins after the survey before it. What that one saw must not depend on where the next was answered.
    """
    away = spans[spans["stream"] == AWAY].sort_values("first")
    people, zones = away["participant_id"], roster.zones(away["participant_id"])
    earlier = surveys[["participant_id"]].assign(first=surveys["time"])
    previous = span_at(earlier, people, away["first"] - INSTANT)["first"] if len(away) else away["first"]
    first, previous = on_the_wall(away["first"], zones).dt.normalize(), on_the_wall(previous, zones)
    first = previous.where(previous > first, first)
    last = on_the_wall(away["last"], zones).dt.normalize() + pd.Timedelta(days=1)
    since = away["first"] - pd.Timedelta(days=2)
    return pd.DataFrame({"participant_id": people, "zone": zones, "first": first, "last": last, "since": since})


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
