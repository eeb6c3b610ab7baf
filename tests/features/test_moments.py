import numpy as np
import pandas as pd
import pytest

from pulse_utils.ethics.futures import WAYS, with_another_future
from pulse_utils.features import day_so_far, history_features, hourly_features
from pulse_utils.tools import Past
from tests.support.studies import every, march, tiny_study


def test_hours_are_counted_back_from_the_survey():
    screen = [("4 08:00", "4 08:05"), ("4 10:20", "4 10:40"), ("4 11:20", "4 11:50")]
    study = tiny_study([("4 11:30", 10)], screen=screen, light=every("10min", "4 07:00", "4 12:00", 5))
    (row,) = hourly_features(study, study.surveys, 3).to_dict("records")
    assert [row[f"h{hour}_screen_minutes"] for hour in range(3)] == [20, 10, 0]


def test_an_hour_before_the_first_record_is_missing_and_not_zero():
    study = tiny_study([("4 11:30", 10)], screen=[("4 11:00", "4 11:10")])
    (row,) = hourly_features(study, study.surveys, 6).to_dict("records")
    assert row["h0_screen_minutes"] == 10
    assert np.isnan(row["h5_screen_minutes"])


def test_history_judges_earlier_answers_by_their_own_mean():
    answers = [("4 09:00", 10, 0, 1), ("4 12:00", 20, 0, 0), ("4 15:00", None, 0, 1), ("4 18:00", 30, 0, 1)]
    study = tiny_study(answers)
    found = history_features(study, study.surveys)
    assert found.iloc[0].isna().all()
    assert found.iloc[3].filter(like="_pa_").tolist() == [0.5, 1, 6, 1, 0]
    assert found.iloc[3].filter(like="_available").tolist() == pytest.approx([2 / 3, 1, 3, 0.5**0.5, 0])


def test_the_day_so_far_ends_at_the_survey():
    study = tiny_study(motion=[("4 06:00", "4 09:00", "stationary"), ("4 11:00", "4 13:00", "walking")])
    day = day_so_far(Past(study, "ann", march("4 12:00")), hours=4)
    assert day.to_numpy().tolist() == [["motion", "stationary", -4, -3], ["motion", "walking", -1, 0]]


def test_an_hourly_total_lies_over_its_own_hour():
    streams = {"steps": {"shape": "samples", "values": ["count"], "total": True, "covers": "1h"}}
    study = tiny_study(settings={"streams": streams}, steps=every("1h", "4 07:00", "4 12:00", 50))
    day = day_so_far(Past(study, "ann", march("4 11:30")), hours=2)
    assert day[["start", "end"]].to_numpy().tolist() == [[-2, -1.5], [-1.5, -0.5]]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("number", [0, 4, 9])
def test_altering_the_future_changes_no_feature(cohort, way, number):
    survey = cohort.surveys_of("P002").iloc[[number]]
    at = survey["time"].iloc[0]
    other = with_another_future(cohort, "P002", at, way, np.random.default_rng(number))
    for features in (hourly_features, history_features, lambda study, _: day_so_far(Past(study, "P002", at))):
        pd.testing.assert_frame_equal(features(other, survey), features(cohort, survey))
