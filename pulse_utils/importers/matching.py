"""Finding an export's surveys among those that the study has, so that none comes in twice.

Their times need not be equal. The stored survey may have been timed by its end, or joined from several tables.
"""

import pandas as pd

from pulse_utils.study.twins import SAVED_TWICE_WITHIN, ends_of


def matched(stored: pd.DataFrame, new: pd.DataFrame, answers: list[str], within: pd.Timedelta) -> list[pd.DataFrame]:
    """Both tables, with one time for each survey that is in both. `new` has only the columns that its export asks."""
    unasked = [name for name in answers if name not in new]
    stored, new = (table.reindex(columns=stored.columns.union(new.columns, sort=False)) for table in (stored, new))
    old_rows, new_rows = _pairs(stored, new, answers, unasked, within)
    for name in answers:
        is_of_the_next = stored.loc[old_rows, name] == _given_soon_after(new, name, within)[new_rows].set_axis(old_rows)
        stored.loc[old_rows[is_of_the_next], name] = None

    old, own = _side_by_side(stored, old_rows), _side_by_side(new, new_rows)
    has_more = (_given(old[answers]).notna() & _given(own[answers]).isna()).any(axis="columns")
    times = own["time"].where((own["time"] < old["time"]) | ((own["_end"] == old["_end"]) & ~has_more), old["time"])
    moves = (old["time"] - own["time"]).abs() > SAVED_TWICE_WITHIN
    if moves.any():
        ends = own["_end"].clip(lower=old["_end"])
        for table, rows in ((stored, old_rows), (new, new_rows)):
            table["time"] = times[moves].set_axis(rows[moves]).reindex(table.index).fillna(table["time"])
        new["answered_at"] = (
            ends[moves].set_axis(new_rows[moves]).reindex(new.index).fillna(new.get("answered_at", pd.NaT))
        )
    return [new, stored]


def _pairs(
    stored: pd.DataFrame, new: pd.DataFrame, answers: list[str], unasked: list[str], within: pd.Timedelta
) -> tuple[pd.Index, pd.Index]:
    """The rows of each table that are the same surveys. They share an answer, and differ in none."""
    nearest = pd.concat([_nearest(stored, new, *way, within) for way in [("time", "nearest"), ("_end", "backward")]])
    old, own = _side_by_side(stored, nearest), _side_by_side(new, nearest.index)
    in_both = _given(old[answers]).notna() & _given(own[answers]).notna()
    agree = in_both.any(axis="columns") & ~(in_both & (old[answers] != own[answers])).any(axis="columns")

    apart, ends_apart = (old["time"] - own["time"]).abs(), (old["_end"] - own["_end"]).abs()
    was_timed_by_its_end = (old["time"] == old["_end"]) & old["time"].between(own["time"], own["_end"])
    is_sure = (apart <= SAVED_TWICE_WITHIN) | (old["_end"] == own["_end"]) | was_timed_by_its_end
    is_a_part = (apart <= within) & _given(old[unasked]).notna().any(axis="columns")
    pairs = pd.DataFrame({"old": old["_row"], "new": own["_row"], "is_unsure": ~is_sure, "ends_apart": ends_apart})
    pairs = pairs[agree & (is_sure | is_a_part)].sort_values(["is_unsure", "ends_apart"], kind="stable")
    pairs = pairs.drop_duplicates("new").drop_duplicates("old")
    return pd.Index(pairs["old"]), pd.Index(pairs["new"])


def _nearest(stored: pd.DataFrame, new: pd.DataFrame, column: str, direction: str, within: pd.Timedelta) -> pd.Series:
    """For each new row, the stored row whose `time` or `_end` is nearest to its own, if one is near."""
    tables = [
        _side_by_side(one, one.index)[["participant_id", column, "_row"]].sort_values(column) for one in (new, stored)
    ]
    near = pd.merge_asof(*tables, on=column, by="participant_id", direction=direction, tolerance=within)
    return near.set_index("_row_x")["_row_y"].dropna().astype(int)


def _side_by_side(table: pd.DataFrame, rows: pd.Index | pd.Series) -> pd.DataFrame:
    """Some rows, numbered from 0, with each one's `_end` and its `_row` in the table."""
    return table.assign(_end=ends_of(table), _row=table.index).loc[rows].reset_index(drop=True)


def _given(answers: pd.DataFrame | pd.Series) -> pd.DataFrame | pd.Series:
    return answers.mask(answers == "")


def _given_soon_after(new: pd.DataFrame, name: str, within: pd.Timedelta) -> pd.Series:
    """Where a survey lacks an answer, that of one soon after it. The study may have had the two as one survey."""
    answer = _given(new[name])
    following = pd.DataFrame({"answer": answer, "time": new["time"].where(answer.notna())})
    following = following.groupby(new["participant_id"]).bfill()
    return following["answer"].where(answer.isna() & (following["time"] - new["time"] <= within))
