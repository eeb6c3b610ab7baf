"""The person against themselves, worked by hand."""

import pytest

from tests.support.studies import every, tiny_study, tools_at


def mornings(minutes_by_day):
    """Use from nine on each day, and an evening hour that must stay out of a morning's norm."""
    rows = [(f"{day} 09:00", f"{day} 09:{minutes:02}") for day, minutes in minutes_by_day.items()]
    return rows + [(f"{day} 20:00", f"{day} 21:00") for day in minutes_by_day]


def compare(at, study, metric="screen_minutes", **arguments):
    return tools_at(at, study).call("compare_to_baseline", metric=metric, **arguments)


def test_z_is_against_the_same_clock_window_on_earlier_days():
    assert compare("4 10:40", tiny_study(screen=mornings({1: 30, 2: 40, 3: 50, 4: 15}))).text == (
        "screen_minutes, today up to 10:40: 15 min.\n"
        "Usual by this time: 40 min (SD 10, 3 earlier days). z = -2.5: below usual.\n"
        "That may be chance: 16% of ordinary days would be as far off."
    )  # With two degrees of freedom, that is 1 - t / sqrt(2 + t²), and t = 2.5 / sqrt(4 / 3).


def test_weekends_are_set_against_weekends_once_there_are_enough():
    minutes = {day: 50 + day % 2 if day % 7 in (2, 3) else 10 + day % 2 for day in range(1, 16)} | {16: 50, 17: 51}
    study = tiny_study(screen=mornings(minutes))
    assert "On their 5 earlier weekend days alone: 50 min" in compare("17 10:00", study).text
    overview = compare("17 10:00", study, "all")
    assert "earlier weekend days" in overview.text
    assert {part.metric: part.mean for part in overview.findings.parts}["screen_minutes"] == pytest.approx(50.4)


def test_just_after_midnight_the_tools_tell_of_the_day_that_has_ended():
    tools = tools_at("5 00:20", tiny_study(screen=mornings({1: 30, 2: 40, 3: 50, 4: 15})))
    assert "Day 4, Monday, whole day:" in tools.call("get_daily_summary").text
    assert "Screen: 75 min in 2 unlocks." in tools.call("get_daily_summary").text
    assert "not recorded." not in tools.call("get_daily_summary").text
    assert "09:00-12:00: screen 15 min" in tools.call("get_behavioral_timeline").text
    found = tools.call("compare_to_baseline", metric="screen_minutes")
    assert found.text.startswith("screen_minutes, the 24 h up to 00:20: 75 min.")
    assert found.findings.mean == 100


def test_the_clock_window_holds_across_a_clock_change():
    study = tiny_study(screen=mornings({7: 30, 8: 40, 9: 50, 11: 45}))
    found = compare("11 10:00", study, hours_before=1).findings
    assert (found.value, found.n_days, found.z) == (45, 3, 0.5)


def test_silent_days_stay_out_of_the_norm_and_real_zeros_stay_in():
    # Screen is quiet from the 2nd to the 6th. The 3rd and 4th are within 48 hours of its last record.
    study = tiny_study(screen=mornings({1: 20, 2: 40, 7: 30}), light=every("30min", "1 00:00", "8 00:00", 5))
    found = compare("7 10:00", study).findings
    assert (found.n_days, found.mean) == (4, 15)


def test_a_day_when_the_phone_was_mostly_off_stays_out_of_the_norm():
    light = every("30min", "1 00:00", "3 23:00", 5) + every("30min", "4 09:00", "6 00:00", 5)
    study = tiny_study(screen=mornings({1: 30, 2: 40, 3: 50, 4: 1, 5: 40}), light=light)
    assert compare("5 10:00", study).findings.mean == 40
    assert compare("4 10:00", study).findings.status == "incomplete"


def test_there_is_no_z_without_history_or_spread():
    short = compare("4 10:00", tiny_study(screen=mornings({2: 9, 3: 8, 4: 9})))
    assert (short.findings.status, short.findings.z) == ("short_history", None)
    assert "History too short" in short.text
    light = every("30min", "1 00:00", "3 23:30", 5) + every("30min", "4 00:00", "4 12:00", 9)
    flat = compare("4 10:00", tiny_study(light=light), "light_lux")
    assert (flat.findings.status, flat.findings.z) == ("no_spread", None)
    assert "No spread" in flat.text


def test_earlier_days_hide_what_today_must_hide():
    settings = {"streams": {"charging": {"shape": "episodes", "known_after": "1h"}}}
    rows = [
        (f"{day} {start}", f"{day} {end}")
        for day in range(1, 5)
        for start, end in [("01:00", "03:00"), ("09:30", "12:00")]
    ]
    found = compare("4 10:00", tiny_study(charging=rows, settings=settings), "charging_minutes").findings
    assert (found.value, found.mean) == (120, 120)


def test_last_nights_sleep_is_compared_with_earlier_nights():
    study = tiny_study(
        sleep=[(f"{day} 23:00", f"{day + 1} 0{woke}:00") for day, woke in [(1, 6), (2, 7), (3, 8), (4, 5)]]
    )
    assert compare("5 10:00", study, "last_night_sleep_minutes").findings.z == -2


def test_similar_days_match_the_elapsed_part_of_the_day_and_tell_how_it_felt():
    screen = mornings({1: 5, 2: 50, 3: 20, 4: 6, 5: 50})
    walks = [
        (f"{day} 08:00", f"{day} 08:{minutes:02}", "walking")
        for day, minutes in {1: 40, 2: 3, 3: 9, 4: 30, 5: 3}.items()
    ]
    surveys = [("1 10:00", 20), ("2 10:30", 8, None, None, "Slow start"), ("2 21:00", 25)]
    study = tiny_study(surveys, screen=screen, motion=[*walks, ("2 15:00", "2 19:00", "walking")])
    result = tools_at("5 10:00", study).call("find_similar_days", top_k=2)
    assert [day.days_ago for day in result.findings.days] == [3, 2]
    assert 'Day 2, Saturday, similarity 1.00. Sat 10:30: pa 8. Diary: "Slow start"' in result.text
    assert "Slow" not in str(tools_at("5 10:00", study, diary=False).call("find_similar_days"))
    assert tools_at("5 10:00", study, own_history="none").call("find_similar_days").findings.days[0].felt is None
