"""The study folder: its schema, loading, labels, splits, and the synthetic cohort."""

from pulse_utils.study.folder import load_study
from pulse_utils.study.saving import save_study
from pulse_utils.study.splits import Fold, split_participants
from pulse_utils.study.study import Study
from pulse_utils.study.synthetic import simulate

__all__ = ["Fold", "Study", "load_study", "save_study", "simulate", "split_participants"]
