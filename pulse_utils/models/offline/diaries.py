"""How the offline model reads a diary."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from pulse_utils.measures.clock import Floats
from pulse_utils.measures.history import DIARIES_COMPARED
from pulse_utils.measures.words import terms
from pulse_utils.tools.peers import fit_tfidf
from pulse_utils.tools.tool import Evidence

EVERY_TERM = partial(terms, filler=frozenset())  # A regression finds for itself which are filler.
PENALTY, N_FOLDS = 1.5, 5


class Words:
    """A ridge regression of each item's raw answer on TF-IDF, fitted on a `sample` of the surveys.

    Some people always write brightly. So a diary is weighed beside the mean reading of its writer's earlier ones, and
    it is the departure that tells of the moment. `held_out` and `held_out_earlier` give both for each training diary,
    as a new person's would be read: by a fit that left its writer out.
    """

    def __init__(self, surveys: pd.DataFrame, items: list[str], sample: pd.Index) -> None:
        surveys = surveys[surveys["diary"] != ""]
        self._names = [f"the diary's words on {item}" for item in items]
        self._earlier_names = [f"their earlier diaries' words on {item}" for item in items]
        self._read: dict[str, Floats] = {}  # A diary is read again at every turn and every later survey.
        self.held_out = pd.DataFrame(index=surveys.index, columns=self._names, dtype=float)

        people, is_fitted = surveys["participant_id"], surveys.index.isin(sample)
        n_folds = min(N_FOLDS, people[is_fitted].nunique())
        fitted = fit_tfidf(surveys["diary"][is_fitted].tolist(), EVERY_TERM, min_df=2) if n_folds > 1 else None
        self._vocabulary = fitted[0] if fitted else None
        if self._vocabulary is not None:
            words, answers = self._vocabulary.transform(surveys["diary"]), surveys[items].to_numpy(float)
            self._slopes = _slopes(words[is_fitted], answers[is_fitted])
            for known, new in GroupKFold(n_folds).split(words, groups=people):
                known = known[is_fitted[known]]
                self.held_out.iloc[new] = words[new] @ _slopes(words[known], answers[known])

        earlier = self.held_out.groupby(people).shift().groupby(people).rolling(DIARIES_COMPARED, min_periods=1)
        shrunk = earlier.sum() / (earlier.count() + 1)
        self.held_out_earlier = shrunk.droplevel(0).set_axis(self._earlier_names, axis="columns")

    def read(self, diary: str) -> Evidence:
        """What a `diary`'s words say of each item."""
        if not diary or self._vocabulary is None:
            return {}
        return dict(zip(self._names, self._reading(diary).tolist(), strict=True))

    def read_earlier(self, diaries: list[str]) -> Evidence:
        """With few of them, their mean is shrunk towards everyone's, which is 0."""
        written = [diary for diary in diaries if diary][-DIARIES_COMPARED:]
        if not written or self._vocabulary is None:
            return {}
        shrunk = np.sum([self._reading(diary) for diary in written], axis=0) / (len(written) + 1)
        return dict(zip(self._earlier_names, shrunk.tolist(), strict=True))

    def _reading(self, diary: str) -> Floats:
        if diary not in self._read and self._vocabulary is not None:
            self._read[diary] = (self._vocabulary.transform([diary]) @ self._slopes)[0]
        return self._read[diary]


def _slopes(words: sparse.csr_matrix, answers: Floats) -> Floats:
    """A column for each item. Answers are centred and there is no intercept, so unknown words say nothing."""
    slopes = np.zeros((words.shape[1], answers.shape[1]))
    for column, own in enumerate(answers.T):
        if (answered := ~np.isnan(own)).any():
            ridge = Ridge(PENALTY, fit_intercept=False, solver="lsqr", tol=1e-8)
            slopes[:, column] = ridge.fit(words[answered], own[answered] - own[answered].mean()).coef_
    return slopes
