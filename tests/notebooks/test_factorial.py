import re

import pytest
from scipy import stats

from pulse_utils.runs import Experiment
from pulse_utils.scoring import per_person
from tests.support.notebooks import execute


@pytest.fixture(scope="module")
def done(offline):
    return execute("04", **offline)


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


def test_identical_predictions_have_no_effect_and_a_p_of_one(done):
    rows = done.variables["cells"].query("target == 'PA_State'")
    same = rows.assign(ba=rows.groupby(["participant_id", "agentic"])["ba"].transform("first"))
    effects = done.variables["effects_in"](same).loc[["diary", "agentic:diary"]]
    assert effects[["effect", "low", "high", "p"]].to_numpy().tolist() == [[0, 0, 0, 1]] * 2


def test_a_half_failed_opportunity_is_a_failure_and_a_baseline_has_no_model(small, tmp_path):
    parameters = {"study": small, "n_evaluated": 3, "max_surveys": 4, "output_dir": tmp_path}
    experiment = Experiment(**parameters)
    rows = experiment.predictions(["callm"], progress=False).assign(system="rule")
    has_failed = (rows["target"] == "na_state") & (rows["time"] == rows["time"].min())
    experiment.save_baselines(
        rows.assign(
            status=rows["status"].mask(has_failed, "not_fitted"), prediction=rows["prediction"].mask(has_failed)
        )
    )
    done = execute("04", **parameters, opportunity="pa_state, na_state")
    found = done.table("opportunity", index_col="system")
    both = (
        rows[rows["target"].isin(["pa_state", "na_state"])]
        .pivot(index=["participant_id", "time"], columns="target", values="truth")
        .dropna()
    )
    assert found.loc["rule", ["n", "n failed"]].tolist() == [len(both) - 1, 1]
    assert found.loc["callm", ["n", "n failed"]].tolist() == [len(both) - 1, 0]
    answered = both.drop(rows["time"].min(), level="time")
    assert found.loc["callm", "base rate"] == pytest.approx(answered.all(axis="columns").mean())
    for table in (found, done.table("table_5", index_col="system")):
        assert table.loc[["rule", "callm"], "model"].tolist() == ["none", "offline"]


def test_the_findings_give_the_tables_numbers(done):
    accuracy = done.table("table_5", index_col="system")["per person mean"]
    best = done.variables["plain"](accuracy.idxmax())
    assert re.search(f"he {best}.* {accuracy.max():.3f} per person .95% interval", done.findings["What predicts best?"])
    gain, answer = done.table("table_6", index_col="target").loc["mean"], done.findings["What does the diary add?"]
    assert f"{gain['per person difference']:.3f}" in answer and answer.count("95% interval") == 1
    assert f"{gain['per person low']:.3f} to {gain['per person high']:.3f}" in answer
    assert f"{gain['pooled difference']:.3f}" in done.text and f"{gain['pooled shuffled']:.3f}" in done.text
