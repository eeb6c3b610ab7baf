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
