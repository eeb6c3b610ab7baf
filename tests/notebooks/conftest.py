import pytest

from pulse_utils.study import simulate
from tests.support.studies import changed

FOCUS = ["pa", "na", "er_desire", "available"]


@pytest.fixture(scope="session")
def small():
    """Twelve people with the focus items and two streams, which is quick to analyse."""
    study = simulate(n_people=12, n_days=6, seed=2).study
    return changed(
        study,
        {"items": {item: study.config.items[item].model_dump(exclude_defaults=True) for item in FOCUS}},
        surveys=study.surveys[["participant_id", "time", "diary", *FOCUS]],
        sensing={name: study.sensing[name] for name in ("screen", "motion")},
    )


@pytest.fixture(scope="session")
def offline(small, tmp_path_factory):
    """Parameters whose offline runs are made once, for all the tests that read them. Its diaries are easy to find."""
    study = changed(small, surveys=small.surveys.assign(diary=small.surveys["diary"] + " zanzibar <b>*quokka*</b>"))
    return {"study": study, "n_evaluated": 6, "output_dir": tmp_path_factory.mktemp("out")}
