"""Binary targets from survey answers."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pulse_utils.study.config import StudyConfig
from pulse_utils.study.items import Item

# The mean of three 0.7s is a hair under 0.7, and none of them is above it.
ROUNDING = 1e-9


def above(answers: ArrayLike, threshold: ArrayLike) -> NDArray[np.float64]:
    """1 if strictly above, 0 if not, and NaN if either is unknown."""
    difference = np.asarray(answers, dtype=float) - np.asarray(threshold, dtype=float)
    return np.where(np.isnan(difference), np.nan, difference > ROUNDING)


def states_of(item: Item, answers: ArrayLike, usual: ArrayLike) -> NDArray[np.float64]:
    """An item's binary target. The person's `usual` level counts only where there is no cut-off."""
    return above(answers, usual if item.is_personal else item.above or 0)


def running_mean(answers: ArrayLike) -> NDArray[np.float64]:
    """The mean of the answers before each one. NaN until there has been one."""
    answers = np.asarray(answers, dtype=float)
    total = np.concatenate([[0], np.nancumsum(answers)])[:-1]
    count = np.concatenate([[0], np.cumsum(~np.isnan(answers))])[:-1]
    return total / np.where(count > 0, count, np.nan)


def running_chance(surveys: pd.DataFrame, config: StudyConfig, targets: Collection[str]) -> pd.Series:
    """Under `running_mean`: the chance that all the targets are true at each survey, if order meant nothing.

    The line that an answer must pass is known beforehand, so a low one makes a yes likely, even in shuffled answers.
    Any answer that the person has still to give could then come next, so this is the share of those that would pass.
    """
    names = [config.targets[target] for target in targets]
    chance = pd.Series(np.nan, surveys.index)
    for _, own in surveys.groupby("participant_id"):
        is_to_come = np.triu(np.ones((len(own), len(own)), bool)) & own[names].notna().all(axis="columns").to_numpy()
        passes = is_to_come.copy()
        for name in names:
            passes &= states_of(config.variables[name], own[name], running_mean(own[name])[:, None]) == 1
        chance[own.index] = passes.sum(axis=1) / is_to_come.sum(axis=1).clip(min=1)
    return chance


def label_surveys(surveys: pd.DataFrame, config: StudyConfig, counted: pd.Series | None = None) -> pd.DataFrame:
    """Only the `counted` rows, by default all, make up a person's usual level."""
    rule = running_mean if config.state_rule == "running_mean" else config.state_rule
    by_person = (surveys if counted is None else surveys.where(counted)).groupby(surveys["participant_id"])
    targets = {}
    for target, name in config.targets.items():
        item = config.variables[name]
        targets[target] = states_of(item, surveys[name], by_person[name].transform(rule) if item.is_personal else 0)
    return pd.concat([surveys[["participant_id", "time"]].assign(**targets), surveys[config.scores]], axis="columns")
