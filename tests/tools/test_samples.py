"""Figures of GPS and other samples, worked by hand. A hundredth of a degree of latitude is 1.11195 km."""

import math

import pytest

from tests.support.studies import every, tiny_study, today, tools_at

HOME, NORTH = (40.0, -75.0), (40.01, -75.0)
STEP_KM = 6371 * math.radians(0.01)
NIGHT = every("20min", "4 00:00", "4 08:00", *HOME)


def test_distance_and_time_at_home():
    study = tiny_study(gps=[*NIGHT, *every("20min", "4 08:20", "4 09:00", *NORTH), ("4 09:20", *HOME)])
    found = today("4 09:30", study, "gps")
    assert found.metrics["distance_km"] == pytest.approx(2 * STEP_KM)
    assert (found.metrics["home_minutes"], found.metrics["located_minutes"]) == (510, 570)
    assert (found.current.kind, found.current.minutes) == ("at home", 10)
    # The step home is not known until its fix has come.
    assert today("4 09:20", study, "gps").metrics["distance_km"] == pytest.approx(STEP_KM)
    text = tools_at("4 09:30", study).call("query_raw_events", modality="gps", hours_before=2).text
    assert "08:20: 1.1 km from home, seen there for 40 min, 1.1 km from the place before" in text


def test_a_step_across_midnight_is_shared_by_time():
    study = tiny_study(gps=[("3 23:45", *NORTH), ("4 00:05", *HOME)])
    days = tools_at("4 01:00", study).call("get_daily_summary", lookback_days=1).findings.days
    assert [day.streams["gps"].metrics["distance_km"] for day in days] == pytest.approx([STEP_KM / 4, STEP_KM * 3 / 4])


@pytest.mark.parametrize(
    "fix",
    [
        ("4 08:20", 40.0005, -75.0),
        ("4 08:01", 41.0, -75.0),
        ("4 09:30", *NORTH),
        ("4 08:20", *NORTH, 100),
        ("4 08:20", 0, 0),
    ],
    ids=["jitter", "too fast", "after a gap", "inaccurate", "null island"],
)
def test_what_is_no_trustworthy_step_adds_no_distance(fix):
    assert today("4 10:00", tiny_study(gps=[*NIGHT, fix]), "gps").metrics["distance_km"] == 0


def test_home_comes_from_earlier_nights_only():
    study = tiny_study(
        gps=[*every("20min", "3 12:00", "3 18:00", *HOME), *NIGHT, *every("1h", "5 00:00", "20 00:00", *NORTH)]
    )
    assert "home_minutes" not in today("3 19:00", study, "gps").metrics
    assert "home not yet known" in tools_at("3 19:00", study).call("get_daily_summary").text
    assert today("4 08:00", study, "gps").metrics["home_minutes"] == 480
    assert today("19 08:00", study, "gps").metrics["home_minutes"] == 480  # They have moved house by then.


@pytest.mark.parametrize("places", [(HOME, NORTH), ((10.0, 179.995), (10.0, -179.995))])
def test_location_variance_is_weighted_by_seconds_even_across_the_date_line(places):
    study = tiny_study(gps=[("4 08:00", *places[0]), ("4 08:30", *places[1])])
    expected = math.log10((1800 * 0.0025**2 + 600 * 0.0075**2) / (2400 - 1))
    assert today("4 08:40", study, "gps").metrics["location_variance"] == pytest.approx(expected)


def test_one_place_has_no_log_variance_and_no_fix_has_no_distance():
    study = tiny_study(gps=NIGHT, screen=[("5 08:00", "5 08:10")])
    assert "location_variance" not in today("4 09:00", study, "gps").metrics
    assert today("5 09:00", study, "gps").status == "not_recorded"


def test_every_sensing_tool_serves_a_declared_stream():
    beats = [(f"{day} 09:00", bpm) for day, bpm in [(1, 60), (2, 70), (3, 80), (4, 80)]] + [("4 09:30", 100)]
    study = tiny_study(heart_rate=beats, settings={"streams": {"heart_rate": {"shape": "samples"}}})
    tools = tools_at("4 10:00", study)
    assert "Heart_rate: mean 90 bpm." in tools.call("get_daily_summary").text
    assert "09:00-10:00: heart_rate mean 90 bpm." in tools.call("get_behavioral_timeline").text
    assert tools.call("query_sensing", modality="heart_rate").findings.total.metrics == {"heart_rate_bpm": 90}
    assert "09:30: 100 bpm" in tools.call("query_raw_events", modality="heart_rate").text
    assert tools.call("compare_to_baseline", metric="heart_rate_bpm").findings.z == pytest.approx(2)
    assert tools.call("find_similar_days").findings.days[0].days_ago == 1


def test_a_walk_with_frequent_fixes_is_not_a_stay():
    walk = [(f"4 08:{minute:02}", 40 + minute * 0.0007, -75.0) for minute in range(1, 60)]
    events = tools_at("4 09:00", tiny_study(gps=NIGHT + walk)).call("query_raw_events", modality="gps").findings.events
    assert (events[0].kind, events[-1].kind) == ("at home", "away from home")
    assert events[-1].values["km_from_home"] == pytest.approx(58.5 * 0.07 * STEP_KM)


def test_a_measurement_keeps_the_digits_that_matter():
    study = tiny_study(heart_rate=[("4 09:00", 37.4)], settings={"streams": {"heart_rate": {"shape": "samples"}}})
    assert "mean 37.4 bpm" in tools_at("4 10:00", study).call("get_daily_summary").text
    assert "10:00: 37.4." in tools_at("4 10:00", study).call("compare_to_baseline", metric="heart_rate_bpm").text
