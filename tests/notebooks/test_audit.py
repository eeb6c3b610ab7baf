import pandas as pd
import pytest
from scipy import stats

from tests.support.notebooks import execute
from tests.support.studies import changed


def test_table_3_agrees_with_a_count_of_pairs_and_with_scipy(small, tmp_path):
    done = execute("01", study=small, n_evaluated=5, output_dir=tmp_path)
    table = done.table("table_3", index_col="measure")
    people = small.participants.set_index("participant_id").loc[done.variables["people"].index]
    is_evaluated = people.index.isin(done.variables["experiment"].split[0].evaluated)
    ours, rest = people.loc[is_evaluated, "age"].astype(int), people.loc[~is_evaluated, "age"].astype(int)
    wins_less_losses = sum((one > other) - (one < other) for one in ours for other in rest)
    assert table.loc["age", "r"] == pytest.approx(wins_less_losses / (len(ours) * len(rest)))
    assert table.loc["age", "p"] == pytest.approx(stats.mannwhitneyu(ours, rest).pvalue)
    (p,) = table.filter(like="cancer_type", axis="index")["p"]
    assert p == pytest.approx(stats.chi2_contingency(pd.crosstab(is_evaluated, people["cancer_type"])).pvalue)
    assert "The clocks agree" in done.text


def test_the_clock_check_finds_surveys_that_run_four_hours_ahead(small, tmp_path):
    late = changed(small, surveys=small.surveys.assign(time=small.surveys["time"] + pd.Timedelta(hours=4)))
    text = execute("01", study=late, output_dir=tmp_path).text
    assert "the clocks disagree" in text
    assert "with -4 h added" in text
