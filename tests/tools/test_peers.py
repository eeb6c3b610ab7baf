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
    assert "No peer cases by text: the diary is empty" in search(study, diary="", access=Access(streams=())).text


def test_without_the_diary_there_is_no_text_search(study):
    assert search(study, access=Access(diary=False)).findings.search_mode == "sensing"
    with pytest.raises(ToolError, match="Diaries are not available"):
        search(study, access=Access(diary=False), search_mode="text", query="funeral")


def test_a_missing_feature_is_masked_and_not_filled():
    reference = Reference(
        {"a": np.array([1.0, 3, 1, 3]), "b": np.array([1.0, 3, 3, 1]), "c": np.array([1, np.nan, 3, np.nan])}
    )
    # Scaled, the rows are (-1, -1, -1), (1, 1, ?), (-1, 1, 1) and (1, -1, ?). The query is (1, 1, 1).
    assert reference.similarity({"a": 3, "b": 3, "c": 3}) == pytest.approx([-1, 1, 1 / 3, 0])
    assert np.isnan(reference.similarity({"a": 3})).all()


def test_the_best_are_those_that_a_plain_sort_puts_first():
    rng = np.random.default_rng(0)
    for size, top_k in rng.integers([0, 1], [12, 8], size=(300, 2)):
        similarity = rng.choice([-1, 0, 0.5, 1, np.nan, np.nan], size)
        known = [row for row in range(size) if not np.isnan(similarity[row])]
        assert best(similarity, top_k) == sorted(known, key=(-similarity).__getitem__)[:top_k]
