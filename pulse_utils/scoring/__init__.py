"""Metrics and resampling over the predictions table. This package knows nothing else of PULSE's data."""

from pulse_utils.scoring.metrics import answered_by_all, chance_of, per_person, scoreboard
from pulse_utils.scoring.resampling import contrast, intervals, mean_interval

__all__ = ["answered_by_all", "chance_of", "contrast", "intervals", "mean_interval", "per_person", "scoreboard"]
