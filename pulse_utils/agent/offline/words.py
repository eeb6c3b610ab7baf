"""The offline model's reading of a diary: what answers peers gave when they used its words."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from pulse_utils.agent.offline.evidence import Evidence
from pulse_utils.tools.clock import Floats
from pulse_utils.tools.features.tfidf import fit_tfidf

PENALTY = 1.5
N_FOLDS = 5


class Words:
    """A ridge regression of each item's raw answer on TF-IDF. Words tell of a level, and history says what is usual.

    `held_out` reads each training diary as a new person's would be read, by a fit that left its writer out.
    """

    def __init__(self, surveys: pd.DataFrame, items: list[str]) -> None:
        surveys = surveys[surveys["diary"] != ""]
        self._names = [f"the diary's words on {item}" for item in items]
        self.held_out = pd.DataFrame(index=surveys.index, columns=self._names, dtype=float)
        n_folds = min(N_FOLDS, surveys["participant_id"].nunique())
        fitted = fit_tfidf(surveys["diary"].tolist(), min_df=2) if n_folds > 1 else None
        self._vocabulary = fitted[0] if fitted else None
        if fitted:
            words, answers = fitted[1], surveys[items].to_numpy(float)
            self._slopes = _slopes(words, answers)
            for known, new in GroupKFold(n_folds).split(words, groups=surveys["participant_id"]):
                self.held_out.iloc[new] = words[new] @ _slopes(words[known], answers[known])

    def read(self, diary: str) -> Evidence:
        if not diary or self._vocabulary is None:
            return {}
        terms, weights = self._vocabulary.vector(diary)
        return dict(zip(self._names, (weights[:, None] * self._slopes[terms]).sum(axis=0).tolist(), strict=True))


def _slopes(words: sparse.csr_matrix, answers: Floats) -> Floats:
    """A column for each item. Answers are centred and there is no intercept, so unknown words say nothing."""
    slopes = np.zeros((words.shape[1], answers.shape[1]))
    for column, own in enumerate(answers.T):
        if (answered := ~np.isnan(own)).any():
            ridge = Ridge(PENALTY, fit_intercept=False, solver="lsqr", tol=1e-8)
            slopes[:, column] = ridge.fit(words[answered], own[answered] - own[answered].mean()).coef_
    return slopes
