import pytest

from tests.support.studies import tiny_study, tools_at

SURVEYS = [("1 09:00", 10, 1, 1), ("2 09:00", 12, 5, 0), ("3 09:00", 14, None, 1), ("4 09:00", 16, 2, 1)]
STUDY = tiny_study([*SURVEYS, ("4 19:00", None, None, 0), ("5 09:00", 30, 10, 0)])


def history(at="5 09:00", lookback_days=14, **access):
    return tools_at(at, STUDY, **access).call("get_receptivity_history", lookback_days=lookback_days)


def test_states_are_judged_against_the_answers_before_them():
    pa = history().findings.items["pa"]
    assert (pa.usual.mean, pa.last, pa.last_hours_ago, pa.trend_per_day) == (13, 16, 24, pytest.approx(2))
    # Against the whole study's mean of 16.4, none of the four is high. The first has no state.
    assert (pa.usual.n_above, pa.usual.n_judged) == (3, 3)
    assert history("2 09:00").findings.items["pa"].last_state is None


def test_availability_is_given_by_time_of_day():
    assert "By time of day: morning yes in 3 of 4, evening yes in 0 of 1." in history().text


def test_the_lookback_limits_the_recent_answers():
    assert history(lookback_days=2).findings.items["pa"].latest == [14, 16]


@pytest.mark.parametrize(
    ("own_history", "items"),
    [("all", ["pa", "er_desire", "available"]), ("receptivity", ["er_desire", "available"]), ("none", [])],
)
def test_own_history_decides_which_answers_are_revealed(own_history, items):
    assert list(history(own_history=own_history).findings.items) == items


def test_the_first_survey_has_no_history():
    assert history("1 09:00").text == "This person has no earlier answers."
