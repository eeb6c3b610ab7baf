"""Intervals and tests for balanced accuracy, by person or by entry.

By person, each is left out in turn: the jackknife, with Student's t on one degree of freedom fewer than there are
people. For a mean over people that is the ordinary t-test, and it keeps its level in a small study. By entry is the
paper's percentile bootstrap of single surveys (Efron and Tibshirani, 1993), which takes them for independent.

A person, or a survey, goes with all of its targets and systems at once. That pairs the systems, and gives the mean
over targets an interval that respects how the targets go together.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from pulse_utils.errors import warn
from pulse_utils.scoring.metrics import outcomes, per_person

By = Literal["entry", "person"]
Metric = Literal["pooled", "per_person"]
Floats = NDArray[np.float64]

MEAN = "mean"
UNITS = {"entry": ["participant_id", "time"], "person": ["participant_id"]}
DRAWS_AT_ONCE = 1_000_000
DIGITS = 12  # A difference beyond these is rounding, and counts as none.
BEYOND = ["beyond", "beyond_low", "beyond_high", "beyond_p"]


@dataclass(frozen=True)
class Estimate:
    """A figure from `n` people or surveys, and the same figure from each of their `resamples`."""

    value: float
    resamples: Floats
    n: int
    by: By

    def __sub__(self, other: "Estimate") -> "Estimate":
        value, resamples = round(self.value - other.value, DIGITS), (self.resamples - other.resamples).round(DIGITS)
        return Estimate(value, resamples, min(self.n, other.n), self.by)

    def tested(self) -> tuple[float, float, float, float]:
        """The figure, its 95% interval, and the one-sided p that it is above zero."""
        known = self.resamples[~np.isnan(self.resamples)]
        if self.n < 2 or not len(known):
            return self.value, np.nan, np.nan, np.nan
        if self.by == "entry":
            low, high = np.quantile(known, [0.025, 0.975])
            return self.value, low, high, ((known <= 0).sum() + 1) / (len(known) + 1)
        error = np.sqrt((self.n - 1) / self.n * ((self.resamples - self.value).round(DIGITS) ** 2).sum())
        if error == 0:  # Everyone has the same figure, so only their number can speak for it.
            p = 0.5**self.n if self.value > 0 else 1.0
            bound = self.value if self.value == 0 or self.n >= 5 else np.nan
            return self.value, bound, bound, p
        reach = stdtrit(self.n - 1, 0.975) * error
        return self.value, self.value - reach, self.value + reach, stdtr(self.n - 1, -self.value / error)


def mean_interval(values: pd.Series, people: pd.Series | None = None) -> tuple[float, float]:
    """The 95% interval, by person, of the mean of some values. Without `people`, each value is one person's."""
    total, n = (
        values.groupby(np.arange(len(values)) if people is None else people).agg(["sum", "count"]).to_numpy(float).T
    )
    total, n = total[n > 0], n[n > 0]
    if len(n) < 2:
        return np.nan, np.nan
    return Estimate(total.sum() / n.sum(), (total.sum() - total) / (n.sum() - n), len(n), "person").tested()[1:3]


def intervals(
    predictions: pd.DataFrame, *, by: By, metric: Metric = "pooled", n_resamples: int = 10_000, seed: int = 0
) -> pd.DataFrame:
    """Each system's balanced accuracy `ba` in `predictions`, by target, with a 95% interval from `low` to `high`.

    `shuffled` is its chance level, and `beyond` how far it is above that, with an interval and a one-sided p.
    With several targets, the target `mean` is their average. `metric` is as in `scoreboard`. `n_resamples` and `seed`
    are for the bootstrap by entry.
    """
    systems = list(predictions["system"].unique())
    targets, estimates = _estimates(predictions, systems, by, metric, n_resamples, seed)
    rows = []
    for system in systems:
        for target in targets:
            real, shuffled = estimates[system, target]
            rows.append(
                (system, target, *np.clip(real.tested()[:3], 0, 1), shuffled.value, *(real - shuffled).tested())
            )
    return pd.DataFrame(rows, columns=["system", "target", "ba", "low", "high", "shuffled", *BEYOND])


def contrast(
    predictions: pd.DataFrame,
    system: str,
    against: str,
    *,
    by: By,
    metric: Metric = "pooled",
    n_resamples: int = 10_000,
    seed: int = 0,
    paired: bool = True,
) -> pd.DataFrame:
    """How far `system` is above `against` in balanced accuracy, for each target and for their `mean`.

    If `paired`, it is on the `n` surveys of `n_people` that both answered, and `n_failed` more were tried by both and
    failed in either. It warns if `n` is under half of either's surveys. Otherwise the two are groups of surveys.

    `low` and `high` bound the `difference`, and `p` is one-sided. By entry, b of B resamples show no advantage, and
    p = (b + 1) / (B + 1) (Phipson and Smyth, 2010). `shuffled` is the difference between the two chance levels, and
    `beyond` is what is left over that, with its own interval and p. It `is_clear` if that interval excludes zero and
    the higher system is above its chance level, since a lead over a system that is worse than guessing is no gain.

    `predictions`, `by`, `metric`, `n_resamples` and `seed` are as in `intervals`.
    """
    key = ["participant_id", "time", "target"]
    pair = predictions[predictions["system"].isin([system, against])]
    if system == against or pair.duplicated(["system", *key]).any():
        raise ValueError("predictions: a contrast needs two systems, each with one row for a survey and target.")
    if paired:
        _warn_of_little_overlap(pair, system, against)
        pair = pair[pair.duplicated(key, keep=False)]
    answered = (pair["status"] == "ok").groupby([pair[column] for column in key]).transform("all")
    targets, estimates = _estimates(
        pair.assign(status=np.where(answered, "ok", "unpaired")), [system, against], by, metric, n_resamples, seed
    )
    survey, person = (pair.groupby(unit).ngroup() for unit in (UNITS["entry"], UNITS["person"]))
    rows = []
    for target in targets:
        own = (pair["target"] == target) | (target == MEAN)
        scored, failed = own & answered, own & ~answered
        counts = survey[scored].nunique(), person[scored].nunique(), survey[failed].nunique()
        (first, first_chance), (second, second_chance) = estimates[system, target], estimates[against, target]
        difference, shuffled = first - second, first_chance - second_chance
        beyond, low, high, p = (difference - shuffled).tested()
        higher = first - first_chance if beyond > 0 else second - second_chance
        is_clear = (low > 0 or high < 0) and higher.tested()[1] > 0
        tests = *difference.tested(), shuffled.value, beyond, low, high, p, is_clear
        rows.append((target, *counts, first.value, second.value, *tests))
    columns = ["target", "n", "n_people", "n_failed", "ba", "ba_against", "difference", "low", "high", "p"]
    return pd.DataFrame(rows, columns=[*columns, "shuffled", *BEYOND, "is_clear"])


def _warn_of_little_overlap(pair: pd.DataFrame, system: str, against: str) -> None:
    surveys = pair[["system", *UNITS["entry"]]].drop_duplicates()
    n, n_against = ((surveys["system"] == name).sum() for name in (system, against))
    answered = pair.loc[pair["status"] == "ok", surveys.columns].drop_duplicates()
    n_shared = answered.duplicated(UNITS["entry"]).sum()
    lead = f"{system} has {n:,} surveys and {against} has {n_against:,}, but both answered"
    if n_shared == 0:
        warn(f"{lead} none. There is no contrast.")
    elif n_shared < max(n, n_against) / 2:
        warn(f"{lead} only {n_shared:,}. The contrast speaks for those alone.")


def _estimates(
    predictions: pd.DataFrame, systems: list[str], by: By, metric: Metric, n_resamples: int, seed: int
) -> tuple[list[str], dict[tuple[str, str], list[Estimate]]]:
    """The targets, and for each system and target its accuracy and its chance level."""
    if (by, metric) not in [("entry", "pooled"), ("person", "pooled"), ("person", "per_person")]:
        raise ValueError(f"by={by!r}, metric={metric!r}: resample pooled by entry or person, and per_person by person.")
    if n_resamples < 1:
        raise ValueError(f"n_resamples is {n_resamples}. Make it at least 1.")
    targets = list(predictions["target"].unique())
    parts = _parts(predictions, systems, targets, UNITS[by], metric)
    total, n = parts.sum(axis=0), parts[:, :, :, 0].any(axis=(-1, -2)).sum(axis=0)
    observed = _accuracy(total)
    resampled = _accuracy(_resampled_sums(parts, n_resamples, seed) if by == "entry" else total - parts)

    def estimate(row: int, columns: list[int], kind: int) -> Estimate:
        resamples = resampled[:, row, :, kind][:, columns].mean(axis=1)
        return Estimate(observed[row, columns, kind].mean(), resamples, n[row, columns].min(), by)

    averaged = {target: [column] for column, target in enumerate(targets)}
    averaged |= {MEAN: list(range(len(targets)))} if len(targets) > 1 else {}
    return list(averaged), {
        (system, target): [estimate(row, columns, kind) for kind in (0, 1)]
        for row, system in enumerate(systems)
        for target, columns in averaged.items()
    }


def _parts(
    predictions: pd.DataFrame, systems: list[str], targets: list[str], unit: list[str], metric: Metric
) -> Floats:
    """Either accuracy is a mean of ratios of sums over units. These are each unit's numerators and denominators.

    The axes are unit, system, target, whether shuffled, ratio, and numerator or denominator.
    """
    if metric == "per_person":
        rows = per_person(predictions)
        ratios = [[[rows[name], np.ones(len(rows))]] for name in ("ba", "shuffled")]
    else:
        rows = predictions[predictions["status"] == "ok"]
        cells = (outcomes(rows, shuffled).to_numpy(float).T for shuffled in (False, True))
        ratios = [[[tp, tp + fn], [tn, tn + fp]] for tp, fn, fp, tn in cells]
    each_row, units = (
        np.moveaxis(np.array(ratios, float), -1, 0),
        rows.groupby(unit),
    )  # sorted, whatever the rows' order
    system, target = pd.Index(systems).get_indexer(rows["system"]), pd.Index(targets).get_indexer(rows["target"])
    parts = np.zeros((units.ngroups, len(systems), len(targets), *each_row.shape[1:]))
    np.add.at(parts, (units.ngroup(), system, target), each_row)
    return parts


def _accuracy(sums: Floats) -> Floats:
    return (sums[..., 0] / np.where(sums[..., 1] > 1e-9, sums[..., 1], np.nan)).mean(axis=-1)


def _resampled_sums(parts: Floats, n_resamples: int, seed: int) -> Floats:
    """A resample is how often each unit was drawn, so a matrix product sums many resamples at once."""
    n, rng = len(parts), np.random.default_rng(seed)
    sums = np.zeros((n_resamples, *parts.shape[1:]))
    step = max(1, DRAWS_AT_ONCE // max(n, 1))
    for first in range(0, n_resamples if n else 0, step):
        size = min(step, n_resamples - first)
        times_drawn = np.array([np.bincount(draw, minlength=n) for draw in rng.integers(n, size=(size, n))], float)
        sums[first : first + size] = np.tensordot(times_drawn, parts, axes=1)
    return sums
