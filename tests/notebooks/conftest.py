import pytest

from pulse_utils.study import simulate
from tests.support.studies import changed, with_only

FOCUS = ["pa", "na", "er_desire", "available"]


@pytest.fixture(scope="session")
def small():
    """Twelve people with the focus items and two streams, which is quick to analyse."""
    return with_only(simulate(n_people=12, n_days=6, seed=2).study, FOCUS, ["screen", "motion"])


@pytest.fixture(scope="session")
def offline(small, tmp_path_factory):
    """Parameters whose offline runs are made once, for all the tests that read them. Its diaries are easy to find."""
    study = changed(small, surveys=small.surveys.assign(diary=small.surveys["diary"] + " zanzibar <b>*quokka*</b>"))
    return {"study": study, "n_evaluated": 6, "output_dir": tmp_path_factory.mktemp("out")}
