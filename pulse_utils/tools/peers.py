"""The peers: other participants, who count as an earlier, finished study."""

import math
from collections.abc import Collection
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from pulse_utils.measures.clock import Floats, instants
from pulse_utils.measures.fingerprints import Reference, best, survey_fingerprints
from pulse_utils.measures.past import Access, Past
from pulse_utils.study import Study
from pulse_utils.workers import Workers


def fit_tfidf(texts: Collection[str], min_df: int = 1) -> tuple[TfidfVectorizer, Any] | None:
    """A vocabulary of words and word pairs, and the texts' vectors. None if they hold too few words."""
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=min_df)
    try:
        return vectorizer, vectorizer.fit_transform(texts)
    except ValueError:
        return None


class PeerPool:
    """The answered surveys of some participants. Vocabulary, scaling and base rates come from these alone.

    Unless they may be `quoted`, their diaries are searched and never shown.
    """

    def __init__(
        self, study: Study, participants: Collection[str], access: Access | None = None, quoted: bool = True
    ) -> None:
        self.quoted = quoted
        self._study, self._access = study, Access(streams=access.streams if access else None)
        self.participants = frozenset(participants)
        rows = study.is_answered & study.surveys["participant_id"].isin(self.participants)
        self.surveys = study.surveys[rows]
        outcomes = study.labels[rows].drop(columns=["participant_id", "time"])
        self.base_rates: dict[str, float] = outcomes.mean().dropna().to_dict()  # for a score, its mean
        self.score_sds: dict[str, float] = outcomes[study.config.scores].std().dropna().to_dict()
        self._outcomes, self._outcome_names = outcomes.to_numpy(float), list(outcomes.columns)
        self._owner, owners = pd.factorize(self.surveys["participant_id"])
        self._owners: list[str] = list(owners)
        self._times, self._diaries = instants(self.surveys["time"]), self.surveys["diary"].tolist()
        self._can_sense = len(self._owners) > 0 and self._access.streams != ()
        self._zones = {person: study.person(person)["timezone"] for person in self._owners}

    def prepared(self, workers: Workers | None = None) -> Self:
        """With its indexes built now, and not at the first search."""
        if self._can_sense and "reference" not in vars(self):
            self.reference = self._build_reference(workers or Workers())
        _ = self._text
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets the finished indexes, and none of the peers' raw events."""
        return vars(self.prepared()) | {"_study": None, "surveys": self.surveys[[]]}

    def __len__(self) -> int:
        return len(self.surveys)

    def case(self, row: int) -> tuple[str, pd.Timestamp, str, dict[str, float]]:
        """Whose survey it was, its local time, its diary, and its answered outcomes."""
        outcomes = zip(self._outcome_names, self._outcomes[row].tolist(), strict=True)
        answered = {name: value for name, value in outcomes if not math.isnan(value)}
        person = self._owners[self._owner[row]]
        local = pd.Timestamp(self._times[row], unit="us", tz=self._zones[person])
        return person, local, self._diaries[row], answered

    def by_text(self, query: str, top_k: int, asking: str) -> dict[int, float]:
        """The rows whose diaries are most like the query, with their similarity."""
        if self._text is None:
            return {}
        vectorizer, by_term = self._text
        similarity = (vectorizer.transform([query]) @ by_term).toarray()[0].round(9)
        return self._best(np.where(similarity > 0, similarity, np.nan), top_k, asking)

    def by_sensing(self, fingerprint: dict[str, float], top_k: int, asking: str) -> dict[int, float]:
        return self._best(self.reference.similarity(fingerprint), top_k, asking) if len(self) else {}

    def _best(self, similarity: Floats, top_k: int, asking: str) -> dict[int, float]:
        if asking in self._owners:  # A training row searches the pool that it is part of.
            similarity[self._owner == self._owners.index(asking)] = np.nan
        return {row: float(similarity[row]) for row in best(similarity, top_k)}

    @cached_property
    def _text(self) -> tuple[TfidfVectorizer, Any] | None:
        fitted = fit_tfidf(self._diaries)
        return fitted and (fitted[0], fitted[1].T.tocsr())

    @cached_property
    def reference(self) -> Reference:
        return self._build_reference(Workers())

    def _build_reference(self, workers: Workers) -> Reference:
        known = _FINGERPRINTS.setdefault(self._study, {}).setdefault(self._access, {})
        times = {person: own for person, own in self.surveys.groupby("participant_id")["time"] if person not in known}
        # Each in a study of their own, so that their index is not kept once it has served.
        tasks = ((self._study.of([person]), person, own, self._access) for person, own in times.items())
        known |= zip(times, workers.map(_fingerprints_of, tasks), strict=True)
        table = pd.concat(known[person] for person in self._owners)
        return Reference({name: column.to_numpy(float) for name, column in table.items()})


# A person's fingerprints are the same in every fold's pool, and for every condition that has the same streams.
_FINGERPRINTS: WeakKeyDictionary[Study, dict[Access, dict[str, pd.DataFrame]]] = WeakKeyDictionary()


def _fingerprints_of(task: tuple[Study, str, pd.Series, Access]) -> pd.DataFrame:
    study, person, times, access = task
    return pd.DataFrame(survey_fingerprints(Past(study, person, times.iloc[-1], access), instants(times).tolist()))
