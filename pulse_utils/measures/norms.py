"""A window that ends now, beside the same clock window on earlier days."""

import math
from datetime import timedelta
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel
from scipy.special import stdtr

from pulse_utils.measures.clock import DAY, HOUR, SMALL_HOURS, Bools, Floats
from pulse_utils.measures.meter import CONTINUOUS, Meter
from pulse_utils.measures.nights import night_before
from pulse_utils.measures.past import LOOKBACK_DAYS, Past
from pulse_utils.measures.windows import Windows

Verdict = Literal["compared", "not_available", "not_recorded", "incomplete", "doubtful", "short_history", "no_spread"]
MIN_EARLIER_DAYS = 3
NO_SPREAD = 1e-9
USUALLY_COVERED, PATCHY_BELOW = 0.8, 0.9
# A smaller SD than this is an accident of a few days, in a metric whose name ends so.
LEAST_SD = {"_minutes": 5, "_km": 0.2, "location_variance": 0.5}
LEAST_SD |= dict.fromkeys(("_count", "_episodes", "_sessions", "_unlocks"), 1)


def days_so_far(past: Past, moments: list[int]) -> Windows:
    """From local midnight up to each moment. In the small hours, it is the last 24 hours."""
    clock = past.clock
    starts = [end - DAY if clock.hour(end) < SMALL_HOURS else clock.at(clock.local(end).date()) for end in moments]
    return Windows.of(zip(starts, moments, strict=True), as_then=True)


class Norms:
    """Metrics with today's value first and the earlier days' after it. The window is today so far, or some hours."""

    def __init__(self, past: Past, hours_before: float | None = None) -> None:
        self.past = past
        nearest = math.ceil((hours_before or 1) / 24)  # so that no earlier window overlaps the present one
        self.days_ago = [0, *range(nearest, min(LOOKBACK_DAYS + 1, past.clock.day_number(past.today)))]
        ends = [past.clock.days_earlier(past.now, days) for days in self.days_ago]
        if hours_before is None:
            self.meter = Meter(past, days_so_far(past, ends))
        else:
            self.meter = Meter(
                past, Windows.of(((end - round(hours_before * HOUR), end) for end in ends), as_then=True)
            )

    @property
    def is_same_kind_of_day(self) -> Bools:
        """As today: a weekday, or a day of the weekend."""
        is_weekend = (self.past.today.weekday() - np.array(self.days_ago)) % 7 >= 5
        return is_weekend == is_weekend[0]

    @cached_property
    def night_minutes(self) -> Floats:
        """Estimates and recorded sleep are never compared with each other."""
        nights = [night_before(self.past, self.past.today - timedelta(days=days)) for days in self.days_ago]
        return np.array([night.comparable_minutes if night.source == nights[0].source else np.nan for night in nights])


def comparable(meter: Meter, stream: str) -> dict[str, Floats]:
    """A stream's metrics, with NaN in the windows that a gap or a doubtful record makes unlike the others."""
    if stream not in meter.past.timed:
        return meter.read(stream).metrics
    coverage = meter.covered(stream) if stream in CONTINUOUS else meter.coverage
    is_spoilt = np.any([np.zeros(len(meter.windows), bool), *(spoils for _, spoils in meter.doubts(stream))], axis=0)
    # Low coverage means a gap only on a phone that usually records round the clock.
    if coverage is not None and coverage.any() and (usual := np.median(coverage[coverage > 0])) >= USUALLY_COVERED:
        is_spoilt |= coverage < PATCHY_BELOW * usual
    metrics = {name: np.where(is_spoilt, np.nan, values) for name, values in meter.read(stream).metrics.items()}
    if "home_minutes" in metrics:  # On any phone, time with no fix would pass for time away.
        metrics["home_minutes"][meter.covered(stream) < PATCHY_BELOW] = np.nan
    return metrics


class Comparison(BaseModel):
    """`mean` and `sd` are those of the same window on `n_days` earlier days. An overview has only `parts`.

    `z` is in units of `sd`, or of `least_sd` if that is more. `by_chance` is the share of ordinary days that would
    lie as far from the mean, given how few days it is from.
    """

    metric: str
    status: Verdict
    value: float | None = None
    n_days: int = 0
    mean: float | None = None
    sd: float | None = None
    least_sd: float = 0
    z: float | None = None
    by_chance: float | None = None
    parts: list["Comparison"] = []


def _least_sd(metric: str, mean: float) -> float:
    """A total's is also a tenth of its mean, since a gap in the record may hide that much and still be compared."""
    least = next((sd for ending, sd in LEAST_SD.items() if metric.endswith(ending)), 0)
    return max(least, (1 - PATCHY_BELOW) * mean) if least else 0


def compare(metric: str, value: float, by_day: Floats) -> Comparison:
    """`by_day` has today first, which is NaN if today's `value` cannot be compared."""
    earlier = by_day[1:][~np.isnan(by_day[1:])]
    n = len(earlier)
    found = Comparison(metric=metric, status="compared", value=None if math.isnan(value) else value, n_days=n)
    if n >= MIN_EARLIER_DAYS:
        found.mean, found.sd = float(earlier.mean()), float(earlier.std(ddof=1))
        found.least_sd = _least_sd(metric, found.mean)
    if found.value is None:
        found.status = "not_recorded"
    elif np.isnan(by_day[0]):
        found.status = "incomplete"
    elif found.mean is None or found.sd is None:
        found.status = "short_history"
    elif max(found.sd, found.least_sd) <= NO_SPREAD:
        found.status, found.sd = "no_spread", 0.0
    else:
        found.z = (found.value - found.mean) / max(found.sd, found.least_sd)
        found.by_chance = float(2 * stdtr(n - 1, -abs(found.z) / math.sqrt(1 + 1 / n)))  # Student's t, for a new day
    return found
