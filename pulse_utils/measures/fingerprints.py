"""Fingerprints of a day so far, and how alike two are."""

import numpy as np

from pulse_utils.measures.clock import Floats
from pulse_utils.measures.meter import LAST_NIGHT, Meter, adds_up
from pulse_utils.measures.nights import night_before
from pulse_utils.measures.norms import NO_SPREAD, comparable, days_so_far
from pulse_utils.measures.past import Past

CLOCK_FEATURES = ("clock_sine", "clock_cosine")
CLIP_SD = 3  # so that one wild feature cannot make two days alike


def fingerprints(meter: Meter, night_minutes: Floats) -> dict[str, Floats]:
    """A feature for each metric, with a value for each window. Totals become daily rates, and roots tame tails."""
    days = np.maximum(meter.windows.minutes, 1) / (24 * 60)
    features = {LAST_NIGHT: night_minutes}
    for stream in meter.past.available:
        is_mean = not adds_up(stream, meter.past.streams[stream])
        for name, values in comparable(meter, stream).items():
            if name != "located_minutes":
                level = values if is_mean or name == "location_variance" else values / days
                features[name] = np.sign(level) * np.sqrt(np.abs(level))
    return features


def survey_fingerprints(past: Past, moments: list[int]) -> dict[str, Floats]:
    """Fingerprints of the days up to some moments, with the hour, since peers answered at all hours."""
    hours = np.array([past.clock.hour(moment) for moment in moments])
    nights = [night_before(past, past.clock.local(moment).date()).comparable_minutes for moment in moments]
    features = fingerprints(Meter(past, days_so_far(past, moments)), np.array(nights))
    sensed = ~np.isnan(list(features.values())).all(axis=0)
    for name, wave in zip(CLOCK_FEATURES, (np.sin, np.cos), strict=True):
        features[name] = np.where(sensed, wave(hours * np.pi / 12), np.nan)
    return features


class Reference:
    """Fingerprints to search, scaled by their own mean and SD. A missing feature is never filled in."""

    def __init__(self, features: dict[str, Floats]) -> None:
        names = sorted(features)
        matrix = np.column_stack([features[name] for name in names])
        known = ~np.isnan(matrix)
        counts = np.maximum(known.sum(axis=0), 1)
        mean = np.where(known, matrix, 0).sum(axis=0) / counts
        centred = np.where(known, matrix - mean, 0)
        sd = np.sqrt((centred**2).sum(axis=0) / counts)
        varies = sd > NO_SPREAD
        self.names = [name for name, keep in zip(names, varies, strict=True) if keep]
        self._mean, self._sd = mean[varies], sd[varies]
        self._scaled = (centred[:, varies] / self._sd).clip(-CLIP_SD, CLIP_SD)
        self._known, self._squared = known[:, varies].astype(float), self._scaled**2
        self._share_known = counts[varies] / max(len(matrix), 1)

    def scale(self, features: dict[str, float]) -> Floats:
        return (np.array([features.get(name, np.nan) for name in self.names]) - self._mean) / self._sd

    def similarity(self, features: dict[str, float]) -> Floats:
        """1 less the distance to each fingerprint, as a share of the distance to one drawn at random.

        A feature that either lacks counts as far apart as at random, so a day with little data is very like no other.
        It is NaN where the two share under half of the features that are given.
        """
        query = self.scale(features)
        known = ~np.isnan(query)
        query = np.where(known, query, 0).clip(-CLIP_SD, CLIP_SD)
        at_random = np.where(known, query**2 + 1, 2 * self._share_known)
        # The sum of (x - query)² over the shared features, and of at_random over the rest, as matrix products.
        n_shared = self._known @ known
        squares = self._squared @ known - 2 * (self._scaled @ query) - n_shared + at_random.sum()
        enough = n_shared >= max(known.sum() / 2, min(2, len(known)), 1)
        # Rounded, so that the last bit of a sum never decides an order.
        return np.round(1 - np.sqrt(squares.round(9).clip(0) / np.where(enough, at_random.sum(), np.nan)), 7)


def best(similarity: Floats, top_k: int) -> list[int]:
    """The positions of the most similar, best first. Ties go to the earlier position."""
    rows = np.flatnonzero(~np.isnan(similarity))
    return rows[np.argsort(-similarity[rows], kind="stable")][:top_k].tolist()
