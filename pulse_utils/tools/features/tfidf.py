"""Diaries as vectors."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from pulse_utils.tools.clock import Floats, Ints


class Vocabulary:
    """Gives what the vectorizer's own `transform` would, whose checks take far longer than a diary does."""

    def __init__(self, fitted: TfidfVectorizer) -> None:
        self._terms_in, self._column, self._idf = fitted.build_analyzer(), fitted.vocabulary_, fitted.idf_

    def vector(self, text: str) -> tuple[Ints, Floats]:
        """The columns of the text's known terms, in order, and their weights."""
        counts = Counter(sorted(self._column[term] for term in self._terms_in(text) if term in self._column))
        columns = np.array(list(counts), int)
        weights = (np.log(list(counts.values())) + 1) * self._idf[columns]
        return columns, weights / np.sqrt(weights @ weights)


def fit_tfidf(texts: Collection[str], min_df: int = 1) -> tuple[Vocabulary, Any] | None:
    """A vocabulary of words and word pairs, and the texts' vectors. None if they hold too few words."""
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=min_df)
    try:
        vectors = vectorizer.fit_transform(texts)
    except ValueError:
        return None
    return Vocabulary(vectorizer), vectors
