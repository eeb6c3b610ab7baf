from tests.support.studies import every, tiny_study, tools_at

LIGHT = every("30min", "3 00:00", "5 00:00", 5)
SCREEN = [("3 22:30", "3 23:00"), ("4 03:00", "4 03:02"), ("4 07:00", "4 07:10")]


def night(at, **sensing):
    return tools_at(at, tiny_study(**sensing)).call("get_daily_summary").findings.days[0].night


def test_last_nights_sleep_is_whole_and_leaves_out_naps():
    found = night(
        "4 18:00",
        sleep=[("3 14:00", "3 15:00"), ("3 23:00", "4 03:00"), ("4 04:00", "4 12:30"), ("4 16:00", "4 17:00")],
    )
    assert (found.source, found.minutes, found.start, found.end) == ("sleep", 750, "23:00", "12:30")


def test_sleep_across_a_clock_change_is_an_hour_shorter_than_the_clock_says():
    assert night("10 12:00", sleep=[("9 23:00", "10 07:00")]).minutes == 420


def test_sleep_that_has_not_ended_is_said_to_be_unfinished():
    found = night("4 06:00", sleep=[("3 23:00", "4 08:00")])
    assert (found.minutes, found.finished) == (420, False)


def test_a_night_with_no_sleep_record_is_unknown_and_not_zero():
    assert night("4 12:00", sleep=[("2 23:00", "3 07:00")], light=LIGHT).minutes is None


def test_without_a_sleep_stream_rest_is_estimated_across_short_glances():
    summary = tools_at("4 09:00", tiny_study(screen=SCREEN, light=LIGHT)).call("get_daily_summary")
    assert "Estimated rest the night before: 480 min, 23:00 to 07:00." in summary.text


def test_moving_or_talking_ends_a_rest():
    assert night("4 09:00", screen=SCREEN, light=LIGHT, motion=[("4 06:00", "4 06:20", "walking")]).end == "06:00"
    assert night("4 09:00", screen=SCREEN, light=LIGHT, social=[("3 23:30", "4 00:15", "call")]).start == "00:15"


def test_a_dead_phone_is_not_taken_for_rest():
    assert night("4 09:00", screen=SCREEN).minutes is None
    assert night("4 09:00", screen=SCREEN, light=every("30min", "3 00:00", "4 00:00", 5)).minutes is None


def test_a_declared_stream_can_show_rest():
    settings = {"streams": {"dark": {"shape": "episodes", "rest": True}}}
    dark = [("3 20:30", "3 22:00"), ("3 23:00", "4 03:00"), ("4 03:03", "4 06:30")]
    assert night("4 09:00", dark=dark, settings=settings).minutes == 450
