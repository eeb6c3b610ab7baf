"""Prompts that were sent and missed, and answers that came late: nothing of them is known too soon."""

import json

import numpy as np
import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.ethics.futures import WAYS, with_another_future
from pulse_utils.runs import Experiment, predict
from pulse_utils.tools import Past
from tests.support.studies import changed, march, study_of, tools_at

COLUMNS = ["opened_at", "answered_at", "pa", "diary"]
SETTINGS = {"items": {"pa": {"range": [0, 30]}}, "responsive_within": "10min"}
PROMPTS = [
    ("4 09:00", "4 09:10", "4 09:12", 5, "Early"),
    ("4 11:00",),
    ("4 13:00", "4 15:30", "4 15:40", 20, "Late"),  # It is answered after the next one is sent.
    ("4 15:00", "4 14:59", "4 15:01", 9),
]


@pytest.fixture(scope="module")
def study():
    return study_of(COLUMNS, PROMPTS, **SETTINGS)


@pytest.fixture(scope="module")
def prompted(cohort):
    """The cohort, with a third of its prompts missed and a third answered a day late."""
    surveys = cohort.surveys[["participant_id", "time", "diary", "pa"]]
    opened = surveys["time"] + pd.to_timedelta(np.resize([2, 1500, np.nan], len(surveys)), unit="min")
    surveys = surveys.assign(opened_at=opened, answered_at=opened + pd.Timedelta(minutes=3))
    surveys[["diary", "pa"]] = surveys[["diary", "pa"]].where(opened.notna())
    return changed(cohort, SETTINGS, surveys=surveys, sensing={"screen": cohort.sensing["screen"]})


def seen(study, at, column):
    return [None if pd.isna(one) else one for one in Past(study, "ann", march(at)).table("surveys")[column]]


def test_responsive_is_opening_within_the_span_and_leads_the_reports(study):
    assert study.labels["responsive"].tolist() == [1, 0, 0, 1]
    assert (study.config.focus_targets, study.config.opportunity) == (["responsive", "pa_state"], ("responsive",))


def test_it_is_known_once_the_prompt_is_opened_or_the_span_is_over(study):
    found = {at: seen(study, at, "responsive") for at in ("4 09:10", "4 09:11", "4 11:10", "4 11:11")}
    assert list(found.values()) == [[None], [1], [1, None], [1, 0]]


def test_an_answer_that_is_given_after_the_next_prompt_is_sent_is_not_known_then(study):
    assert (seen(study, "4 15:00", "pa"), seen(study, "4 15:00", "diary")) == ([5, None, None], ["Early", "", ""])
    assert seen(study, "4 15:00", "opened_at")[1:] == seen(study, "4 15:00", "answered_at")[1:] == [None, None]
    assert (seen(study, "4 15:40", "pa"), seen(study, "4 15:41", "pa")) == ([5, None, None, 9], [5, None, 20, 9])
    text = tools_at("4 15:00", study).call("get_receptivity_history").text
    assert "- 2 h ago (Mon 13:00, not opened): responsive no\n- 4 h ago (Mon 11:00, not opened): responsive no" in text
    assert "opened after 150 min" in tools_at("4 16:00", study).call("get_receptivity_history").text


def test_without_prompts_a_survey_that_is_not_finished_has_no_row_yet():
    study = study_of(
        ["answered_at", "pa"], [("4 09:00", "4 12:00", 5), ("4 10:00", "4 09:00", 7)], items=SETTINGS["items"]
    )
    assert [seen(study, at, "pa") for at in ("4 10:00", "4 10:01", "4 12:01")] == [[], [7], [5, 7]]


def test_answers_to_a_prompt_that_was_never_opened_are_refused():
    with pytest.raises(PulseError, match="row 1: opened_at is empty, as for a missed prompt, but there are answers"):
        study_of(COLUMNS, [("4 09:00", "", "", 5)], **SETTINGS)


@pytest.mark.parametrize("condition", ["auto_multi", "struct_multi", "callm", "auto_briefed"])
@pytest.mark.parametrize("kind", ["prompts", "finished later"])
def test_no_request_depends_on_the_current_diary_or_on_any_answer_still_to_come(ask, prompted, condition, kind):
    study = prompted
    if kind == "finished later":
        study = changed(prompted, {"responsive_within": None}, surveys=prompted.surveys.dropna(subset="opened_at"))
    study = changed(study, {"feedback": ["pa_state"]})
    own = study.surveys_of("P001")
    at = own["time"][3:][own["answered_at"].shift()[3:] > own["time"][3:]].iloc[0]  # The one before is still open.

    def last_record(version):
        records = ask(condition, version, max_surveys=int((version.surveys_of("P001")["time"] <= at).sum()))
        return json.dumps([records[-1].system_prompt, records[-1].prompt, [call.result for call in records[-1].calls]])

    expected = last_record(study)
    for way in WAYS:
        altered = with_another_future(study, "P001", at, way, np.random.default_rng(0), keep_current_survey=True)
        assert last_record(altered) == expected
    assert ("iary" in json.loads(expected)[1].partition("# This survey")[2][:60]) == (kind == "finished later")


def test_feedback_and_its_note_enter_memory_once_the_answer_is_known(ask, prompted):
    study = changed(prompted, {"feedback": ["pa_state"]})
    records, own = ask("struct_sense", study, max_surveys=10), study.surveys_of("P001")
    for record in records:
        noted = [bool(one.reflection) and one.reflection.text in record.prompt for one in records]
        assert noted == (own["answered_at"][:10] < record.time).tolist()


def test_conditions_that_read_the_diary_are_skipped_and_predict_takes_none(prompted, tmp_path):
    experiment = Experiment(prompted, output_dir=tmp_path)
    assert experiment.conditions == ["struct_sense", "auto_sense"]
    assert set(experiment.surveys["diary"]) == {""}
    at = prompted.surveys["time"][5].isoformat()
    with pytest.raises(PulseError, match="none is written by then"):
        predict(prompted, "P001", at, "Fine.", output_dir=tmp_path)
    found = predict(prompted, "P001", at, output_dir=tmp_path)
    assert found.advice == ("act" if found.prediction["responsive"] else "wait")
    assert found.opportunity_score == found.probabilities["responsive"]
