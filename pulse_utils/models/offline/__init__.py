"""The `offline` model. It is no language model: it adds up the same typed findings, with weights fitted on peers."""

from threadpoolctl import threadpool_limits

from pulse_utils.models.backend import Backend, Training
from pulse_utils.models.offline.model import OfflineModel
from pulse_utils.models.offline.training import fit_offline


class OfflineBackend(Backend):
    about = "which is not a language model. It is a regularised additive model"
    runs_unasked = True

    def fit(self, training: Training) -> OfflineModel:
        with threadpool_limits(1):  # Threads could change the last digit of a sum.
            return fit_offline(training)
