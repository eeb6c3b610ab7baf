"""What a study holds, and what in it looks like a slip."""

from itertools import permutations

import pandas as pd

from pulse_utils.errors import listed
from pulse_utils.study.items import RESPONSIVE
from pulse_utils.study.reading import on_the_wall
from pulse_utils.study.streams import BUILT_IN
from pulse_utils.study.study import Study

ALONE_FOR = pd.Timedelta(days=300)
NEARLY_ALL, ROWS_FOR_A_PATTERN = 0.95, 3
# From the last record under a stream's old name to the first under its new one.
HANDOVER = (pd.Timedelta(days=-1), pd.Timedelta(days=7))


def coverage(study: Study) -> list[str]:
    lines = ["Coverage, in days of UTC:"]
    for name, rows in {"surveys": study.surveys, **study.sensing}.items():
        if len(rows):
            day = rows["time" if name == "surveys" else study.config.all_streams[name].first_column].dt.floor("D")
            days = day.groupby(rows["participant_id"]).nunique()
            lines.append(
                f"  {name}: {len(rows):,} rows of {len(days)} of {len(study.participants)} people, on a median of "
                f"{days.median():g} days each, from {day.min():%Y-%m-%d} to {day.max():%Y-%m-%d}"
            )
    lines += [f"  diaries: {(study.surveys['diary'] != '').sum():,}"] if len(study.surveys) else []
    if study.config.responsive_within and len(study.surveys):
        opened, in_time = study.surveys["opened_at"].count(), study.surveys[RESPONSIVE].sum()
        lines.append(f"  Those surveys are prompts sent. {opened:,} were opened, and {in_time:,.0f} of them in time.")
    return [*lines, *_unmatched(study), *_slips(study), *_renamed(study), *_undeclared_summaries(study), *study.notes]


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


def _undeclared_summaries(study: Study) -> list[str]:
    """A summary that is stamped with the start of its day or hour shows a model the rest of it."""
    lines, zones = [], study.participants.set_index("participant_id")["timezone"]
    for name, rows in study.sensing.items():
        stream = study.config.all_streams[name]
        if stream.shape == "daily" or len(rows) < ROWS_FOR_A_PATTERN:
            continue
        times = rows[stream.first_column]
        covered = stream.covers if stream.shape == "samples" else (rows["end"] - times).median()
        clocks = [times.dt.tz_localize(None), on_the_wall(times, rows["participant_id"].map(zones))]
        for unit, when, fix in [("D", "at midnight", "shape: daily"), ("h", "on the hour", "covers: 1h")]:
            is_regular = max((clock == clock.dt.floor(unit)).mean() for clock in clocks) >= NEARLY_ALL
            if is_regular and covered < 0.9 * pd.Timedelta(1, unit) and (stream.shape == "samples" or stream.values):
                lines.append(
                    f"WARNING: the rows of {name} are {when}, like {'daily' if unit == 'D' else 'hourly'} summaries. "
                    f"If they are, a model sees the future. Declare `{fix}`, or give each row its whole span."
                )
                break
    return lines


def _renamed(study: Study) -> list[str]:
    """The old name's silence would pass for zeros. Phones update at different times, so each person is looked at."""
    spans = {
        name: rows.groupby("participant_id")[study.config.all_streams[name].first_column].agg(["min", "max"])
        for name, rows in study.sensing.items()
    }
    lines = []
    for old, new in permutations(spans, 2):
        columns = [set(study.sensing[name].columns) for name in (old, new)]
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
