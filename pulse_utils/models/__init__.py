"""The models that can drive the agent. Only a name selects one, and never a key in the environment."""

import re

from pulse_utils.agent.conversation import Model
from pulse_utils.models.backend import OFFLINE, Training
from pulse_utils.models.offline.training import fit_offline
from pulse_utils.models.predictor import fit_predictor
from pulse_utils.own_code import OwnCode


class Backend:
    """The kind of model that the `model` parameter names. Two things matter to a run.

    One that `is_remote` is sent text, and its replies are paid for. One with `code` is the user's own predictor.
    """

    def __init__(self, model: str) -> None:
        self.code = OwnCode("model", model) if re.search(r"\.py($|:)", model) else None
        self.is_remote = model != OFFLINE and not self.code
        self.name, self.short_name = (self.code.label, self.code.name) if self.code else (model, model)

    def fit(self, training: Training) -> Model | None:
        """The model, once it has learnt from the `training` people. None for a remote one, which is not fitted."""
        if self.code:
            return fit_predictor(self.code, training)
        return None if self.is_remote else fit_offline(training)
