"""A real language model on loopback. It shows that the protocol works, and nothing of accuracy. It takes minutes."""

import pytest

from pulse_utils.importers import import_study
from pulse_utils.project import SHIPPED
from pulse_utils.runs import Experiment
from pulse_utils.study.reading import read_yaml


@pytest.fixture(scope="module")
def studentlife(request, release, tmp_path_factory):
    if not request.config.getoption("local_model"):
        pytest.skip("needs a local language model: pass --local-model")
    folder = tmp_path_factory.mktemp("studentlife")
    import_study("studentlife", release("studentlife"), folder)
    return folder


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
@pytest.mark.parametrize("condition", ["auto_multi", "struct_multi"])
def test_a_real_model_takes_a_survey_to_a_valid_record(studentlife, tmp_path, condition, provider):
    local = read_yaml(SHIPPED / "params/models/local.yaml") | {"provider": provider}
    local["base_url"] += "/v1" if provider == "openai" else ""
    experiment = Experiment(studentlife, **local, participants="u00", max_surveys=1, output_dir=tmp_path)
    (record,) = experiment.run(condition).records()
    assert record.status == "ok"
    assert set(record.answer.binary) == {"pa_state", "na_state"}
    assert record.reflection.text
    assert record.usage.output_tokens > 0 and not record.steps[0].usage_is_estimated
    assert record.steps[0].model
    assert any(not call.is_error for call in record.calls) == (condition == "auto_multi")
