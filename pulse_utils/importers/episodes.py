"""From events to episodes, without the future.

An episode's fate is decided by the next event or by a time limit, and takes effect only then. So an export that was
cut off at any moment shows the same past as the whole one. Events come in order within each of `by`.
"""

from collections.abc import Sequence

import pandas as pd

LONGEST_USE = pd.Timedelta(hours=6)
ACTIVITY_LASTS_AT_MOST = pd.Timedelta(minutes=5)


def pair(
    events: pd.DataFrame, opens: pd.Series, closes: pd.Series, by: Sequence[str], at_most: pd.Timedelta = LONGEST_USE
) -> pd.DataFrame:
    """An episode from each event that `opens` to the next, if that `closes`.

    Any other next event retracts it, and so does waiting longer than `at_most`.
    """
    following = events.assign(_closes=closes).groupby(list(by))[["time", "_closes"]].shift(-1)
    limit = events["time"] + at_most
    is_in_time = following["time"] <= limit
    is_closed = is_in_time & following["_closes"].eq(True)
    until = following["time"].where(is_in_time, limit)
    ends = {"end": until.where(is_closed), "retracted_at": until.mask(is_closed)}
    return events.rename(columns={"time": "start"}).assign(**ends)[opens]


def hold(
    samples: pd.DataFrame,
    label: str,
    by: Sequence[str],
    at_most: pd.Timedelta = ACTIVITY_LASTS_AT_MOST,
    sums: Sequence[str] = (),
) -> pd.DataFrame:
    """A sample lasts until the next, or `at_most`. Those of one label that touch are one episode."""
    groups, limit = samples.groupby(list(by)), samples["time"] + at_most
    following = groups["time"].shift(-1)
    goes_on = (following <= limit) & (groups[label].shift(-1) == samples[label])
    number = (~goes_on.shift(fill_value=False)).cumsum()
    samples = samples.assign(start=samples["time"], end=following.where(following <= limit, limit))
    firsts = dict.fromkeys(["participant_id", "start", label], "first")
    return samples.groupby(number).agg(firsts | {"end": "last"} | dict.fromkeys(sums, "sum"))


def lasting(events: pd.DataFrame, seconds: pd.Series | float, kind: str) -> pd.DataFrame:
    """Social episodes, from events that say how long they took."""
    end = events["time"] + pd.to_timedelta(seconds, unit="s")
    return events[["participant_id"]].assign(start=events["time"], end=end, kind=kind)
