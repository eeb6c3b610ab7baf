"""Binary targets from survey answers."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pulse_utils.study.config import StudyConfig

# The mean of three 0.7s is a hair under 0.7, and none of them is above it.
ROUNDING = 1e-9


def above(answers: ArrayLike, threshold: ArrayLike) -> NDArray[np.float64]:
    """1 if strictly above, 0 if not, and NaN if either is unknown."""
    difference = np.asarray(answers, dtype=float) - np.asarray(threshold, dtype=float)
    return np.where(np.isnan(difference), np.nan, difference > ROUNDING)


def running_mean(answers: ArrayLike) -> NDArray[np.float64]:
    """The mean of the answers before each one. NaN until there has been one."""
    answers = np.asarray(answers, dtype=float)
    total = np.concatenate([[0], np.nancumsum(answers)])[:-1]
    count = np.concatenate([[0], np.cumsum(~np.isnan(answers))])[:-1]
    return total / np.where(count > 0, count, np.nan)


def label_surveys(surveys: pd.DataFrame, config: StudyConfig, counted: pd.Series | None = None) -> pd.DataFrame:
    """Only the `counted` rows, by default all, make up a person's usual level."""
    rule = running_mean if config.state_rule == "running_mean" else config.state_rule
    by_person = (surveys if counted is None else surveys.where(counted)).groupby(surveys["participant_id"])
    targets = {
        target: surveys[item] if config.items[item].binary else above(surveys[item], by_person[item].transform(rule))
        for target, item in config.targets.items()
    }
    return pd.concat([surveys[["participant_id", "time"]].assign(**targets), surveys[config.scores]], axis="columns")
