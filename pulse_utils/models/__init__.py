"""The models that can drive the agent. Only a name selects one, and never a key in the environment."""

import re

from pulse_utils.models.backend import OFFLINE, Backend, ModelSettings
from pulse_utils.models.language import LanguageBackend
from pulse_utils.models.offline.training import OfflineBackend
from pulse_utils.models.predictor import PredictorBackend


def backend_for(settings: ModelSettings) -> Backend:
    if settings.model == OFFLINE:
        return OfflineBackend(settings)
    if re.search(r"\.py($|:)", settings.model):
        return PredictorBackend(settings)
    return LanguageBackend(settings)
