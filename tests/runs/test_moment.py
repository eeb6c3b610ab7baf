import json

import numpy as np
import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.ethics.futures import with_another_future
from pulse_utils.runs import Experiment, predict
from tests.support.messages_server import reply, submit
from tests.support.studies import changed


@pytest.fixture
def fourth(cohort):
    return cohort.surveys_of("P001").iloc[3]


def test_at_a_surveys_moment_it_sends_what_the_run_sent(cohort, server, tmp_path, fourth):
    settings = server.settings | {"own_history": "receptivity"}
    run = Experiment(cohort, participants="P001", max_surveys=6, output_dir=tmp_path, **settings).run()
    expected = server.turns[6:8]
    found = predict(cohort, "P001", fourth["time"], fourth["diary"], run=run.folder, **server.settings)
    assert server.requests[-2:] == expected
    assert (found.surveys_remembered, found.time) == (3, fourth["time"])


def test_offline_it_answers_as_the_run_did(lean, tmp_path, fourth):
    run = Experiment(lean, participants="P001", max_surveys=4, output_dir=tmp_path).run()
    found = predict(lean, "P001", fourth["time"], fourth["diary"], run=run, output_dir=tmp_path)
    assert found.probabilities == list(run.records())[-1].answer.probabilities


@pytest.mark.parametrize(("condition", "fallback"), [("auto_multi", "auto_sense"), ("callm", "struct_sense")])
def test_between_surveys_with_no_diary_it_goes_by_sensing_and_sees_no_future(
    cohort, server, fourth, condition, fallback
):
    at = fourth["time"] + pd.Timedelta(minutes=47)
    altered = with_another_future(cohort, "P001", at, "rewrite", np.random.default_rng(0))
    found = [predict(study, "P001", at, " ", condition=condition, **server.settings) for study in (cohort, altered)]
    assert found[0] == found[1]  # The scripted reasoning is a hash of the request.
    assert found[0].condition == fallback
    assert "diary" not in json.dumps(server.requests[0]["messages"]).lower()


@pytest.mark.parametrize(
    ("answer", "parameters", "advice"),
    [
        (reply(submit()), {}, "act"),
        (reply(submit(available=False)), {}, "wait"),
        (reply(submit(available=False)), {"opportunity": "na_state"}, "act"),
        (reply(submit(er_desire_state_probability=0.7, available_probability=0.7)), {"act_above": 0.48}, "act"),
        (reply(submit(er_desire_state_probability=0.7, available_probability=0.7)), {"act_above": 0.5}, "wait"),
        (reply(submit(confidence=0.7, available_probability=None)), {"act_above": 0.69}, "act"),
        (reply(submit(confidence=0.7, available_probability=None)), {"act_above": 0.71}, "wait"),
        (reply(stop="refusal"), {"act_above": 0}, "wait"),
    ],
)
def test_it_advises_to_act_only_at_an_opportunity(cohort, server, fourth, answer, parameters, advice):
    server.script = [answer]
    assert predict(cohort, "P001", fourth["time"], **server.settings | parameters).advice == advice


def test_a_study_that_does_not_measure_opportunities_never_advises_to_act(cohort, server, fourth):
    study = changed(
        cohort, {"items": {"pa": {"range": [0, 30]}}}, surveys=cohort.surveys[["participant_id", "time", "pa"]]
    )
    found = predict(study, "P001", fourth["time"], **server.settings)
    assert (found.advice, found.prediction) == ("wait", {"pa_state": True})
    assert "which targets mark a good moment" in found.advice_reason


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"run": "nowhere"}, "nowhere holds no run"),
        ({"diary": "Fine.", "condition": "auto_sense"}, "would not read the diary"),
        ({"opportunity": "availble"}, "Did you mean available"),
        ({"min_surveys": 99}, "no other participant to learn from"),
    ],
)
def test_a_mistake_is_named(cohort, fourth, arguments, message):
    with pytest.raises(PulseError, match=message):
        predict(cohort, "P001", fourth["time"], **arguments)


def test_it_does_not_advise_to_act_on_data_that_is_long_past_or_not_there_yet(cohort, server):
    assert predict(cohort, "P001", "2026-01-01T12:00", **server.settings).advice == "wait"
    with pytest.raises(PulseError, match="nothing of P001 was recorded before"):
        predict(cohort, "P001", "2020-01-01T12:00", **server.settings)


def test_a_diary_that_the_offline_model_cannot_read_gets_a_warning(cohort, tmp_path, fourth):
    study = changed(cohort, surveys=cohort.surveys.assign(diary=""), sensing={})
    with pytest.warns(UserWarning, match="diary: the offline model learns to read diaries from the peers"):
        predict(study, "P001", fourth["time"], "A lovely day.", output_dir=tmp_path)
