"""Diaries as vectors."""

from collections.abc import Collection
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer


def fit_tfidf(texts: Collection[str], min_df: int = 1) -> tuple[TfidfVectorizer, Any] | None:
    """A vocabulary of words and word pairs, and the texts' vectors. None if they hold too few words."""
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=min_df)
    try:
        return vectorizer, vectorizer.fit_transform(texts)
    except ValueError:
        return None
