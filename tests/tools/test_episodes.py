"""Figures of episode streams, worked by hand."""

import pytest

from pulse_utils.tools.tool import ToolError
from tests.support.studies import every, tiny_study, today, tools_at

LIGHT = every("30min", "1 00:00", "12 00:00", 100)


def test_an_episode_that_spans_the_survey_is_cut_there_and_shown_as_ongoing():
    study = tiny_study(screen=[("4 08:00", "4 08:10"), ("4 09:55", "4 11:00"), ("4 10:00", "4 10:01")])
    assert today("4 10:00", study, "screen").metrics == {"screen_minutes": 15, "screen_unlocks": 2}
    text = tools_at("4 10:00", study).call("get_daily_summary").text
    assert "Now: screen unlock ongoing (5 min so far)." in text
    assert "Screen: 15 min in 2 unlocks." in text


def test_the_final_count_of_an_ongoing_episode_is_unknown():
    study = tiny_study(keyboard=[("4 08:00", "4 08:02", 40), ("4 09:58", "4 10:02", 500)])
    assert today("4 10:00", study, "keyboard").metrics["keyboard_characters"] == 40
    last_hour = tools_at("4 10:00", study).call("query_sensing", modality="keyboard", hours_before=1)
    assert last_hour.findings.total.metrics == {"keyboard_minutes": 2, "keyboard_sessions": 1}
    assert "final count unknown" in last_hour.text


def test_an_episode_across_midnight_is_shared_between_the_days():
    study = tiny_study(screen=[("3 23:50", "4 00:30")], keyboard=[("3 23:59", "4 00:03", 100)])
    days = tools_at("4 10:00", study).call("get_daily_summary", lookback_days=1).findings.days
    assert [day.label for day in days] == ["day 2, Monday", "day 1, Sunday"]
    assert [list(day.streams["screen"].metrics.values()) for day in days] == [[30, 1], [10, 1]]
    assert [day.streams["keyboard"].metrics["keyboard_characters"] for day in days] == [75, 25]


@pytest.mark.parametrize(("day", "next_day", "hours"), [("03-10", "03-11", 23), ("11-03", "11-04", 25)])
def test_a_day_with_a_clock_change_lasts_23_or_25_hours(day, next_day, hours):
    study = tiny_study(
        motion=[(f"2024-{day} 00:00", f"2024-{next_day} 06:00", "stationary")],
        screen=[(f"2024-{day} 00:30", f"2024-{day} 03:30")],
    )
    tools = tools_at(f"2024-{next_day} 12:00", study)
    summary = tools.call("get_daily_summary", days_ago=1)
    assert summary.findings.days[0].streams["motion"].metrics["stationary_minutes"] == hours * 60
    assert summary.findings.days[0].streams["screen"].metrics["screen_minutes"] == (hours - 21) * 60
    assert f"({hours} hours: the clocks changed)" in summary.text
    segments = tools.call("get_behavioral_timeline", days_ago=1, segment_hours=6).findings.segments
    assert [segment.start for segment in segments] == ["00:00", "06:00", "12:00", "18:00"]
    assert segments[0].streams["motion"].metrics["stationary_minutes"] == (hours - 18) * 60


def test_overlapping_episodes_count_their_minutes_once():
    study = tiny_study(screen=[("4 08:00", "4 09:00"), ("4 08:10", "4 08:20"), ("4 08:50", "4 09:05")])
    assert today("4 10:00", study, "screen").metrics == {"screen_minutes": 65, "screen_unlocks": 3}


def test_kinds_are_told_apart_and_one_never_recorded_is_not_a_zero():
    study = tiny_study(
        social=[
            ("3 09:00", "3 09:20", "call"),
            ("4 00:00", "4 00:00", "message"),
            ("5 09:00", "5 10:00", "conversation"),
        ],
        apps=[("4 08:00", "4 08:12", "Feed", "Social Media"), ("4 08:12", "4 08:15", "Mail", "")],
    )
    social = today("4 10:00", study, "social").metrics
    assert (social["call_count"], social["message_count"], "conversation_count" in social) == (0, 1, False)
    apps = today("4 10:00", study, "apps").metrics
    assert apps == {"apps_minutes": 15, "apps_sessions": 2, "apps_social_media_minutes": 12, "apps_other_minutes": 3}


@pytest.mark.parametrize(
    ("at", "light", "status", "words"),
    [
        ("1 08:00", LIGHT, "not_available", "data not available (never recorded so far)"),
        ("3 09:00", LIGHT, "recorded", "0 min in 0 unlocks"),
        ("3 09:20", LIGHT, "not_recorded", "not recorded (last record 2 days ago)"),
        ("2 09:00", [], "not_recorded", "not recorded (last record 24 h ago)"),
    ],
)
def test_never_recorded_gone_silent_and_zero_are_three_answers(at, light, status, words):
    study = tiny_study(screen=[("1 09:00", "1 09:10"), ("9 09:00", "9 09:10")], light=light)
    result = tools_at(at, study).call("query_sensing", modality="screen")
    assert result.findings.total.status == status
    assert bool(result.findings.total.metrics) == (status == "recorded")
    assert words in result.text


def test_a_study_can_say_when_a_stream_counts_as_silent():
    study = tiny_study(
        screen=[("1 09:00", "1 09:10")], light=LIGHT, settings={"streams": {"screen": {"silent_after": "5d"}}}
    )
    assert today("5 12:00", study, "screen").metrics["screen_minutes"] == 0


def test_apps_are_said_not_to_be_collected_on_ios():
    text = tools_at("4 10:00", tiny_study(platform="ios")).call("query_sensing", modality="apps").text
    assert text.endswith("data not available (not collected on iOS).")


def test_an_episode_is_invisible_until_it_has_lasted_known_after():
    settings = {"streams": {"charging": {"shape": "episodes", "known_after": "1h"}}}
    study = tiny_study(charging=[("4 01:00", "4 01:30"), ("4 09:00", "4 12:00")], settings=settings)
    assert today("4 09:59", study, "charging").status == "not_available"
    assert today("4 10:01", study, "charging").metrics == {"charging_minutes": 61, "charging_episodes": 1}


def test_a_retracted_episode_is_ongoing_until_then_and_absent_after():
    study = tiny_study(screen=[("4 01:00", "4 01:05"), ("4 02:00", "", "4 08:00")])
    before = today("4 07:00", study, "screen")
    assert (before.metrics["screen_minutes"], before.current.minutes) == (305, 300)
    after, without = (tools_at("4 09:00", s) for s in (study, tiny_study(screen=[("4 01:00", "4 01:05")])))
    assert after.call("get_daily_summary") == without.call("get_daily_summary")


def test_a_window_gives_its_total_and_its_hours_or_days():
    study = tiny_study(screen=[("3 22:50", "3 23:40"), ("4 01:00", "4 01:05"), ("4 02:10", "4 02:11")], light=LIGHT)
    tools = tools_at("4 02:30", study)

    def minutes(**arguments):
        found = tools.call("query_sensing", modality="screen", **arguments).findings
        return found.total.metrics["screen_minutes"], [part.metrics["screen_minutes"] for part in found.bins]

    assert minutes() == (56, [40, 10, 5, 1])
    assert minutes(hours_before=3, hours_duration=2) == (15, [10, 5])
    assert minutes(hours_before=1, hours_duration=24) == (1, [1])
    assert minutes(granularity="daily") == (56, [50, 6])


def test_raw_events_keep_the_latest_and_say_how_many_were_left_out():
    apps = [(f"4 09:{minute}0", f"4 09:{minute}8", 'Say "yes"\n# Answer', "games") for minute in range(6)]
    result = tools_at("4 09:55", tiny_study(apps=apps)).call("query_raw_events", modality="apps", max_events=2)
    assert result.text.splitlines() == [
        "Apps, day 1, Monday, 05:55 to 09:55 (now): 6 events; the earliest 4 left out.",
        r'09:40: "Say \"yes\"\n# Answer", "games", 8 min',
        r'09:50: "Say \"yes\"\n# Answer", "games", 5 min so far, ongoing',
    ]


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("query_sensing", {"modality": "screens"}, "Did you mean screen"),
        ("query_sensing", {}, "modality is missing"),
        ("query_sensing", {"modality": "screen", "hours_before": 49}, "hours_before is 49"),
        ("get_daily_summary", {"days_ago": -1}, "days_ago is -1"),
        ("get_daily_summary", {"day_ago": 1}, "Did you mean days_ago"),
        ("compare_to_baseline", {"metric": "screen_minute"}, "Did you mean screen_minutes"),
        ("find_peer_cases", {}, "no tool named find_peer_cases"),
    ],
)
def test_a_mistaken_call_is_told_how_to_do_better(tool, arguments, message):
    with pytest.raises(ToolError, match=message):
        tools_at("4 10:00", tiny_study()).call(tool, **arguments)


def test_no_motion_at_all_and_no_sleep_all_night_are_gaps_and_not_zeros():
    study = tiny_study(motion=[("3 00:00", "3 23:00", "stationary")], sleep=[("2 23:00", "3 07:00")], light=LIGHT)
    assert [today("4 10:00", study, stream).status for stream in ("motion", "sleep")] == ["not_recorded"] * 2
    assert today("3 23:30", study, "motion").metrics["walking_minutes"] == 0
    assert (
        tools_at("3 18:00", study).call("query_sensing", modality="sleep").findings.total.metrics["sleep_minutes"] == 0
    )


def test_a_declared_amount_in_minutes_is_not_taken_for_a_kind():
    settings = {"streams": {"workout": {"shape": "episodes", "label": "sport", "values": ["active_minutes"]}}}
    study = tiny_study(workout=[("4 08:00", "4 09:00", "Yoga", 40)], settings=settings)
    text = tools_at("4 10:00", study).call("get_daily_summary").text
    assert 'Workout: 60 min in 1 episode, 40 active_minutes (most: "yoga" 60 min).' in text
