import numpy as np
import pandas as pd

from pulse_utils.ethics.futures import with_another_future
from pulse_utils.runs import Experiment
from tests.support.notebooks import execute
from tests.support.studies import with_only


def test_altering_a_persons_future_changes_no_baselines_prediction(small, tmp_path):
    """It changes their whole-study labels too, so this also shows that no model is tuned or fitted on them."""
    small = with_only(small, ["pa", "available"])
    split = {"n_evaluated": 3, "min_surveys": 1}
    person = Experiment(small, **split).split[0].evaluated[0]
    at = small.surveys_of(person)["time"].iloc[6]
    other = with_another_future(small, person, at, "rewrite", np.random.default_rng(0), keep_current_survey=True)
    tables = [
        execute("02", study=study, **split, output_dir=tmp_path / name).variables["predictions"]
        for name, study in {"one": small, "other": other}.items()
    ]
    one, other = (table[(table["participant_id"] != person) | (table["time"] <= at)] for table in tables)
    assert one["system"].nunique() == 11
    assert one["truth"].tolist() != other["truth"].tolist()
    pd.testing.assert_frame_equal(*(table.drop(columns="truth").reset_index(drop=True) for table in (one, other)))
