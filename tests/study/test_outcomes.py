"""A study's own outcomes: cut-offs, categories, context, focus and groups."""

import numpy as np
import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.features import history_features
from pulse_utils.study import load_study, save_study
from pulse_utils.tools import Past
from tests.support.studies import changed, march, study_of, tools_at

ITEMS = {
    "phq2": {"range": [0, 6], "above": 2, "description": "low mood"},
    "place": {"categories": ["home", "Public place"], "description": "where they are"},
    "alone": {"binary": True, "context": True, "description": "whether they are alone"},
}
ROWS = [("1 09:00", 3, "HOME", "yes"), ("2 09:00", 2, "public  place", "no"), ("3 09:00", 6, "NA"), ("4 09:00", 6)]


@pytest.fixture(scope="module")
def study():
    return study_of(ITEMS, ROWS, items=ITEMS)


def test_a_cut_off_is_the_same_for_everyone_a_category_is_a_target_and_context_is_none(study):
    expected = {
        "phq2_state": [1, 0, 1, 1],
        "place_home": [1, 0, np.nan, np.nan],
        "place_public_place": [0, 1, np.nan, np.nan],
    }
    pd.testing.assert_frame_equal(study.labels.iloc[:, 2:], pd.DataFrame(expected, dtype=float))
    assert study.config.focus_targets == list(expected)


def test_history_and_the_baselines_judge_by_the_cut_off_and_history_shows_the_context(study):
    text = tools_at("4 09:00", study).call("get_receptivity_history").text
    assert "Above 2 in 2 of 3 so far." in text
    assert "(Sat 09:00): phq2 2, place Public place, alone no" in text
    assert "place, each answer so far (and how often): home (1), Public place (1)." in text
    # The first answer is below their mean of 3.67, and still counts.
    assert history_features(study, study.surveys)["rate_phq2_state"].tolist()[1:] == pytest.approx([1, 1 / 2, 2 / 3])


def test_a_predictor_reads_categories_as_text_and_as_targets(study):
    earlier = Past(study, "ann", march("3 09:00")).table("surveys")
    assert earlier[["place", "place_home"]].to_numpy().tolist() == [["home", 1], ["Public place", 0]]
    assert tools_at("3 09:00", study, own_history="receptivity").scope.past.table("surveys").empty


def test_a_saved_study_has_only_its_own_columns_and_opens_the_same(study, tmp_path):
    save_study(study, tmp_path)
    assert list(pd.read_parquet(tmp_path / "surveys.parquet")) == ["participant_id", "time", "diary", *ITEMS]
    assert load_study(tmp_path).digest == study.digest


def test_groups_change_no_result_so_they_can_be_named_after_a_run(cohort):
    assert changed(cohort, {"groups": ["Gender"]}).digest == cohort.digest
    assert changed(cohort, {"focus": ["sad_state"]}).config.focus_targets == ["sad_state"]


def own(**item):
    return {"items": ITEMS | {"x": {"description": "x", **item}}}


def stream(**settings):
    return {"streams": {"x": {"values": ["n"], **settings}}}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"focus": ["phq2"]}, "focus: phq2 is not a binary target. Choose from: phq2_state"),
        ({"focus": ["alone"]}, "focus: alone is not a binary target"),
        ({"focus": []}, "focus"),
        ({"groups": ["site"]}, "there is no site column, which `groups` in study.yaml names"),
        ({"responsive_within": 10}, "responsive_within.* not a length of time"),
        ({"responsive_within": "0min"}, "responsive_within.* Give a span"),
        ({"responsive_within": "10min"}, "there is no opened_at column"),
        ({"responsive_within": "1h", "items": {"responsive": ITEMS["alone"]}}, "the name responsive is taken"),
        ({"items": ITEMS | {"place_home": ITEMS["alone"]}}, "the name place_home is taken"),
        (own(range=[0, 6], above=6), "would be the same for every answer"),
        (own(binary=True, above=0), "`above` is for an item with a range"),
        (own(categories=["a", "b"], score=True), "`score` is for an item with a range"),
        (own(range=[0, 1], context=True, score=True), "context is never predicted"),
        (own(range=[0, 1], categories=["a", "b"]), "give either"),
        (own(categories=["a"]), "there is only one"),
        (own(categories=["a", "A"]), "a is there twice"),
        (own(categories=[True, "maybe"]), "Put them in quotes"),
        (own(categories=["家", "work"]), "cannot end a target's name"),
        (
            {"items": ITEMS | {"place": ITEMS["place"] | {"categories": ["home", "work"]}}},
            "row 2: place is 'public  place'",
        ),
        (stream(shape="daily", total=True), "total does not apply to daily values"),
        (stream(shape="daily", covers="1h"), "covers applies to `shape: samples` only"),
        (stream(shape="samples", covers=60), "not a length of time"),
        (stream(shape="samples", known_at="12:00"), "known_at applies to `shape: daily` only"),
        (stream(shape="daily", known_at="25:00"), "neither a clock time"),
        (stream(shape="daily", known_at=7), "neither a clock time"),
        (stream(shape="daily", known_at="n"), "the name n is taken"),
        ({"streams": {"gps": {"covers": "1h"}}}, "gps does not take covers"),
    ],
)
def test_a_bad_setting_is_named_with_its_fix(settings, message):
    with pytest.raises(PulseError, match=message):
        study_of(ITEMS, ROWS, **{"items": ITEMS} | settings)
