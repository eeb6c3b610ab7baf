"""A window that ends now, beside the same clock window on earlier days."""

import math
from functools import cached_property
from statistics import median

import numpy as np

from pulse_utils.tools.clock import HOUR, Bools, Floats
from pulse_utils.tools.features.meter import CONTINUOUS, Meter
from pulse_utils.tools.features.nights import nights_before
from pulse_utils.tools.features.windows import Windows
from pulse_utils.tools.past import HORIZON_DAYS, Past

MIN_EARLIER_DAYS = 3
USUALLY_COVERED, PATCHY_BELOW = 0.8, 0.5


def days_so_far(past: Past, moments: list[int]) -> Windows:
    """From local midnight up to each moment."""
    return Windows.of(((past.clock.at(past.clock.local(end).date()), end) for end in moments), as_then=True)


class Norms:
    """Metrics with today's value first and the earlier days' after it. The window is today so far, or some hours."""

    def __init__(self, past: Past, hours_before: float | None = None) -> None:
        self.past = past
        nearest = math.ceil((hours_before or 1) / 24)  # so that no earlier window overlaps the present one
        self.days_ago = [0, *range(nearest, min(HORIZON_DAYS + 1, past.clock.day_number(past.today)))]
        ends = [past.clock.days_earlier(past.now, days) for days in self.days_ago]
        if hours_before is None:
            self.meter = Meter(past, days_so_far(past, ends))
        else:
            self.meter = Meter(
                past, Windows.of(((end - round(hours_before * HOUR), end) for end in ends), as_then=True)
            )

    @cached_property
    def night_minutes(self) -> Floats:
        """Estimates and recorded sleep are never compared with each other."""
        nights = nights_before(self.past, self.days_ago)
        return np.array([night.comparable_minutes if night.source == nights[0].source else np.nan for night in nights])


def comparable(meter: Meter, stream: str) -> dict[str, Floats]:
    """A stream's metrics, with NaN in the windows that a gap makes unlike the others."""
    patchy = _patchy(meter.covered(stream) if stream in CONTINUOUS else meter.coverage)
    metrics = meter.read(stream).metrics
    return metrics if patchy is None else {name: np.where(patchy, np.nan, values) for name, values in metrics.items()}


def _patchy(coverage: Floats | None) -> Bools | None:
    """Low coverage means a gap only on a phone that usually records round the clock."""
    if coverage is None or not (shares := coverage[coverage > 0].tolist()) or median(shares) < USUALLY_COVERED:
        return None
    return coverage < PATCHY_BELOW if min(coverage.tolist()) < PATCHY_BELOW else None
