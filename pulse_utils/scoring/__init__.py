"""Metrics over the predictions table. This package knows nothing else of PULSE."""

from pulse_utils.scoring.metrics import per_person, scoreboard

__all__ = ["per_person", "scoreboard"]
