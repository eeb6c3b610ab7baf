"""Replaying surveys in order, and the run folder that keeps the results."""

from pulse_utils.agent.agent import Record
from pulse_utils.runs.experiment import Experiment
from pulse_utils.runs.folder import Run, runs_in
from pulse_utils.runs.moment import Prediction, predict

__all__ = ["Experiment", "Prediction", "Record", "Run", "predict", "runs_in"]
