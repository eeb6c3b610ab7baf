"""Tables of features, for the notebooks to model, test and draw."""

from pulse_utils.features.audit import daily_records
from pulse_utils.features.embeddings import embed
from pulse_utils.features.moments import day_so_far, history_features, hourly_features, sensor_measures
from pulse_utils.features.traces import effort, peer_leanings
from pulse_utils.measures.clock import local_clock
from pulse_utils.measures.trust import clock_verdict, phone_in_use

__all__ = [
    "clock_verdict",
    "daily_records",
    "day_so_far",
    "effort",
    "embed",
    "history_features",
    "hourly_features",
    "local_clock",
    "peer_leanings",
    "phone_in_use",
    "sensor_measures",
]
