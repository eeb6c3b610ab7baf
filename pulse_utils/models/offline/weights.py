"""One regularised additive model for each target: logistic for binary targets, ridge for scores."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dtrtri
from scipy.special import logit
from sklearn.linear_model import LogisticRegression, Ridge

from pulse_utils.measures.clock import Floats, Ints
from pulse_utils.study.config import StudyConfig
from pulse_utils.tools.tool import Evidence

CLIP_SD = 4
PROFILE = "profile"
# Before any data, one SD of a finding is expected to move the log-odds by about this much.
FIRST_SCALE = 0.05
# Near a probability of a half, a logistic model is least squares on a truth with an SD of 2.
TRUTH_SD = 2
ROUNDS = 8


class Weights:
    """Each output is `intercept` plus a contribution from each piece of evidence. What is unknown adds nothing.

    `evidence` has a row for each training survey. Its columns have two levels: the source, and the name.
    """

    def __init__(self, config: StudyConfig, evidence: pd.DataFrame, labels: pd.DataFrame) -> None:
        self.outputs = [*config.targets, *config.scores]
        is_flag = (evidence.min() == 1) & (evidence.max() == 1)
        table = evidence.loc[:, is_flag | (evidence.std() > 1e-9)].sort_index(axis="columns")
        is_flag = is_flag[table.columns]
        self._column = {name: position for position, (_, name) in enumerate(table.columns)}
        self._centre = table.mean().mask(is_flag, 0).to_numpy()
        self._unit = table.std().mask(is_flag, 0.5).to_numpy()

        design, fits = np.nan_to_num(self._scaled(table.to_numpy(), slice(None))), []
        for output in self.outputs:
            item = config.targets.get(output, output)
            groups = [f"{source} {bool({item, output, f'{item}_state'} & set(name.split()))}" for source, name in table]
            # A state compares a person with themselves, so their profile could only tell people apart.
            used = np.array(
                [source != PROFILE or output == item or not config.variables[item].is_personal for source, _ in table],
                bool,
            )
            groups = pd.factorize(pd.Series(groups, dtype=str))[0]
            fits.append(_fit(design * used, groups, labels[output].to_numpy(), output, config))
        self.intercept = np.array([intercept for intercept, _ in fits])
        self._slopes = np.column_stack([slopes for _, slopes in fits])

        rates = labels[list(config.targets)].mean().fillna(0.5).to_numpy()
        # Predicting 1 above the base rate, not above a half, is the best rule for balanced accuracy.
        self.threshold = np.where((rates > 0) & (rates < 1), logit(rates), 0)
        self.untrained = [output for output in self.outputs if labels[output].isna().all()]

    def _weighed(self, names: Iterable[str]) -> tuple[list[str], Ints]:
        weighed = [name for name in names if name in self._column]
        return weighed, np.fromiter(map(self._column.__getitem__, weighed), int)

    def _scaled(self, values: Floats, columns: Ints | slice) -> Floats:
        return ((values - self._centre[columns]) / self._unit[columns]).clip(-CLIP_SD, CLIP_SD)

    def contributions(self, evidence: Evidence) -> tuple[list[str], Floats]:
        """The evidence that has a weight, and a row for each: what it adds to every output."""
        names, columns = self._weighed(evidence)
        scaled = self._scaled(np.array([evidence[name] for name in names]), columns)
        return names, scaled[:, None] * self._slopes[columns]

    def added_by(self, evidence: pd.DataFrame) -> Floats:
        """What each row of named evidence adds to every output."""
        names, columns = self._weighed(evidence)
        return np.nan_to_num(self._scaled(evidence[names].to_numpy(float), columns)) @ self._slopes[columns]


def _fit(design: Floats, groups: Ints, truth: Floats, output: str, config: StudyConfig) -> tuple[float, Floats]:
    answered = ~np.isnan(truth)
    design, truth, flat = design[answered], truth[answered], np.zeros(design.shape[1])
    if len(set(truth)) < 2 or not len(flat):
        if output in config.scores:
            return truth.mean() if len(truth) else sum(config.items[output].bounds) / 2, flat
        return logit((truth.sum() + 1) / (len(truth) + 2)), flat
    scales = _prior_scales(design, groups, truth)
    if output in config.scores:
        ridge = Ridge(alpha=TRUTH_SD**2).fit(design * scales, truth)
        return ridge.intercept_, ridge.coef_ * scales
    model = LogisticRegression(tol=1e-6, max_iter=2000).fit(design * scales, truth)
    return model.intercept_[0], model.coef_[0] * scales


def _prior_scales(design: Floats, groups: Ints, truth: Floats) -> Floats:
    """How large each group's weights are likely to be, learnt by MacKay's (1992) updates for Bayesian least squares.

    So a hundred weak findings cannot drown one strong one, whichever source that comes from in this study.
    """
    centred = design - design.mean(axis=0)
    precision = centred.T @ centred / TRUTH_SD**2
    pull = centred.T @ (truth - truth.mean()) / truth.std() / TRUTH_SD
    variance = np.full(len(groups), FIRST_SCALE**2)
    for _ in range(ROUNDS):
        root, _ = dtrtri(np.linalg.cholesky(precision + np.diag(1 / variance)), lower=True)  # of the covariance
        determined = 1 - (root**2).sum(axis=0) / variance
        squares = np.bincount(groups, (root.T @ (root @ pull)) ** 2)
        variance = ((squares + FIRST_SCALE**2) / (np.bincount(groups, determined) + 1))[groups]
    return np.sqrt(variance)
