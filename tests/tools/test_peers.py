import numpy as np
import pandas as pd
import pytest

from pulse_utils.measures.fingerprints import Reference, best
from pulse_utils.study.tables import build_study
from pulse_utils.tools import Access, Past, PeerPool, Toolbox
from pulse_utils.tools.tool import ToolError

# Person, day, diary, pa, and that morning's screen minutes and heart rate.
ROWS = [
    ("ann", 1, "funeral of a friend", 30, 50, 90),
    ("ann", 2, "funeral today", 0, 50, 90),
    ("bob", 1, "went to a funeral", 2, 50, 90),
    ("bob", 2, "lovely walk", 20, 2, 60),
    ("cat", 1, "walk in the rain", 10, 5, 62),
    ("cat", 2, "", 12, 20, 70),
    ("cat", 3, "rain again", 14, 4, 61),
    ("dan", 1, "funeral funeral", 1, 50, 90),
]


@pytest.fixture(scope="module")
def study():
    rows = pd.DataFrame(ROWS, columns=["participant_id", "day", "diary", "pa", "minutes", "bpm"])
    nine = pd.to_datetime("2024-03-0" + rows["day"].astype(str) + " 09:00")
    settings = {"format": 1, "name": "s", "timezone": "UTC", "items": {"pa": {"range": [0, 30]}}}
    sensing = {
        "screen": rows.assign(start=nine, end=nine + pd.to_timedelta(rows["minutes"], unit="min")),
        "heart_rate": rows[["participant_id", "bpm"]].assign(time=nine),
    }
    surveys = rows.assign(time=nine + pd.Timedelta(hours=1))
    return build_study(
        settings | {"streams": {"heart_rate": {"shape": "samples"}}}, rows[["participant_id"]], surveys, sensing
    )


def search(study, pool=("bob", "cat"), diary="funeral today", access=None, **arguments):
    past = Past(study, "ann", "2024-03-02 10:00", access)
    return Toolbox(past, PeerPool(study, pool, access), diary).call("find_peer_cases", **arguments)


def test_text_search_gives_outcomes_their_summary_and_the_pools_base_rates(study):
    found = search(study).findings
    assert [(case.diary, case.outcomes) for case in found.cases] == [("went to a funeral", {"pa_state": 0, "pa": 2})]
    assert found.base_rates == pytest.approx({"pa_state": 2 / 5, "pa": 58 / 5})
    assert "pa_state 1/2 (40%), pa mean 15.0 (mean 11.6)" in search(study, query="walk").text


def test_sensing_search_finds_the_same_behaviour_and_shows_no_diary(study):
    best = search(study, search_mode="sensing", top_k=1).findings.cases
    assert [(case.similarity, case.outcomes["pa"], case.diary) for case in best] == [(pytest.approx(1), 2, None)]


@pytest.mark.parametrize("search_mode", ["text", "sensing"])
def test_nobody_is_their_own_peer_even_inside_the_pool(study, search_mode):
    cases = search(study, pool=("ann", "bob", "cat"), search_mode=search_mode).findings.cases
    assert cases
    assert not {30, 0} & {case.outcomes["pa"] for case in cases}


def test_an_empty_or_unmatched_diary_falls_back_to_sensing_where_there_is_any(study):
    assert {search(study, diary=diary).findings.search_mode for diary in ("", "zebra")} == {"sensing"}
    assert "No peer cases by text: there is no diary" in search(study, diary="", access=Access(streams=())).text


def test_without_the_diary_there_is_no_text_search(study):
    assert search(study, access=Access(diary=False)).findings.search_mode == "sensing"
    with pytest.raises(ToolError, match="Diaries are not available"):
        search(study, access=Access(diary=False), search_mode="text", query="funeral")


def test_a_missing_feature_is_masked_and_not_filled():
    reference = Reference(
        {"a": np.array([1.0, 3, 1, 3]), "b": np.array([1.0, 3, 3, 1]), "c": np.array([1, np.nan, 3, np.nan])}
    )
    # Scaled, the rows are (-1, -1, -1), (1, 1, ?), (-1, 1, 1) and (1, -1, ?). The query is (1, 1, 1).
    # Two values drawn at random are 2 apart, squared, and so is one that is missing. That makes 6 in all.
    squares = np.array([4 + 4 + 4, 0 + 0 + 2, 4 + 0 + 0, 0 + 4 + 2])
    assert reference.similarity({"a": 3, "b": 3, "c": 3}) == pytest.approx(1 - np.sqrt(squares / 6), abs=1e-6)
    assert np.isnan(reference.similarity({"a": 3})).all()


def pool_of(rows):
    """Each row is a person, a diary and pa."""
    surveys = pd.DataFrame(rows, columns=["participant_id", "diary", "pa"])
    surveys["time"] = pd.date_range("2024-03-04 09:00", periods=len(rows), freq="D")
    settings = {"format": 1, "name": "s", "timezone": "UTC", "items": {"pa": {"range": [0, 30]}}}
    people = pd.DataFrame({"participant_id": ["ann", *surveys["participant_id"].unique()]})
    return build_study(settings, people, surveys, {}), people["participant_id"][1:]


def test_no_peer_gives_more_than_two_cases_and_every_case_has_an_answer():
    rows = [("bob", "rain", 1)] * 5 + [
        ("cat", "rain and wind", 2),
        ("dan", "rain", None),
        ("dan", "cold rain, dull", 3),
    ]
    cases = search(*pool_of(rows), diary="rain", top_k=4).findings.cases
    assert [case.answers["pa"] for case in cases] == [1, 1, 2, 3]


@pytest.mark.parametrize(
    ("diary", "match"),
    [("考试太难了", "明天有考试"), ("とても疲れた", "仕事で疲れました"), ("😭😭", "ugh😭"), ("I feel it today", None)],
)
def test_text_search_matches_chinese_japanese_and_emoji_and_never_filler(diary, match):
    diaries = ["明天有考试", "今天很开心", "仕事で疲れました", "ugh😭", "🎉", "Today I feel that it is sunny"]
    cases = search(*pool_of([(f"p{n}", text, n) for n, text in enumerate(diaries)]), diary=diary).findings.cases
    assert [case.diary for case in cases] == ([match] if match else [])


def test_base_rates_are_given_for_this_hour_and_kind_of_day():
    # Six weeks of mornings from a Monday, of which only the weekends are good.
    study, people = pool_of([("bob", "", 20 if day % 7 >= 5 else 10) for day in range(42)])
    tools = Toolbox(Past(study, "ann", "2024-03-05 10:00"), PeerPool(study, people))
    assert "on a weekday (30 surveys): pa_state 0%, pa mean 10.0" in tools.call("find_peer_cases").text
    assert PeerPool(study, people).around(20, False, "ann") == (0, {})


def test_the_best_are_those_that_a_plain_sort_puts_first():
    rng = np.random.default_rng(0)
    for size, top_k in rng.integers([0, 1], [12, 8], size=(300, 2)):
        similarity = rng.choice([-1, 0, 0.5, 1, np.nan, np.nan], size)
        known = [row for row in range(size) if not np.isnan(similarity[row])]
        assert best(similarity, top_k) == sorted(known, key=(-similarity).__getitem__)[:top_k]
