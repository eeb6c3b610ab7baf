import itertools

import pytest

from pulse_utils.runs import Experiment


@pytest.fixture
def ask(cohort, server, tmp_path):
    """Run one participant's first surveys through the real SDK and the scripted server, and return the records."""
    folders = (tmp_path / str(number) for number in itertools.count())

    def run(condition="auto_multi", study=cohort, **parameters):
        defaults = {"participants": "P001", "max_surveys": 1, "min_surveys": 1, "output_dir": next(folders)}
        return list(
            Experiment(study, **server.settings | defaults | parameters).run(condition, progress=False).records()
        )

    return run
