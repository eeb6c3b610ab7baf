import pytest

from pulse_utils.runs import Experiment


@pytest.fixture
def experiment(cohort, server, tmp_path):
    """Three surveys of two people, on the scripted server."""

    def make(study=cohort, **parameters):
        defaults = {"output_dir": tmp_path, "condition": "callm", "min_surveys": 1, "max_surveys": 3}
        return Experiment(study, **server.settings | defaults | parameters)

    return make
