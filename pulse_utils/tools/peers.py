"""The peers: other participants, who count as an earlier, finished study."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from pulse_utils.files import digest_of, read_cache, write_cache
from pulse_utils.measures.access import Access
from pulse_utils.measures.clock import Bools, Floats, Ints, instants, local_clock
from pulse_utils.measures.fingerprints import Reference, survey_fingerprints
from pulse_utils.measures.history import focus_items
from pulse_utils.measures.past import Past
from pulse_utils.measures.words import terms
from pulse_utils.study import Study
from pulse_utils.workers import Workers

CASES_OF_ONE_PERSON = 2  # or more, where there are too few people to fill the list
HOURS_APART = 2
FULLER_FIRST = 100  # more than any two similarities differ


def fit_tfidf(texts: Collection[str], analyzer: Any = terms, min_df: int = 1) -> tuple[TfidfVectorizer, Any] | None:
    """A vocabulary, and the texts' vectors. None if they hold too few words."""
    vectorizer = TfidfVectorizer(analyzer=analyzer, sublinear_tf=True, min_df=min_df)
    try:
        return vectorizer, vectorizer.fit_transform(texts)
    except ValueError:
        return None


class Numbers:
    """A table with gaps, from which rows are quick to take."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._names, self._values = list(table.columns), table.to_numpy(float)

    @cached_property
    def _filled_and_known(self) -> tuple[Floats, Floats]:
        return np.nan_to_num(self._values), 1.0 * ~np.isnan(self._values)

    def at(self, row: int) -> dict[str, float]:
        """The values that one row has."""
        return {
            name: value
            for name, value in zip(self._names, self._values[row].tolist(), strict=True)
            if not math.isnan(value)
        }

    def of(self, rows: Bools) -> dict[str, float]:
        """The mean of each column that has a value in these rows."""
        sums, counts = (rows @ table for table in self._filled_and_known)
        return {name: float(total / n) for name, total, n in zip(self._names, sums, counts, strict=True) if n}


class PeerPool:
    """The answered surveys of some participants. Vocabulary, scaling and base rates come from these alone.

    Unless they may be `quoted`, their diaries are searched and never shown. Their answers are all known, whatever
    `access` hides of a person's own. With a horizon, their sensing is matched from as long before each survey.
    """

    def __init__(
        self, study: Study, participants: Collection[str], access: Access | None = None, quoted: bool = True
    ) -> None:
        self._study, self.quoted = study, quoted
        self._access = Access(streams=access.streams, horizon=access.horizon) if access else Access()
        self.participants = frozenset(participants)
        rows = study.is_answered & study.surveys["participant_id"].isin(self.participants)
        self.surveys = study.moments[rows]
        outcomes = study.labels[rows].drop(columns=["participant_id", "time"])
        self.base_rates: dict[str, float] = outcomes.mean().dropna().to_dict()  # for a score, its mean
        self.score_sds: dict[str, float] = outcomes[study.config.scores].std().dropna().to_dict()
        self.has_diaries = bool((self.surveys["diary"] != "").any())
        # What the study has, as far as can be told without the data of anyone who is evaluated.
        self.streams = {name for name in study.sensing if self.participants & set(study.people_with(name))}
        self.streams |= set(study.config.streams)
        answers = self.surveys[focus_items(study.config)]
        self._outcomes, self._answers = Numbers(outcomes), Numbers(answers)
        self._n_answered = answers.notna().sum(axis="columns").to_numpy()
        self._diaries = self.surveys["diary"].tolist()
        self._owner, owners = pd.factorize(self.surveys["participant_id"])
        self._owners: list[str] = list(owners)
        self._can_sense = len(self._owners) > 0 and self._access.streams != ()
        local = pd.DatetimeIndex(local_clock(study, self.surveys))
        self._local = local.to_pydatetime()
        self._hours, self._which_hour = np.unique(local.hour + local.minute / 60, return_inverse=True)
        self._is_weekend = local.day_of_week >= 5

    def prepared(self, workers: Workers | None = None, cache: Path | None = None) -> Self:
        """With its indexes built now, and not at the first search. A `cache` folder must be for this study alone."""
        if self._can_sense and "reference" not in vars(self):
            made_from = [self._owners, vars(self._access), self._study.config.model_dump_json()]
            path = cache and cache / f"{digest_of(made_from)[:24]}.parquet"
            table = read_cache(path) if path else None
            if table is None:
                table = self._fingerprints(workers or Workers())
                if path:
                    write_cache(path, table)
            self.reference = _reference_of(table)
        _ = self._text
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets the finished indexes, and none of the peers' raw events."""
        return vars(self.prepared()) | {"_study": None, "surveys": self.surveys[[]]}

    def __len__(self) -> int:
        return len(self.surveys)

    def case(self, row: int) -> tuple[str, datetime, str, dict[str, float], dict[str, float]]:
        """Whose survey it was, its local time, its diary, its outcomes, and its answers to the focus items."""
        person = self._owners[self._owner[row]]
        return person, self._local[row], self._diaries[row], self._outcomes.at(row), self._answers.at(row)

    def around(self, hour: float, is_weekend: bool, asking: str) -> tuple[int, dict[str, float]]:
        """How many surveys came near this hour on this kind of day, and their base rates."""
        is_near = np.abs((self._hours - hour + 12) % 24 - 12) <= HOURS_APART
        rows = is_near[self._which_hour] & (self._is_weekend == is_weekend) & self._is_not(asking)
        return int(rows.sum()), self._outcomes.of(rows)

    def by_text(self, query: str, top_k: int, asking: str) -> dict[int, float]:
        """The rows whose diaries are most like the query, with their similarity."""
        if self._text is None:
            return {}
        vectorizer, by_term = self._text
        similarity = (vectorizer.transform([query]) @ by_term).toarray()[0].round(9)
        return self._best(np.where(similarity > 0, similarity, np.nan), top_k, asking)

    def by_sensing(self, fingerprint: dict[str, float], top_k: int, asking: str) -> dict[int, float]:
        return self._best(self.reference.similarity(fingerprint), top_k, asking) if len(self) else {}

    def _is_not(self, asking: str) -> Bools:
        """A training row searches the pool that it is part of."""
        return self._owner != (self._owners.index(asking) if asking in self._owners else -1)

    def _best(self, similarity: Floats, top_k: int, asking: str) -> dict[int, float]:
        """Those that answered the most focus items are taken first, and only a few of any one person."""
        rows = np.flatnonzero(~np.isnan(similarity) & self._is_not(asking) & (self._n_answered > 0))
        cap = max(CASES_OF_ONE_PERSON, math.ceil(top_k / max(1, len(self._owners) - (asking in self._owners))))
        chosen, taken = [], Counter[int]()
        for row in _highest_first(rows, FULLER_FIRST * self._n_answered[rows] + similarity[rows]):
            taken[self._owner[row]] += 1
            if taken[self._owner[row]] <= cap:
                chosen.append(int(row))
            if len(chosen) == top_k:
                break
        return {row: float(similarity[row]) for row in sorted(chosen, key=lambda row: -similarity[row])}

    @cached_property
    def _text(self) -> tuple[TfidfVectorizer, Any] | None:
        fitted = fit_tfidf(self._diaries)
        return fitted and (fitted[0], fitted[1].T.tocsr())

    @cached_property
    def reference(self) -> Reference:
        return _reference_of(self._fingerprints(Workers()))

    def _fingerprints(self, workers: Workers) -> pd.DataFrame:
        known = _FINGERPRINTS.setdefault(self._study, {}).setdefault(self._access, {})
        times = {person: own for person, own in self.surveys.groupby("participant_id")["time"] if person not in known}
        # Each in a study of their own, so that their index is not kept once it has served.
        tasks = ((self._study.of([person]), person, own, self._access) for person, own in times.items())
        known |= zip(times, workers.map(_fingerprints_of, tasks), strict=True)
        return pd.concat(known[person] for person in self._owners)


# A person's fingerprints are the same in every fold's pool, and for every condition that has the same streams.
_FINGERPRINTS: WeakKeyDictionary[Study, dict[Access, dict[str, pd.DataFrame]]] = WeakKeyDictionary()


def _highest_first(rows: Ints, scores: Floats) -> Iterator[int]:
    """Ties go to the earlier row. Only the first few are ever wanted, so the rest are not sorted."""
    for _ in rows:
        yield rows[place := scores.argmax()]
        scores[place] = -np.inf


def _reference_of(fingerprints: pd.DataFrame) -> Reference:
    return Reference({name: column.to_numpy(float) for name, column in fingerprints.items()})


def _fingerprints_of(task: tuple[Study, str, pd.Series, Access]) -> pd.DataFrame:
    study, person, times, access = task
    past = Past(study, person, times.iloc[-1], access)
    return pd.DataFrame(survey_fingerprints(past, (instants(times) - (past.survey - past.now)).tolist()))
