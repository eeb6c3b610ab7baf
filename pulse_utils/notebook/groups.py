"""Keeping small groups of people out of what is shareable."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pulse_utils.runs import Experiment

WITHHELD = "withheld"
COUNTS = ("people", "n_people")
# Labels that tell results apart, and do not divide the people.
NOT_GROUPS = {"system", "run", "model", "rule", "hidden", "target", "item", "stream", "study", "data"}
NOT_GROUPS |= {"question", "comparison", "way", "term", "measure", "window"}
OF_SINGLE_PEOPLE = "it is of single people. Show groups of them instead"
IN_COLUMNS = "PULSE cannot tell that each {} has enough people in every row. Put it in the rows, and not the columns"
UNCOUNTED = (
    "PULSE cannot tell how many people are in each {}. Give it a column people, or pass the rows that it was made from "
    "as of=rows"
)


def of_enough(
    experiment: Experiment, rows: pd.DataFrame, *group: str, n: int | None = None, parts: bool = False
) -> pd.DataFrame:
    """Only the `rows` whose `group`, by those columns, holds `n` people: by default, as many as may be shown.

    With `parts`, the last column divides a whole that is shown too. A small part could be found by subtraction, so
    the next smallest is left out with it, unless the parts left out hold enough people together.
    """
    n = n or experiment.smallest_group
    sizes = rows.groupby(list(group))["participant_id"].transform("nunique")
    is_shown = (sizes >= n).to_numpy(copy=True)
    wholes = rows.groupby(list(group[:-1]) or np.zeros(len(rows))).indices.values() if parts else ()
    for whole in wholes:
        hidden, shown = whole[~is_shown[whole]], whole[is_shown[whole]]
        if 0 < rows["participant_id"].iloc[hidden].nunique() < n and len(shown):
            part = rows[group[-1]].to_numpy()[shown]
            is_shown[shown[part == part[sizes.to_numpy()[shown].argmin()]]] = False
    return rows[is_shown]


def too_few(experiment: Experiment, count: Any, of: Any = None) -> Any:
    """Whether a count of people is too small to show, or leaves too few `of` a larger number. Zero is safe."""
    is_small = (count > 0) & (count < experiment.smallest_group)
    return is_small if of is None else is_small | too_few(experiment, of - count)


def names_anyone(experiment: Experiment, texts: Iterable[object]) -> bool:
    """Whether one of some `texts` is an id, or names the column of ids. A mere number may be anything."""
    ids = {one for one in experiment.study.participants["participant_id"] if not one.isdigit()}
    return not {*ids, "participant_id"}.isdisjoint(map(str, texts))


def fit_to_share(experiment: Experiment, table: pd.DataFrame, of: pd.DataFrame | None) -> tuple[pd.DataFrame, str]:
    """What may be shared of a `table`, and why any rows of it may not.

    Each row's people are counted in the rows that it is `of`, by its own column `people`, or else in the study.
    """
    labels, counts = _row_labels(table), [name for name in table if name in COUNTS]
    if _is_of_single_people(experiment, table, labels):
        return table[:0], OF_SINGLE_PEOPLE

    # What divides the people, down the rows and across the columns. Rows with no label may be anyone's.
    groups = [name for name in list(labels) or ["row"] * (len(table) > 1) if name not in NOT_GROUPS]
    across = [name for name in table.columns.names if isinstance(name, str) and name not in NOT_GROUPS]
    if of is None and (across or (groups and not counts)):
        of = experiment.surveys.merge(experiment.study.participants, on="participant_id", suffixes=("", "_"))
    if across and not _are_all_large(experiment, of, [*groups, *across]):
        return table[:0], IN_COLUMNS.format(" and ".join(across))

    if of is not None and set(groups) <= set(of):
        is_shown = _has_enough_rows(experiment, labels, groups, of)
    elif counts:
        is_shown = _has_enough_people(experiment, table[counts[0]], are_parts=not labels.empty and bool(groups))
    elif groups:
        return table[:0], UNCOUNTED.format(" and ".join(groups))
    else:
        return table, ""
    why = f"a group has fewer than {experiment.smallest_group} people, or would give away one that has"
    return _without_telling_counts(experiment, table[is_shown], counts), "" if is_shown.all() else why


def _is_of_single_people(experiment: Experiment, table: pd.DataFrame, labels: pd.DataFrame) -> bool:
    headings = [*table.columns.names, *table, *table.index.names]
    texts = [*headings, *table.index, *labels.to_numpy().flat, *table.to_numpy().flat]
    return "diary" in headings or names_anyone(experiment, texts)


def _without_telling_counts(experiment: Experiment, table: pd.DataFrame, counts: list[str]) -> pd.DataFrame:
    """A count of nearly everyone would tell of the few others."""
    n_evaluated = experiment.surveys["participant_id"].nunique()
    for name in counts:
        is_telling = too_few(experiment, pd.to_numeric(table[name], "coerce").astype(float), n_evaluated)
        table = table.assign(**{name: table[name].convert_dtypes().astype(object).mask(is_telling, WITHHELD)})
    return table


def _row_labels(table: pd.DataFrame) -> pd.DataFrame:
    """The named levels of its index, or else its columns of text."""
    if any(table.index.names):
        return pd.DataFrame(
            {str(name): table.index.get_level_values(n) for n, name in enumerate(table.index.names) if name}
        )
    texts = table.select_dtypes(exclude=["number", "bool"]).items()
    return pd.DataFrame(
        {str(name[0] if isinstance(name, tuple) else name): column for name, column in texts}, table.index
    )


def _are_all_large(experiment: Experiment, rows: pd.DataFrame, by: list[str]) -> bool:
    """False too if the `rows` lack one of these columns."""
    return set(by) <= set(rows) and len(of_enough(experiment, rows, *by)) == len(rows.dropna(subset=by))


def _has_enough_rows(experiment: Experiment, labels: pd.DataFrame, groups: list[str], of: pd.DataFrame) -> np.ndarray:
    """For each row of `labels`, whether enough people have those labels in the rows that it is `of`."""
    by = ["whole", *(name for name in labels if name in of and name not in groups), *groups]
    shown = of_enough(experiment, of.assign(whole=0), *by, parts=bool(groups))
    wanted, kept = (pd.MultiIndex.from_frame(rows[by].astype(str)) for rows in (labels.assign(whole=0), shown))
    return wanted.isin(kept)


def _has_enough_people(experiment: Experiment, people: pd.Series, are_parts: bool) -> np.ndarray:
    """The same from each row's count of `people`, who are taken to be in no other row. What is no count is too few."""
    counts = pd.to_numeric(people.mask(people.isin([WITHHELD]), 0), "coerce").astype(float)
    counts = counts.where((counts >= 0) & (counts % 1 == 0), 1).to_numpy(int)
    each = pd.DataFrame({"row": np.arange(len(counts)).repeat(counts)}).reset_index(names="participant_id")
    return (counts == 0) | np.isin(range(len(counts)), of_enough(experiment, each, "row", parts=are_parts)["row"])
