"""Keeping small groups of people out of what is shareable."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pulse_utils.notebook.sections import Sections
from pulse_utils.runs import Experiment

WITHHELD = "withheld"
COUNTS = ("people", "n_people")
# Labels that tell results apart, and do not divide the people.
NOT_GROUPS = {"system", "run", "model", "rule", "hidden", "target", "item", "stream", "study", "data"}
NOT_GROUPS |= {"question", "comparison", "way", "term", "measure", "window"}
OF_SINGLE_PEOPLE = "it is of single people. Show groups of them instead"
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
    texts = table.select_dtypes(exclude=["number", "bool"])
    labels = [name for name in table.index.names if name] or [name for name in texts if isinstance(name, str)]
    flat = table.index.to_frame() if any(table.index.names) else table
    words = [*table.columns.names, *table, *labels]
    if "diary" in words or names_anyone(experiment, [*words, *table.index, *flat.to_numpy().flat]):
        return table[:0], OF_SINGLE_PEOPLE

    counts = [name for name in table if name in COUNTS]
    groups = [name for name in labels or ["row"] * (len(table) > 1) if name not in NOT_GROUPS]
    if of is None and not counts and groups:
        known = experiment.surveys.merge(experiment.study.participants, on="participant_id", suffixes=("", "_"))
        of = known if set(groups) <= set(known) else None
    if of is not None and set(groups) <= set(of):
        by = ["whole", *(name for name in labels if name in of and name not in groups), *groups]
        shown = of_enough(experiment, of.assign(whole=0), *by, parts=bool(groups))
        is_shown = _keys(flat.assign(whole=0)[by]).isin(_keys(shown[by]))
    elif counts:
        is_shown = _has_enough(experiment, pd.to_numeric(table[counts[0]], "coerce"), bool(labels and groups))
    elif groups and (Sections.is_divided or of is not None):  # An older notebook has left small groups out by itself.
        return table[:0], UNCOUNTED.format(" and ".join(groups))
    else:
        is_shown = np.ones(len(table), bool)

    table, n_evaluated = table[is_shown], experiment.surveys["participant_id"].nunique()
    for name in counts:
        is_telling = too_few(experiment, pd.to_numeric(table[name], "coerce").astype(float), n_evaluated)
        table = table.assign(**{name: table[name].convert_dtypes().astype(object).mask(is_telling, WITHHELD)})
    why = f"a group has fewer than {experiment.smallest_group} people, or would give away one that has"
    return table, "" if is_shown.all() else why


def _keys(labels: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(labels.astype(str))


def _has_enough(experiment: Experiment, people: pd.Series, are_parts: bool) -> np.ndarray:
    """As `of_enough`, from counts alone."""
    counts = people.fillna(0).to_numpy(float)
    is_shown = ~too_few(experiment, counts)
    others = np.flatnonzero(is_shown & (counts > 0))
    if are_parts and too_few(experiment, counts[~is_shown].sum()) and len(others):
        is_shown[others[counts[others].argmin()]] = False
    return is_shown
