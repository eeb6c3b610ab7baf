"""Finding an export's surveys among those that the study has, so that none comes in twice.

Their times need not be equal. The stored survey may have been timed by its end, or joined from several tables.
"""

import pandas as pd

from pulse_utils.study.twins import SAVED_TWICE_WITHIN, ends_of, is_given

BY_DATE = "time_of_day"  # as a `time_source`. All such surveys of a day have one end, so it does not tell them apart.


def matched(stored: pd.DataFrame, new: pd.DataFrame, answers: list[str], within: pd.Timedelta) -> list[pd.DataFrame]:
    """Both tables, with one time for each survey that is in both. `new` has only the columns that its export asks."""
    unasked = [name for name in answers if name not in new]
    stored, new = (table.reindex(columns=stored.columns.union(new.columns, sort=False)) for table in (stored, new))
    old_rows, new_rows = _pairs(stored, new, answers, unasked, within)
    had_answers = is_given(stored[answers]).any(axis="columns")
    for name in answers:
        stored.loc[_misplaced(stored, new, name, old_rows, new_rows, within), name] = None
    is_emptied = had_answers & ~is_given(stored[answers]).any(axis="columns")

    old, own = _side_by_side(stored, old_rows), _side_by_side(new, new_rows)
    has_more = (is_given(old[answers]) & ~is_given(own[answers])).any(axis="columns")
    times = own["time"].where((own["time"] < old["time"]) | ((own["_end"] == old["_end"]) & ~has_more), old["time"])
    apart = (old["time"] - own["time"]).abs()
    moves = (apart > SAVED_TWICE_WITHIN) | ((apart > pd.Timedelta(0)) & (own["_end"] == old["_end"]))
    if moves.any():
        ends = own["_end"].clip(lower=old["_end"])
        for table, rows in ((stored, old_rows), (new, new_rows)):
            table["time"] = times[moves].set_axis(rows[moves]).reindex(table.index).fillna(table["time"])
        new["answered_at"] = (
            ends[moves].set_axis(new_rows[moves]).reindex(new.index).fillna(new.get("answered_at", pd.NaT))
        )
    return [new, stored[~is_emptied]]


def _pairs(
    stored: pd.DataFrame, new: pd.DataFrame, answers: list[str], unasked: list[str], within: pd.Timedelta
) -> tuple[pd.Index, pd.Index]:
    """The rows of each table that are the same surveys. They agree, or one is timed by the other's end."""
    nearest = pd.concat([_nearest(stored, new, *way, within) for way in [("time", "nearest"), ("_end", "backward")]])
    old, own = _side_by_side(stored, nearest), _side_by_side(new, nearest.index)
    in_both = is_given(old[answers]) & is_given(own[answers])
    agree = in_both.any(axis="columns") & ~(in_both & (old[answers] != own[answers])).any(axis="columns")

    apart, ends_apart = (old["time"] - own["time"]).abs(), (old["_end"] - own["_end"]).abs()
    was_timed_by_its_end = (old["time"] == old["_end"]) & old["time"].between(own["time"], own["_end"])
    is_sure = (apart <= SAVED_TWICE_WITHIN) | (old["_end"] == own["_end"]) | was_timed_by_its_end
    is_a_part = (apart <= within) & is_given(old[unasked]).any(axis="columns")
    doubts = pd.DataFrame({"differs": ~agree, "is_unsure": ~is_sure, "ends_apart": ends_apart})
    pairs = doubts.assign(old=old["_row"], new=own["_row"])
    pairs = pairs[(agree & (is_sure | is_a_part)) | (was_timed_by_its_end & (old["_end"] == own["_end"]))]
    pairs = pairs.sort_values(list(doubts), kind="stable").drop_duplicates("new").drop_duplicates("old")
    return pd.Index(pairs["old"]), pd.Index(pairs["new"])


def _misplaced(
    stored: pd.DataFrame, new: pd.DataFrame, name: str, old_rows: pd.Index, new_rows: pd.Index, within: pd.Timedelta
) -> pd.Series:
    """The stored rows whose answer to `name` the export gives to another survey, since it joins rows in another way.

    Only answers that a survey's counterpart lacks are compared. Such a stored row either was joined with a survey
    soon after it, or is a part of a longer survey that the export has as one.
    """
    in_both = is_given(stored.loc[old_rows, name]).to_numpy() & is_given(new.loc[new_rows, name]).to_numpy()
    sides = []
    for table, rows in ((stored, old_rows), (new, new_rows)):
        alone = _side_by_side(table, table.index[is_given(table[name])].difference(rows[in_both]))
        answer, is_paired = alone[name].astype(object), alone["_row"].isin(rows)
        sides.append(alone[["participant_id", "time", "_end", "_row"]].assign(answer=answer, is_paired=is_paired))
    near = pd.merge_asof(
        sides[0].sort_values("time"),
        sides[1].sort_values("_end"),
        left_on="time",
        right_on="_end",
        by=["participant_id", "answer"],
        direction="forward",
        suffixes=("", "_new"),
    )
    was_joined = near["is_paired"] & (near["time_new"] <= near["time"] + within)
    is_a_part = near["is_paired_new"].eq(True) & (near["time_new"] <= near["time"]) & (near["time"] == near["_end"])
    return near.loc[was_joined | is_a_part, "_row"]


def _nearest(stored: pd.DataFrame, new: pd.DataFrame, column: str, direction: str, within: pd.Timedelta) -> pd.Series:
    """For each new row, the stored row whose `time` or `_end` is nearest to its own, if one is near."""
    tables = [
        _side_by_side(one, one.index)[["participant_id", column, "_row"]].sort_values(column) for one in (new, stored)
    ]
    near = pd.merge_asof(*tables, on=column, by="participant_id", direction=direction, tolerance=within)
    return near.set_index("_row_x")["_row_y"].dropna().astype(int)


def _side_by_side(table: pd.DataFrame, rows: pd.Index | pd.Series) -> pd.DataFrame:
    """Some rows, numbered from 0, with each one's `_end` and its `_row` in the table."""
    ends = ends_of(table)
    if "time_source" in table:
        ends = ends.mask(table["time_source"] == BY_DATE, table["time"])
    return table.assign(_end=ends, _row=table.index).loc[rows].reset_index(drop=True)
