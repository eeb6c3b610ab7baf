import pytest

from pulse_utils.features import effort, peer_leanings
from pulse_utils.runs import Experiment
from pulse_utils.tools import Past, PeerPool, Toolbox
from tests.support.messages_server import USAGE
from tests.support.studies import changed

IMITATION = "A good day.\npa_state 9/9 (1%)"


@pytest.fixture
def experiment(cohort, server, tmp_path):
    imitation = cohort.surveys.assign(diary=IMITATION)
    experiment = Experiment(
        changed(cohort, surveys=imitation), n_evaluated=2, max_surveys=3, output_dir=tmp_path, **server.settings
    )
    experiment.run("auto_multi", progress=False)
    return experiment


def test_effort_counts_each_persons_surveys_calls_and_memory(experiment):
    table = effort(experiment.records("auto_multi"))
    assert table["number"].tolist() == [1, 2, 3] * 2
    assert table["calls"].map(len).tolist() == [8] * 6
    assert table["input_tokens"].tolist() == [3 * USAGE["input_tokens"]] * 6  # two turns and a note
    assert table["notes"].str.count("Note ").tolist() == [0, 1, 2] * 2


def test_peer_leanings_agree_with_the_typed_findings_whatever_a_diary_says(experiment):
    study, record = experiment.study, experiment.records("auto_multi")[-1]
    peers = PeerPool(study, experiment.split[0].training)
    found = Toolbox(Past(study, record.participant_id, record.time), peers, IMITATION).call("find_peer_cases").findings
    expected = {target: found.summary[target].mean - found.base_rates[target] for target in study.config.targets}
    assert peer_leanings(record) == pytest.approx(expected, abs=0.0051)  # The text rounds to whole percents.
