"""What a study holds, and what in it looks like a slip."""

from collections import defaultdict
from itertools import permutations

import numpy as np
import pandas as pd

from pulse_utils.errors import listed
from pulse_utils.study.items import RESPONSIVE
from pulse_utils.study.sensing import Sensing, spans_of
from pulse_utils.study.streams import ABSURD, BUILT_IN, is_absurd
from pulse_utils.study.study import Study

ALONE_FOR = pd.Timedelta(days=300)
# From the last record under a stream's old name to the first under its new one.
HANDOVER = (pd.Timedelta(days=-1), pd.Timedelta(days=7))


def coverage(study: Study) -> list[str]:
    sensing = Sensing(study.sensing)
    streams = {name: _extents(sensing, name, study.config.all_streams[name].first_column) for name in sensing}
    surveys = _extents(Sensing({"surveys": study.surveys}), "surveys", "time")
    lines = ["Coverage, in days of UTC:"]
    for name, each in {"surveys": surveys, **streams}.items():
        if len(each):
            lines.append(
                f"  {name}: {each['rows'].sum():,} rows of {len(each)} of {len(study.participants)} people, "
                f"on a median of {each['days'].median():g} days each, "
                f"from {each['min'].min():%Y-%m-%d} to {each['max'].max():%Y-%m-%d}"
            )
        if name in streams and (n := each["absurd"].sum()):
            lines.append(
                f"  {name}: no model sees its {n:,} rows {ABSURD}, the first of {each['absurd'].gt(0).idxmax()}."
            )
    lines += [f"  diaries: {(study.surveys['diary'] != '').sum():,}"] if len(study.surveys) else []
    if study.config.responsive_within and len(study.surveys):
        opened, in_time = study.surveys["opened_at"].count(), study.surveys[RESPONSIVE].sum()
        lines.append(f"  Those surveys are prompts sent. {opened:,} were opened, and {in_time:,.0f} of them in time.")
    lines += [*_unmatched(study), *_slips(study), *_renamed(sensing, streams)]
    return [*lines, *study.notes]


def _extents(tables: Sensing, name: str, column: str) -> pd.DataFrame:
    """For each person: their `rows`, their `days`, the `min` and `max` of their times, and their `absurd` rows."""
    parts, dates = [], defaultdict(set)
    for rows in tables.pieces(name):
        times, is_wrong = rows[column].to_numpy("datetime64[us]"), is_absurd(name, rows)
        for person, own in spans_of(rows["participant_id"]).items():
            dates[person].update(np.unique(times[own].astype("datetime64[D]")).tolist())
            parts.append((person, len(times[own]), times[own].min(), times[own].max(), is_wrong[own].sum()))
    each = pd.DataFrame(parts, columns=["participant_id", "rows", "min", "max", "absurd"]).groupby("participant_id")
    totals = each.agg({"rows": "sum", "min": "min", "max": "max", "absurd": "sum"})
    return totals.assign(days=[len(dates[person]) for person in totals.index])


def _unmatched(study: Study) -> list[str]:
    answered, sensed = set(study.surveys["participant_id"]), set().union(*map(study.people_with, study.sensing))
    kinds = {"surveys and no sensing": answered - sensed, "sensing and no surveys": sensed - answered}
    lines = [f"Unmatched ids with {kind}: {listed(ids)}." for kind, ids in kinds.items() if ids and answered and sensed]
    join = "If some are the same people, join them with `ids` or `participants`, in a new study folder."
    return [*lines, join] if len(lines) == 2 else lines


def _slips(study: Study) -> list[str]:
    ids, times = study.participants["participant_id"], study.surveys.groupby("participant_id")["time"]
    nearest = pd.concat([times.diff(), -times.diff(-1)], axis="columns").min(axis="columns")
    strays = study.surveys["participant_id"][nearest > ALONE_FOR]
    alike = ids[ids.str.lower().duplicated(keep=False)]
    suspects = {
        "Ids that differ only in letter case, and count as different people": alike,
        f"Ids with a survey over {ALONE_FOR.days} days from their others, whose year may be mistyped": strays,
    }
    return [f"{slip}: {listed(set(own))}." for slip, own in suspects.items() if len(own)]


def _renamed(sensing: Sensing, spans: dict[str, pd.DataFrame]) -> list[str]:
    """The old name's silence would pass for zeros. Phones update at different times, so each person is looked at."""
    lines = []
    for old, new in permutations([name for name in spans if len(spans[name])], 2):
        columns = [set(sensing.data[name].columns) for name in (old, new)]
        if columns[0] != columns[1] or {old, new} <= set(BUILT_IN):
            continue
        both = spans[old].merge(spans[new], on="participant_id", suffixes=("_old", "_new"))
        follows = (both["min_new"] - both["max_old"]).between(*HANDOVER)
        follows &= (both["min_new"] - both["min_old"] > pd.Timedelta(hours=12)) & (both["max_new"] > both["max_old"])
        if follows.any() and follows.mean() >= 0.5:
            first = both[follows].iloc[0]
            lines.append(
                f"WARNING: for {first.name}, {old} ends on {first['max_old']:%Y-%m-%d} and {new} begins on "
                f"{first['min_new']:%Y-%m-%d}, with the same columns. This holds for {follows.sum()} of the "
                f"{len(both)} people who have both. If they are one stream that was renamed, join them in one file."
            )
    return lines
