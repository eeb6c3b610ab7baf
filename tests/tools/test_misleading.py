"""What a model must not be handed as a fact."""

import pandas as pd
import pytest

from pulse_utils.tools import Past, Toolbox
from pulse_utils.tools.wording import metric_text
from tests.support.studies import every, march, study_of, tiny_study, today, tools_at

HOME, LIGHT = (41.0, -73.0, 9), every("30min", "1 00:00", "9 00:00", 5)
LONG = {"shape": "episodes", "known_after": "1h"}
LOGS = {"streams": {"dark": LONG | {"rest": True}, "lock": LONG | {"rest": True}, "charge": LONG}}


def compare(at, study, metric):
    return tools_at(at, study).call("compare_to_baseline", metric=metric)


def mornings(*minutes):
    return tiny_study(screen=[(f"{day} 09:00", f"{day} 09:{n:02}") for day, n in enumerate(minutes, start=1)])


@pytest.mark.parametrize(("next_fix", "z"), [("6 05:00", 0), ("6 05:40", -0.67), ("6 07:20", None)])
def test_time_with_no_fix_is_not_taken_for_time_away(next_fix, z):
    """They never leave home. The fix at 04:00 stands for an hour, and then there is a gap of 0, 40 or 140 minutes."""
    study = tiny_study(gps=every("20min", "1 00:00", "6 04:00", *HOME) + every("20min", next_fix, "6 12:00", *HOME))
    found = compare("6 10:00", study, "home_minutes").findings
    assert found.z == (z and pytest.approx(z, abs=0.01))
    assert found.status == ("incomplete" if z is None else "compared")
    assert "home_minutes" not in compare("6 10:00", study, "all").text


def test_a_phone_that_often_has_gaps_gets_no_z_for_time_at_home_either():
    fixes = [fix for day in range(1, 7) for fix in every("20min", f"{day} 00:00", f"{day} 0{8 - day}:00", *HOME)]
    assert compare("6 10:00", tiny_study(gps=fixes), "home_minutes").findings.z is None


def test_logs_that_are_silent_together_all_night_are_missing_and_not_zero():
    nights = [(f"{day} 00:30", f"{day} 07:00") for day in range(1, 6)]
    study = tiny_study(settings=LOGS, light=LIGHT, dark=nights, lock=nights, charge=nights)
    assert [today("6 10:00", study, stream).status for stream in LOGS["streams"]] == ["not_recorded"] * 3
    assert compare("6 10:00", study, "lock_minutes").findings.z is None
    assert today("6 02:00", study, "lock").metrics["lock_minutes"] == 0  # They may just be up late.


def test_a_night_without_charging_is_a_zero_if_the_other_logs_worked():
    nights = [(f"{day} 00:30", f"{day} 07:00") for day in range(1, 7)]
    study = tiny_study(settings=LOGS, light=LIGHT, dark=nights, lock=nights, charge=nights[:-1])
    assert today("6 10:00", study, "charge").metrics["charge_minutes"] == 0


def test_a_night_with_no_sleep_record_is_not_a_night_of_no_sleep():
    assert today("6 10:00", tiny_study(sleep=[("4 23:00", "5 07:00")], light=LIGHT), "sleep").status == "not_recorded"


def test_a_phone_that_came_on_a_moment_ago_gives_no_zero_for_the_day():
    light = every("30min", "5 00:00", "5 22:00", 5) + every("30min", "6 14:30", "6 16:00", 5)
    study = tiny_study(light=light, social=[("5 12:00", "5 12:30", "conversation")])
    assert today("6 15:00", study, "social").status == "not_recorded"


def test_a_norm_with_almost_no_spread_makes_no_small_difference_large():
    result = compare("4 10:00", mornings(9, 9, 10, 14), "screen_minutes")
    assert result.findings.z == pytest.approx((14 - 28 / 3) / 5)
    assert "(SD taken as 5, 3 earlier days). z = 0.9: about usual." in result.text


def test_a_huge_z_is_not_given_as_a_number_and_is_not_called_uncertain():
    study = mornings(9, 9, 9, 9, 59)
    assert "z beyond 4: far above usual." in compare("5 10:00", study, "screen_minutes").text
    assert compare("5 10:00", study, "all").text.endswith("screen_minutes: 59 min, usually 9 min (z beyond 4, 4 days).")


def test_an_overview_says_how_little_it_could_compare():
    study = tiny_study(
        settings={"streams": {"steps": {"shape": "samples", "values": ["count"], "total": True, "covers": "0s"}}},
        steps=[(f"{day} 09:00", 100 * day) for day in range(1, 6)],
        screen=[(f"{day} 09:00", f"{day} 09:10") for day in range(1, 7)],
    )
    assert "2 of 3 metrics could be compared with earlier days. None is" in compare("6 10:00", study, "all").text


def test_an_evening_of_quiet_is_not_a_nights_rest():
    screen = [("3 20:00", "3 20:17"), *((f"4 0{hour}:02", f"4 0{hour}:50") for hour in range(0, 10, 2))]
    summary = tools_at("4 21:00", tiny_study(screen=screen, light=LIGHT)).call("get_daily_summary")
    assert summary.findings.days[0].night.minutes is None


def test_a_long_rest_that_ends_early_is_not_replaced_by_a_short_one_after_it():
    study = tiny_study(screen=[("3 20:30", "3 21:00"), ("4 03:50", "4 04:15"), ("4 07:30", "4 08:00")], light=LIGHT)
    assert "410 min, 21:00 to 03:50" in tools_at("4 09:00", study).call("get_daily_summary").text


def test_nobody_is_said_to_have_been_awake_for_twenty_hours():
    study = tiny_study(sleep=[("3 22:00", "4 03:00")])
    assert "17 h since waking" in tools_at("4 20:00", study).call("get_daily_summary").text
    assert "since waking" not in tools_at("4 23:30", study).call("get_daily_summary").text


def test_an_opening_just_too_late_does_not_show_as_one_in_time():
    rows = [("4 09:00", "4 09:10:00", 5), ("4 12:00", "4 12:10:02", 5)]
    study = study_of(["opened_at", "pa"], rows, responsive_within="10min", items={"pa": {"range": [0, 30]}})
    text = tools_at("4 18:00", study).call("get_receptivity_history").text
    assert "opened after 10.1 min): responsive no" in text and "opened after 10 min): responsive yes" in text


def test_history_counts_the_answers_above_their_mean_so_far_lately_and_near_this_hour():
    """On each of 20 days they give the day's number at 09:00, and 0 at 18:00. The mean is 5.25."""
    rows = [(f"{day} {hour}:00", day * (hour == "09")) for day in range(1, 21) for hour in ("09", "18")]
    text = tools_at("21 09:00", tiny_study(rows)).call("get_receptivity_history").text
    weekdays = [day for day in range(1, 21) if pd.Timestamp(march(f"{day} 09:00")).weekday() < 5]
    near = f"{sum(day > 5.25 for day in weekdays)} of {len(weekdays)}"
    assert (
        f"pa: mean 5.25, SD 6.7. Above their mean in 15 of 40 so far; near this hour {near}; last 14 days 14 of 28;"
        in text
    )
    assert "last 14 days" not in tools_at("9 09:00", tiny_study(rows)).call("get_receptivity_history").text


def test_similar_diaries_are_said_to_be_the_persons_own():
    rows = [("1 09:00", 5, None, None, "garden"), *((f"{day} 09:00", 9) for day in range(2, 9))]
    tools = Toolbox(Past(tiny_study(rows), "ann", march("9 09:00")), diary="the garden")
    assert "Their own earlier diaries" in tools.call("get_receptivity_history").text


def test_a_metric_is_not_named_twice():
    assert metric_text("steps_steps") == "steps" and metric_text("light_lux") == "light_lux"
