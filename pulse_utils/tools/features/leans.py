"""Which way a person's earlier answers lean, among those that bear on the present moment."""

import math
import re
from collections import Counter
from functools import lru_cache

import numpy as np
from pydantic import BaseModel

from pulse_utils.study.labels import above
from pulse_utils.tools.clock import HOUR, Floats
from pulse_utils.tools.past import Past

HALF_LIVES_H = {"in the last hours": 3, "in the last day": 24, "in the last week": 168}
HOURS_SD = 2
# How much weight it takes to move a lean halfway from nothing. Mood carries over more surely than it keeps hours.
DOUBT = {"recency": 1, "hour": 5, "words": 0.05}
DIARIES_COMPARED = 100  # the latest, so that a call costs the same however long the history


class Lean(BaseModel):
    """A weighted mean of earlier answers: `z` SDs from their own mean, with `share_above` that mean.

    Little weight shrinks the first towards 0, and the second towards a half.
    """

    z: float
    share_above: float


def relevance(past: Past, diary: str) -> dict[str, Floats]:
    """Ways to weigh the earlier surveys, in units of the doubt that each has to overcome."""
    hours_ago = (past.now - past.answers.time) / HOUR
    hours_apart = (past.answers.hour - past.clock.hour(past.now) + 12) % 24 - 12
    weights = {name: 0.5 ** (hours_ago / hours) / DOUBT["recency"] for name, hours in HALF_LIVES_H.items()}
    weights["around this hour"] = np.exp(-((hours_apart / HOURS_SD) ** 2) / 2) / DOUBT["hour"]
    if diary and (alike := likeness(diary, past.answers.diary)).any():
        weights["with a diary like this one"] = alike**2 / DOUBT["words"]
    return weights


def leans(answers: Floats, bounds: tuple[float, float], weights: dict[str, Floats]) -> dict[str, Lean]:
    """One item's leans. Unanswered surveys are NaN, and at least one was answered."""
    answered = ~np.isnan(answers)
    own, matrix = answers[answered], np.array(list(weights.values()))[:, answered]
    gaps = own - own.sum() / len(own)
    # Two answers a quarter of the scale from the mean steady the SD of a short history.
    sd = math.sqrt((gaps @ gaps + 2 * ((bounds[1] - bounds[0]) / 4) ** 2) / (len(own) + 1))
    shrunk = matrix / (matrix.sum(axis=1, keepdims=True) + 1)
    found = np.array([shrunk @ gaps / sd, shrunk @ (above(gaps, 0) - 0.5) + 0.5]).round(6).tolist()
    return {name: Lean(z=z, share_above=share) for name, z, share in zip(weights, *found, strict=True)}


def likeness(diary: str, earlier: list[str]) -> Floats:
    """The cosine of a diary with each earlier one. A word counts for less the more of these diaries it is in."""
    now, compared = _words(diary), [_words(text) for text in earlier[-DIARIES_COMPARED:]]
    counts = Counter(word for words in (now, *compared) for word in words)
    n = 1 + sum(map(bool, compared))
    weight = {word: math.log((n + 1) / count) ** 2 for word, count in counts.items()}

    def total(words: frozenset[str]) -> float:
        return math.fsum(map(weight.__getitem__, words))  # exact, so that a set's order changes nothing

    length = total(now)
    cosines = [total(now & words) / math.sqrt(length * total(words)) if now & words else 0 for words in compared]
    return np.array([0.0] * (len(earlier) - len(compared)) + cosines)


@lru_cache(4096)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w\w+", text.casefold()))
