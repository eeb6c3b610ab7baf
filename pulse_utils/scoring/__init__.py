"""Metrics and resampling over the predictions table. This package knows nothing else of PULSE's data."""

from pulse_utils.scoring.metrics import per_person, scoreboard
from pulse_utils.scoring.resampling import contrast, intervals

__all__ = ["contrast", "intervals", "per_person", "scoreboard"]
