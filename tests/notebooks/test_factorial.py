import pytest
from scipy import stats

from pulse_utils.scoring import per_person
from tests.support.notebooks import execute


@pytest.fixture(scope="module")
def done(small, tmp_path_factory):
    return execute("04", study=small, n_evaluated=6, output_dir=tmp_path_factory.mktemp("out"))


def test_holms_correction_is_over_table_7s_ten_rows(done):
    rows = done.table("contrasts").query("way == 'pooled, by entry'").sort_values("p")
    assert len(rows) == 10
    by_hand = (rows["p"] * list(range(10, 0, -1))).cummax().clip(upper=1)
    assert rows["Holm p"].tolist() == pytest.approx(by_hand.tolist())


def test_a_main_effect_is_the_mean_of_each_persons_own_effect_and_as_uncertain(done):
    each = per_person(done.variables["predictions"].query("target == 'pa_state'"))
    ba = each.pivot(index="participant_id", columns="system", values="ba")
    own = (ba["auto_sense"] + ba["auto_multi"] - ba["struct_sense"] - ba["struct_multi"]) / 2
    found = done.table("factorial_effects", index_col=["target", "term"]).sort_index().loc["PA_State", "agentic"]
    low, high = stats.ttest_1samp(own, 0).confidence_interval()
    assert found["effect"] == pytest.approx(own.mean())
    # The clustered errors have a small-sample factor that a paired t-test lacks.
    n = 4 * len(own)
    assert found["high"] - found["low"] == pytest.approx((high - low) * ((n - 1) / (n - 4)) ** 0.5)
