"""The `offline` model. It is no language model: it adds up the same typed findings, with weights fitted on peers."""

from pulse_utils.agent.offline.training import Trainer

__all__ = ["OFFLINE", "Trainer"]

OFFLINE = "offline"
