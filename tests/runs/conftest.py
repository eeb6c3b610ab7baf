import pytest

from pulse_utils.runs import Experiment
from pulse_utils.study import save_study
from tests.support.studies import changed
from tests.support.trial import together

STREAMS = ["screen", "sleep", "gps"]


@pytest.fixture
def experiment(cohort, server, tmp_path):
    """Three surveys of two people, on the scripted server."""

    def make(study=cohort, **parameters):
        defaults = {"output_dir": tmp_path, "condition": "callm", "min_surveys": 1, "max_surveys": 3}
        defaults |= {} if parameters.keys() & {"folds", "peer_study"} else {"n_evaluated": 2}
        return Experiment(study, **server.settings | defaults | parameters)

    return make


@pytest.fixture(scope="session")
def whole():
    """Three people who begin on the same day. They have the ids of three of the `lender`'s."""
    study = together(n_people=3, n_days=3)
    return changed(study, sensing={name: study.sensing[name] for name in STREAMS})


@pytest.fixture(scope="session")
def lender(cohort, tmp_path_factory):
    """The folder of a finished study."""
    folder = tmp_path_factory.mktemp("finished") / "study"
    few = cohort.of(["P001", "P002", "P003"])
    save_study(changed(few, sensing={name: few.sensing[name] for name in STREAMS}), folder)
    return folder


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
