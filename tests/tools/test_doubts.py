"""Sensing that is likelier to be a fault of the phone is flagged, and stays out of norms."""

import pytest

from tests.support.studies import every, tiny_study, today, tools_at

LIGHT = every("30min", "11 00:00", "25 00:00", 5)


def runs(minutes_by_day):
    return [(f"{day} 08:00", f"{day} 08:{minutes:02}", "running") for day, minutes in minutes_by_day.items()]


def talks(days):
    return [(f"{day} {hour}:00", f"{day} {hour}:{day + 10}", "conversation") for day in days for hour in (10, 14, 19)]


def compare(at, study, metric):
    return tools_at(at, study).call("compare_to_baseline", metric=metric)


def test_a_stuck_activity_is_flagged_and_left_out_of_later_norms():
    study = tiny_study(motion=[*runs({11: 10, 12: 20, 13: 30, 15: 20}), ("14 01:00", "14 20:00", "running")])
    assert (
        "running for 11 h without a break is implausible" in tools_at("14 12:00", study).call("get_daily_summary").text
    )
    stuck, later = (compare(at, study, "running_minutes").findings for at in ("14 12:00", "15 12:00"))
    assert (stuck.status, stuck.z) == ("doubtful", None)
    assert (later.n_days, later.mean, later.z) == (3, 20, 0)


def test_an_activity_is_not_doubted_for_how_long_it_will_go_on():
    study = tiny_study(motion=[("14 01:00", "14 20:00", "running")])
    assert [bool(today(at, study, "motion").doubt) for at in ("14 04:30", "14 05:30")] == [False, True]


def test_a_dead_microphone_gives_no_z_score_and_no_zero_in_later_norms():
    study = tiny_study(social=talks([*range(11, 18), 19, 20]), light=LIGHT)
    silent = compare("18 22:00", study, "conversation_minutes")
    assert (silent.findings.status, silent.findings.z) == ("doubtful", None)
    assert "may have been off for part of this time, as it has a gap of 27 h" in silent.text
    later = compare("20 22:00", study, "conversation_minutes").findings
    assert (later.n_days, later.mean) == (8, 3 * sum([*range(21, 28), 29]) / 8)


def test_someone_who_seldom_talks_has_a_real_zero():
    study = tiny_study(social=talks([11, 13, 15, 17]), light=LIGHT)
    assert compare("18 22:00", study, "conversation_minutes").findings.status == "compared"


def test_a_survey_ends_an_estimated_rest_and_casts_doubt_on_a_recorded_sleep():
    surveys, screen = [("14 06:00", 10)], [("13 22:30", "13 23:00"), ("14 09:00", "14 09:10")]
    rest = tools_at("14 10:00", tiny_study(surveys, screen=screen, light=LIGHT)).call("get_daily_summary")
    assert (rest.findings.days[0].night.minutes, rest.findings.days[0].night.end) == (420, "06:00")
    study = tiny_study(surveys, sleep=[(f"{day} 23:00", f"{day + 1} 07:{day}") for day in range(10, 16)])
    assert "(doubtful: they answered a survey during it)" in tools_at("14 10:00", study).call("get_daily_summary").text
    assert compare("16 10:00", study, "last_night_sleep_minutes").findings.n_days == 4


@pytest.mark.parametrize(
    ("asleep", "awake", "minutes", "doubt"),
    [
        ("14 04:00", "14 13:30", 570, None),
        ("13 20:00", "14 09:55", 835, "too_long"),
        ("13 17:00", "14 05:00", 660, "no_edge"),
    ],
)
def test_a_rest_may_run_past_noon_and_one_with_no_edge_or_too_long_is_doubted(asleep, awake, minutes, doubt):
    study = tiny_study(screen=[("13 16:00", asleep), (awake, "14 17:00")], light=LIGHT)
    night = tools_at("14 18:00", study).call("get_daily_summary").findings.days[0].night
    assert (night.minutes, night.doubt) == (minutes, doubt)


def test_travel_across_a_gap_in_gps_is_told_and_is_in_no_metric():
    here, there = (
        every("20min", "14 06:00", "14 08:00", 40.0, -75.0, 10),
        every("20min", "14 11:00", "14 12:00", 40.1, -75.0, 10),
    )
    text = tools_at("14 12:10", tiny_study(gps=here + there)).call("get_daily_summary").text
    assert "GPS: 0 km travelled, plus at least 11 km across gaps in the record" in text


def test_hours_with_no_sign_of_the_phone_are_not_told_as_zeros():
    study = tiny_study(screen=[("13 20:00", "13 21:00")], light=every("30min", "14 08:00", "14 09:00", 5))
    text = tools_at("14 09:00", study).call("get_behavioral_timeline").text
    assert "03:00-06:00: not recorded, no sign that a device was on." in text
    assert "signs of life for only 11% of this time" in tools_at("14 09:00", study).call("get_daily_summary").text
