"""Rows that are one survey. Left as two, the second would be predicted with its own answers as history."""

import numpy as np
import pandas as pd

SAVED_TWICE_WITHIN = pd.Timedelta(minutes=1)  # as far as saving a file can move a time


def is_given(answers: pd.DataFrame | pd.Series) -> pd.DataFrame | pd.Series:
    """A number that was not given is NaN, and text is empty."""
    return answers.notna() & (answers != "")


def ends_of(surveys: pd.DataFrame) -> pd.Series:
    """When each survey's answers became known."""
    return surveys.filter(["time", "opened_at", "answered_at"]).select_dtypes("datetimetz").max(axis="columns")


def merge_twins(surveys: pd.DataFrame, answers: list[str], within: pd.Timedelta) -> pd.DataFrame:
    """Sorted by person and time, with each row joined to a survey that began `within` so long before it.

    The row must answer other questions, or repeat answers of the last minute. A survey keeps its first row's time
    and its earliest `opened_at`. It is `answered_at` the end of its last part.
    """
    # The rows of one moment go together first, or one of them might join the survey before.
    surveys = merge_twins(surveys, answers, pd.Timedelta(0)) if within else surveys
    surveys = surveys.sort_values(["participant_id", "time"], kind="stable")
    is_close = surveys.groupby("participant_id")["time"].diff() <= within
    if not is_close.any():
        return surveys
    given, times = surveys[answers].to_numpy(object, copy=True), surveys["time"].to_numpy("datetime64[us]")
    is_empty, given_at = pd.isna(given) | (given == ""), times[:, None].repeat(len(answers), axis=1)
    joins, is_a_part = np.arange(len(surveys)), np.zeros(len(surveys), bool)
    earlier: list[int] = []
    for row in np.flatnonzero(is_close).tolist():
        earlier = [one for one in earlier if times[row] - times[one] <= within] if is_close.iloc[row - 1] else [row - 1]
        for first in reversed(earlier):
            repeats = (given[first] == given[row]) & (times[row] - given_at[first] <= SAVED_TWICE_WITHIN)
            if (is_empty[first] | is_empty[row] | repeats).all():
                adds = is_empty[first] & ~is_empty[row]
                given[first, adds], given_at[first, adds], is_empty[first, adds] = given[row, adds], times[row], False
                joins[row], is_a_part[row] = first, adds.any()
                break
        else:
            earlier.append(row)

    merged = surveys.assign(**pd.DataFrame(given, surveys.index, answers).astype(surveys[answers].dtypes))
    for name, which in {"opened_at": "min", "answered_at": "max"}.items():
        if name in surveys and name not in answers:
            merged[name] = surveys[name].groupby(joins).transform(which)
    last_part = ends_of(surveys).where(is_a_part).groupby(joins).transform("max")
    is_first = joins == np.arange(len(surveys))
    is_late = (last_part > ends_of(merged)) & is_first
    if is_late.any() and "answered_at" not in answers:
        merged["answered_at"] = last_part.where(is_late, merged.get("answered_at"))
    return merged[is_first]
