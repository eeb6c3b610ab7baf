"""What an ethics board asks for: a check of the user's own data, and a way to forget a participant."""

from pulse_utils.ethics.check import check_study
from pulse_utils.ethics.forget import forget
from pulse_utils.ethics.traces import traces_of

__all__ = ["check_study", "forget", "traces_of"]
