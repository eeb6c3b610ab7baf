"""One regularised additive model for each target: logistic for binary targets, ridge for scores."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit
from sklearn.linear_model import LogisticRegression, Ridge

from pulse_utils.agent.offline.evidence import Evidence
from pulse_utils.study.config import StudyConfig
from pulse_utils.tools.clock import Floats
from pulse_utils.tools.peers import fit_tfidf

# Under a unit penalty, these are the prior SD of the log-odds for one SD of a finding, and for a flag.
FINDING_SCALE, FLAG_SCALE = 0.1, 0.3
CLIP_SD = 4
SCORE_PENALTY = 4  # what the unit penalty of a logistic model comes to for least squares


class Weights:
    """Each output is `intercept` plus a contribution from each piece of evidence. What is unknown adds nothing."""

    def __init__(self, config: StudyConfig, rows: Sequence[Evidence], diaries: list[str], labels: pd.DataFrame) -> None:
        self.outputs = [*config.targets, *config.scores]
        table = pd.DataFrame(list(rows)).sort_index(axis="columns")
        is_flag = (table.min() == 1) & (table.max() == 1)
        table = table.loc[:, is_flag | (table.std() > 1e-9)]
        is_flag = is_flag[table.columns]
        self._column = {name: position for position, name in enumerate(table.columns)}
        self._centre = table.mean().mask(is_flag, 0).to_numpy()
        self._scale = (FINDING_SCALE / table.std()).mask(is_flag, FLAG_SCALE).to_numpy()
        fitted = fit_tfidf(diaries, min_df=2)
        self._vectorizer = fitted[0] if fitted else None
        words = fitted[1] if fitted else sparse.csr_matrix((len(rows), 0))

        findings = np.nan_to_num(self._scaled(table.to_numpy(), slice(None)))
        design = sparse.hstack([sparse.csr_matrix(findings), words], format="csr")
        fits = [_fit(design, labels[output].to_numpy(), output, config) for output in self.outputs]
        self.intercept = np.array([intercept for intercept, _ in fits])
        self._on_findings, self._on_words = np.split(
            np.column_stack([slopes for _, slopes in fits]), [len(self._column)]
        )

        rates = labels[list(config.targets)].mean().fillna(0.5).to_numpy()
        # Predicting 1 above the base rate, not above a half, is the best rule for balanced accuracy.
        self.threshold = np.where((rates > 0) & (rates < 1), logit(rates), 0)
        self.untrained = [output for output in self.outputs if labels[output].isna().all()]

    def _scaled(self, values: Floats, columns: list[int] | slice) -> Floats:
        limit = CLIP_SD * FINDING_SCALE
        return ((values - self._centre[columns]) * self._scale[columns]).clip(-limit, limit)

    def contributions(self, evidence: Evidence) -> tuple[list[str], Floats]:
        """The evidence that has a weight, and a row for each: what it adds to every output."""
        names = [name for name in evidence if name in self._column]
        columns = [self._column[name] for name in names]
        scaled = self._scaled(np.array([evidence[name] for name in names]), columns)
        return names, scaled[:, None] * self._on_findings[columns]

    def from_diary(self, diary: str) -> Floats:
        if not diary or self._vectorizer is None:
            return np.zeros(len(self.outputs))
        return (self._vectorizer.transform([diary]) @ self._on_words)[0]


def _fit(design: sparse.csr_matrix, truth: Floats, output: str, config: StudyConfig) -> tuple[float, Floats]:
    answered = ~np.isnan(truth)
    design, truth, flat = design[answered], truth[answered], np.zeros(design.shape[1])
    if output in config.scores:
        if not len(truth):
            return sum(config.items[output].bounds) / 2, flat
        ridge = Ridge(alpha=SCORE_PENALTY, solver="lsqr", tol=1e-8).fit(design, truth)
        return ridge.intercept_, ridge.coef_
    if len(set(truth)) < 2:
        return logit((truth.sum() + 1) / (len(truth) + 2)), flat
    model = LogisticRegression(tol=1e-6, max_iter=2000).fit(design, truth)
    return model.intercept_[0], model.coef_[0]
