from pathlib import Path
from textwrap import dedent

import pytest

from pulse_utils.runs import Experiment


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Files in the folder where the command is typed."""
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(dedent(text).lstrip("\n"), "utf-8")

    return write


@pytest.fixture
def experiment(cohort, tmp_path):
    def make(**parameters):
        defaults = {"output_dir": tmp_path / "out", "min_surveys": 1, "max_surveys": 3, "peers": False}
        defaults |= {} if "folds" in parameters else {"n_evaluated": 2}
        return Experiment(parameters.pop("study", cohort), **defaults | parameters)

    return make
