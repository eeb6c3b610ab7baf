import numpy as np
import pytest

from pulse_utils.tools import Access, Past, Toolbox
from pulse_utils.tools.wording import mean_text
from tests.support.studies import ITEMS, march, tiny_study, tools_at

SURVEYS = [("1 09:00", 10, 1, 1), ("2 09:00", 12, 5, 0), ("3 09:00", 14, None, 1), ("4 09:00", 16, 2, 1)]
STUDY = tiny_study([*SURVEYS, ("4 19:00", None, None, 0), ("5 09:00", 30, 10, 0)])
WIDE = ITEMS | {"pa": {"range": [0, 100]}}


def history(at="5 09:00", lookback_days=14, **access):
    return tools_at(at, STUDY, **access).call("get_receptivity_history", lookback_days=lookback_days)


def test_states_are_judged_against_the_answers_before_them():
    pa = history().findings.items["pa"]
    assert (pa.usual.mean, pa.last, pa.last_hours_ago) == (13, 16, 24)
    # Against the whole study's mean of 16.4, none of the four is high. The first has no state.
    assert (pa.usual.n_above, pa.usual.n_judged) == (3, 3)
    assert history("2 09:00").findings.items["pa"].last_state is None


def test_it_lists_earlier_answers_with_their_age_and_diary_and_gives_counts_and_the_mean_so_far():
    rows = [("1 09:00", 2, None, None, "Tired."), ("2 09:00", 1), ("3 18:00", 2, None, None, "Fine"), ("4 12:00", 30)]
    text = tools_at("4 12:00", tiny_study(rows)).call("get_receptivity_history").text
    assert "pa: mean 1.67, from 1 (1x), 2 (2x). Above their mean in 2 of 3 so far.\n" in text
    assert text.endswith(
        'Latest surveys:\n- 18 h ago (Sun 18:00): pa 2. "Fine"\n- 2.1 days ago (Sat 09:00): pa 1\n'
        '- 3.1 days ago (Fri 09:00): pa 2. "Tired."'
    )
    assert "8.75" not in text  # the whole study's mean, which is the label's threshold
    assert "Fine" not in tools_at("4 12:00", tiny_study(rows), diary=False).call("get_receptivity_history").text


def test_an_old_diary_like_this_one_is_shown_beside_the_latest():
    rows = [
        ("1 09:00", 3, None, None, "Scan results"),
        *((f"{day} 09:00", 20, None, None, "Fine") for day in range(2, 10)),
    ]
    toolbox = Toolbox(Past(tiny_study(rows), "ann", march("10 09:00")), diary="Waiting for the scan")
    found = toolbox.call("get_receptivity_history").findings
    assert ([one.diary for one in found.latest], [one.diary for one in found.alike]) == (["Fine"] * 6, ["Scan results"])


@pytest.mark.parametrize(("n_days", "trend"), [(9, None), (10, pytest.approx(2))])
def test_a_trend_needs_ten_answers(n_days, trend):
    study = tiny_study([(f"{day} 09:00", 2 * day) for day in range(11, 11 + n_days)], settings={"items": WIDE})
    assert tools_at("22 09:00", study).call("get_receptivity_history").findings.items["pa"].trend_per_day == trend


@pytest.mark.parametrize(("mean", "shown"), [(1.96, "1.96"), (2, "2.00"), (2.004, "2.0040"), (-0.0, "0.00")])
def test_a_mean_never_hides_on_which_side_of_a_point_it_lies(mean, shown):
    assert mean_text(mean) == shown


def test_availability_is_given_by_time_of_day():
    assert "; lately morning 3 of 4, evening 0 of 1." in history().text


def test_the_lookback_limits_the_recent_answers():
    assert history(lookback_days=2).findings.items["pa"].latest == [14, 16]


@pytest.mark.parametrize(
    ("own_history", "items"),
    [("all", ["pa", "er_desire", "available"]), ("receptivity", ["er_desire", "available"]), ("none", [])],
)
def test_own_history_decides_which_answers_are_revealed(own_history, items):
    assert list(history(own_history=own_history).findings.items) == items


def test_the_first_survey_has_no_history():
    assert history("1 09:00").text == "No earlier answer of this person is known."


def test_a_lean_weighs_answers_by_their_age_and_shrinks_when_they_are_few():
    study = tiny_study([("4 06:00", 10), ("4 09:00", 20)])
    found = tools_at("4 12:00", study).call("get_receptivity_history")
    # Weights of 1/4 and 1/2 on gaps of -5 and +5, and 1 on no gap. The SD takes in two gaps of 7.5.
    lean, sd = found.findings.items["pa"].leans["in the last hours"], ((2 * 5**2 + 2 * 7.5**2) / 3) ** 0.5
    assert (lean.z, lean.share_above) == pytest.approx((1.25 / 1.75 / sd, 1 / 1.75), abs=1e-6)


@pytest.mark.parametrize(("diary", "sign"), [("So TIRED again", -1), ("a sunny walk", 1), ("nothing alike", 0)])
def test_earlier_diaries_like_this_one_lean_the_way_they_were_answered(diary, sign):
    study = tiny_study([("1 09:00", 5, 0, 0, "Tired."), ("2 09:00", 25, 0, 0, "Sunny!"), ("3 09:00", 15, 0, 0, "Meh")])
    for access, expected in [(Access(), sign), (Access(diary=False), 0)]:
        toolbox = Toolbox(Past(study, "ann", march("4 09:00"), access), diary=diary)
        lean = toolbox.call("get_receptivity_history").findings.items["pa"].leans.get("with a diary like this one")
        assert (np.sign(lean.z) if lean else 0) == expected


def test_each_item_is_timed_by_the_surveys_in_which_it_was_answered():
    items = history(lookback_days=3).findings.items
    assert {item: found.last_hours_ago for item, found in items.items()} == {"pa": 24, "er_desire": 24, "available": 14}
    assert (items["pa"].trend_per_day, items["pa"].latest, items["er_desire"].latest) == (None, [12, 14, 16], [5, 2])
    by_part = {item: {part: own.n for part, own in found.by_part_of_day.items()} for item, found in items.items()}
    assert by_part == {"pa": {"morning": 3}, "er_desire": {"morning": 2}, "available": {"morning": 3, "evening": 1}}
