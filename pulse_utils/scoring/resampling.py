"""The percentile bootstrap of balanced accuracy (Efron and Tibshirani, 1993), by entry or by person.

A survey, or a person, is drawn with all of its targets and systems at once. That pairs the systems, and gives the
mean over targets an interval that respects how the targets go together.
"""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pulse_utils.errors import warn
from pulse_utils.scoring.metrics import MIN_SURVEYS_PER_PERSON, outcomes

By = Literal["entry", "person"]
Metric = Literal["pooled", "per_person"]
Floats = NDArray[np.float64]

MEAN = "mean"
UNITS = {"entry": ["participant_id", "time"], "person": ["participant_id"]}
DRAWS_AT_ONCE = 1_000_000
DIGITS = 12  # A difference beyond these is rounding, and counts as none.


def intervals(
    predictions: pd.DataFrame, *, by: By, metric: Metric = "pooled", n_resamples: int = 10_000, seed: int = 0
) -> pd.DataFrame:
    """Each system's balanced accuracy `ba` for each target, with a 95% interval from `low` to `high`.

    With several targets, the target `mean` is their average. `metric` is as in `scoreboard`.
    """
    systems = list(predictions["system"].unique())
    targets, observed, resampled = _bootstrap(predictions, systems, by, metric, n_resamples, seed)
    rows = [
        (system, target, observed[row, column], *_percentiles(resampled[:, row, column]))
        for row, system in enumerate(systems)
        for column, target in enumerate(targets)
    ]
    return pd.DataFrame(rows, columns=["system", "target", "ba", "low", "high"])


def contrast(
    predictions: pd.DataFrame,
    system: str,
    against: str,
    *,
    by: By,
    metric: Metric = "pooled",
    n_resamples: int = 10_000,
    seed: int = 0,
) -> pd.DataFrame:
    """How far `system` is above `against` in balanced accuracy, for each target and for their `mean`.

    It is paired, on the `n` surveys of `n_people` that both answered. `n_failed` more were tried by both and failed
    in either. `low` and `high` bound a 95% interval. The test is one-sided: of B resamples, b show no advantage, and
    p = (b + 1) / (B + 1) (Phipson and Smyth, 2010). A resample that lacks one of the two classes is not counted.
    It warns if `n` is under half of either's surveys.
    """
    key = ["participant_id", "time", "target"]
    pair = predictions[predictions["system"].isin([system, against])]
    if system == against or pair.duplicated(["system", *key]).any():
        raise ValueError("predictions: a contrast needs two systems, each with one row for a survey and target.")
    _warn_of_little_overlap(pair, system, against)
    pair = pair[pair.duplicated(key, keep=False)]
    answered = (pair["status"] == "ok").groupby([pair[column] for column in key]).transform("all")
    targets, observed, resampled = _bootstrap(
        pair.assign(status=np.where(answered, "ok", "unpaired")), [system, against], by, metric, n_resamples, seed
    )
    survey, person = (pair.groupby(unit).ngroup() for unit in (UNITS["entry"], UNITS["person"]))
    rows = []
    for column, target in enumerate(targets):
        own = (pair["target"] == target) | (target == MEAN)
        scored, failed = own & answered, own & ~answered
        counts = survey[scored].nunique(), person[scored].nunique(), survey[failed].nunique()
        ba, ba_against = observed[:, column]
        gaps = (resampled[:, 0, column] - resampled[:, 1, column]).round(DIGITS)
        difference = round(ba - ba_against, DIGITS)
        rows.append((target, *counts, ba, ba_against, difference, *_percentiles(gaps), _p_value(gaps)))
    columns = ["target", "n", "n_people", "n_failed", "ba", "ba_against", "difference", "low", "high", "p"]
    return pd.DataFrame(rows, columns=columns)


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


def _percentiles(values: Floats) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    low, high = np.quantile(values, [0.025, 0.975]) if len(values) else (np.nan, np.nan)
    return low, high


def _p_value(gaps: Floats) -> float:
    gaps = gaps[~np.isnan(gaps)]
    return ((gaps <= 0).sum() + 1) / (len(gaps) + 1) if len(gaps) else np.nan


def _bootstrap(
    predictions: pd.DataFrame, systems: list[str], by: By, metric: Metric, n_resamples: int, seed: int
) -> tuple[list[str], Floats, Floats]:
    """The targets, the accuracies by system and target, and the same for each resample."""
    if (by, metric) not in [("entry", "pooled"), ("person", "pooled"), ("person", "per_person")]:
        raise ValueError(f"by={by!r}, metric={metric!r}: resample pooled by entry or person, and per_person by person.")
    if n_resamples < 1:
        raise ValueError(f"n_resamples is {n_resamples}. Make it at least 1.")
    targets = list(predictions["target"].unique())
    parts = _parts(_counts(predictions, systems, targets, UNITS[by]), metric)
    observed = _accuracy(parts.sum(axis=0))
    resampled = _accuracy(_resampled_sums(parts, n_resamples, seed))
    resampled[:, parts.any(axis=(-1, -2)).sum(axis=0) < 2] = np.nan  # One person has no spread to resample.
    if len(targets) < 2:
        return targets, observed, resampled
    observed, resampled = (np.append(ba, ba.mean(axis=-1, keepdims=True), axis=-1) for ba in (observed, resampled))
    return [*targets, MEAN], observed, resampled


def _counts(predictions: pd.DataFrame, systems: list[str], targets: list[str], unit: list[str]) -> Floats:
    """tp, fn, fp and tn, by unit, system and target. Units are sorted, so that the order of rows changes nothing."""
    cells = outcomes(predictions)
    scored = cells.any(axis="columns").to_numpy()
    rows = predictions[scored]
    units = rows.groupby(unit)
    system, target = pd.Index(systems).get_indexer(rows["system"]), pd.Index(targets).get_indexer(rows["target"])
    counts = np.zeros((units.ngroups, len(systems), len(targets), 4))
    np.add.at(counts, (units.ngroup(), system, target), cells.to_numpy(float)[scored])
    return counts


def _parts(counts: Floats, metric: Metric) -> Floats:
    """Either accuracy is a mean of ratios of sums over units. These are each unit's numerators and denominators."""
    tp, fn, fp, tn = np.moveaxis(counts, -1, 0)
    parts = np.stack([np.stack([tp, tp + fn], axis=-1), np.stack([tn, tn + fp], axis=-1)], axis=-2)
    if metric == "pooled":
        return parts
    own = _accuracy(parts)
    counted = (counts.sum(axis=-1) >= MIN_SURVEYS_PER_PERSON) & ~np.isnan(own)
    return np.stack([np.where(counted, own, 0), counted], axis=-1)[..., None, :]


def _accuracy(sums: Floats) -> Floats:
    return (sums[..., 0] / np.where(sums[..., 1] > 0, sums[..., 1], np.nan)).mean(axis=-1)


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
