"""Folders as each format's first release wrote them, from synthetic data and the offline model. Never rewrite them."""

import json
import shutil
from pathlib import Path

import pandas as pd

from pulse_utils.runs import Experiment, Run
from pulse_utils.study import load_study
from pulse_utils.study.streams import BUILT_IN

FORMAT_1 = Path(__file__).parent / "1"
RUN = Run(FORMAT_1 / "output/runs/auto_multi-offline")


def test_a_study_of_format_1_opens_whole():
    study = load_study(FORMAT_1 / "study")
    assert set(study.sensing) == set(BUILT_IN)
    assert study.digest == RUN.manifest.hashes["data"]


def test_a_run_of_format_1_opens_whole():
    (path,) = RUN.folder.glob("records/*.jsonl")
    stored = [json.loads(line) for line in path.read_bytes().splitlines()]
    assert [record.model_dump(mode="json", exclude_unset=True) for record in RUN.records()] == stored


def test_a_run_of_format_1_can_still_be_analysed(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    experiment = Experiment(tmp_path / "study", output_dir=tmp_path / "output", min_surveys=1, max_surveys=2)
    pd.testing.assert_frame_equal(experiment.predictions(["auto_multi"]), RUN.predictions())
