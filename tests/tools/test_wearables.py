"""Totals, rows that cover a span, and daily values, worked by hand."""

import pytest

from pulse_utils import PulseError
from pulse_utils.features import hourly_features
from pulse_utils.tools import Past
from tests.support.studies import every, march, tiny_study, today, tools_at

HOURLY = {"streams": {"steps": {"shape": "samples", "values": ["count"], "total": True, "covers": "1h"}}}
DAYS = [("11", 70), ("12", 80), ("13", 90), ("14", 60)]


def ring(rows=DAYS, surveys=(("31 12:00", 10),), **settings):
    return tiny_study(
        surveys, ring=rows, settings={"streams": {"ring": {"shape": "daily", "values": ["score"], **settings}}}
    )


def known(study, at):
    return Past(study, "ann", march(at)).table("ring")["score"].tolist()


def test_totals_add_up_and_an_hour_is_known_only_once_it_has_ended():
    study = tiny_study(steps=[("4 08:00", 100), ("4 09:00", 20), ("4 10:00", 3)], settings=HOURLY)
    totals = [today(at, study, "steps").metrics["steps_count"] for at in ("4 10:00", "4 10:01", "4 10:59", "4 11:01")]
    assert totals == [100, 120, 120, 123]
    assert Past(study, "ann", march("4 10:40")).table("steps")["count"].tolist() == [100, 20]
    assert (
        "08:00: 100 count\n09:00: 20 count"
        in tools_at("4 10:40", study).call("query_raw_events", modality="steps").text
    )


def test_the_last_hour_of_a_day_counts_for_that_day_and_no_row_is_not_a_zero():
    tools = tools_at("5 10:00", tiny_study(steps=[("4 23:00", 7)], settings=HOURLY))
    days = tools.call("get_daily_summary", lookback_days=1).findings.days
    assert [day.streams["steps"].metrics for day in days] == [{}, {"steps_count": 7}]


@pytest.mark.parametrize(("at", "total"), [("14 10:00", 9), ("14 10:30", 10)])
def test_earlier_days_are_totalled_over_the_same_hours_as_today(at, total):
    study = tiny_study(steps=every("1h", "11 00:00", "15 00:00", 1), settings=HOURLY)
    found = tools_at(at, study).call("compare_to_baseline", metric="steps_count").findings
    assert (found.value, found.mean) == (total, total)


@pytest.mark.parametrize(
    ("settings", "before", "after"),
    [
        ({}, "15 00:00", "15 00:01"),
        ({"known_at": "12:00"}, "14 12:00", "14 12:01"),
        ({"known_at": 720}, "14 12:00", "14 12:01"),
    ],
)
def test_a_daily_value_is_known_from_the_end_of_its_day_or_from_a_clock_time(settings, before, after):
    study = ring(**settings)
    assert (known(study, before), known(study, after)) == ([70, 80, 90], [70, 80, 90, 60])


def test_a_column_says_when_each_is_known_and_a_correction_counts_from_then():
    rows = [("13", 70, "13 07:00"), ("13", 75, "13 20:00"), ("14", 80, ""), ("15", 90, "14 22:00")]
    study = ring(rows, known_at="Synced")
    values = [today(at, study, "ring").metrics for at in ("13 07:01", "13 20:01", "14 23:00", "15 00:01")]
    assert values == [{"ring_score": 70}, {"ring_score": 75}, {}, {"ring_score": 90}]


def test_two_values_for_one_date_are_refused_unless_they_say_when_they_came():
    with pytest.raises(PulseError, match="row 5: ann has an earlier row for 2024-03-14, with other values"):
        ring([*DAYS, ("14", 61)])


def test_the_tools_set_the_latest_value_against_the_persons_own_days_and_invent_no_hours():
    tools = tools_at("14 09:00", ring(known_at="07:00"))
    assert "Ring: 60 score, for today (usually 80 score)." in tools.call("get_daily_summary").text
    found = tools.call("compare_to_baseline", metric="ring_score", hours_before=1)
    assert (found.findings.z, found.text.splitlines()[0]) == (-2, "ring_score, one value a day, for today: 60.")
    far_off = tools_at("14 09:00", ring([*DAYS[:-1], ("14", 20)], known_at="07:00"))
    assert (
        "ring_score (the latest daily value): 20, usually 80" in far_off.call("compare_to_baseline", metric="all").text
    )
    assert tools.call("find_similar_days", top_k=1).findings.days[0].days_ago == 3
    by_hour, events = (tools.call(tool, modality="ring") for tool in ("query_sensing", "query_raw_events"))
    assert (by_hour.findings.bins, events.findings.events) == ([], [])
    assert by_hour.text.endswith("Day 3, Wednesday: 90 score.\nDay 4, Thursday: 60 score.")
    assert tools.call("get_behavioral_timeline").findings.segments == []


def test_a_value_is_told_with_its_own_day_and_an_old_one_is_not_passed_off_as_new():
    summary = tools_at("14 09:00", ring()).call("get_daily_summary", lookback_days=1)
    assert "90 score, for yesterday" in summary.text
    assert summary.findings.days[1].streams["ring"].metrics == {"ring_score": 90}
    assert "nothing new (last record 33 h ago)" in tools_at("16 09:00", ring()).call("get_daily_summary").text


def test_the_baselines_get_the_latest_value_and_its_z_score():
    study = ring(surveys=[("14 06:00", 1), ("14 09:00", 2)], known_at="07:00")
    features = hourly_features(study, study.surveys, hours=2)
    assert features["h0_ring_score"].tolist() == [90, 60]
    assert list(features) == ["h0_ring_score", "h0_ring_score_z"] and features["h0_ring_score_z"][1] == -2
