"""Replaying surveys in order, the run folder that keeps the results, and a trial's decisions."""

from pulse_utils.agent.agent import Record
from pulse_utils.runs.experiment import Experiment
from pulse_utils.runs.folder import Run, runs_in
from pulse_utils.runs.live.decide import decide
from pulse_utils.runs.live.log import read_log
from pulse_utils.runs.live.predict import Prediction, predict
from pulse_utils.runs.live.protocol import follow_protocol

__all__ = ["Experiment", "Prediction", "Record", "Run", "decide", "follow_protocol", "predict", "read_log", "runs_in"]
