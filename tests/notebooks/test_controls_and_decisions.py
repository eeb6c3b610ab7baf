import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, brier_score_loss

from pulse_utils.runs import Experiment
from tests.support.messages_server import investigate, reply, submit
from tests.support.notebooks import execute


@pytest.fixture(scope="module")
def decisions(offline):
    return execute("08", **offline, precision=0.4)


def test_the_shuffled_level_is_that_of_real_shuffles(offline):
    done = execute("07", **offline, controls="no_memory, voting")
    assert done.text.count("is left out: it does not apply to the offline model") == 2
    rows, rng = done.variables["focus"].query("system == 'auto_sense'"), np.random.default_rng(1)

    def once(own):
        return balanced_accuracy_score(
            own.groupby("participant_id")["truth"].transform(rng.permutation), own["prediction"]
        )

    level = np.mean([once(own) for _, own in rows.groupby("target") for _ in range(100)])
    assert done.table("shuffled", index_col="system").loc["auto_sense", "shuffled"] == pytest.approx(level, abs=0.007)


def test_a_language_models_memory_voting_and_repeats_are_compared(small, server, tmp_path):
    parameters = {"study": small, "n_evaluated": 3, "max_surveys": 4, "output_dir": tmp_path, **server.settings}
    for condition in ("auto_multi", "no_memory", "voting"):
        Experiment(**parameters).run(condition, progress=False)
    server.policy = lambda request: reply(submit(pa_state=False)) if "tools" in request else investigate(request)
    Experiment(**parameters, repeat=2).run("auto_multi", progress=False)
    Experiment(**parameters | {"model": "offline"}).run("auto_multi", progress=False)

    done = execute("07", **parameters)
    tokens = done.table("ablation_costs", index_col=0)["tokens"]
    assert tokens.to_dict() == {"auto_multi": 3 * 1160, "no_memory": 2 * 1160, "voting": 3 * 1160}
    assert "auto_multi - voting" in done.table("controls")["comparison"].tolist()
    runs = done.table("models_and_repeats")
    assert runs["model"].tolist() == [parameters["model"], parameters["model"], "offline"]
    assert runs["same answers"].tolist()[:2] == [1, 0.75]


def test_brier_scores_agree_with_scikit_learn(decisions):
    rows = decisions.variables["chances"].query("system == 'auto_multi' and target == 'PA_State'")
    found = decisions.table("brier", index_col=["system", "target"]).sort_index().loc["auto_multi", "PA_State"]
    for stage in ("before", "after"):
        assert found[stage] == pytest.approx(brier_score_loss(rows["truth"], rows[stage]))


def test_nobodys_own_truth_reaches_their_calibration_or_threshold(decisions):
    found = decisions.variables
    for rows, method in [
        (found["chances"], found["calibrated"]),
        (found["scores"], lambda others, own: found["corrected"](others, own, False)),
        (found["joint"], lambda others, _: found["threshold"](others)),
    ]:
        own = rows["participant_id"] == rows["participant_id"].iloc[0]
        flipped = rows.assign(truth=rows["truth"].mask(own, rows["truth"].max() - rows["truth"]))
        before, after = (found["from_others"](table, method) for table in (rows, flipped))
        assert before[own].equals(after[own])
        assert not before[~own].equals(after[~own])


def test_the_threshold_is_the_lowest_that_reaches_the_precision(decisions):
    rows = pd.DataFrame({"score": np.arange(40) / 100, "truth": [0] * 34 + [1] * 6})
    assert decisions.variables["threshold"](rows) == 0.24  # 6 of the 15 above it, which is the wanted 0.4
    assert decisions.variables["threshold"](rows.assign(truth=0)) == 1


def test_the_daily_cap_holds_back_all_but_the_first_prompt_of_a_local_day(decisions):
    times = pd.to_datetime(["2024-03-04 15:00", "2024-03-05 01:00", "2024-03-10 15:00"], utc=True)
    rows = pd.DataFrame({"participant_id": "P001", "time": times, "truth": [0, 1, 1]})
    week = decisions.variables["week_of"](rows, rows["time"].notna(), 1)
    assert (week["prompts a week"], week["missed a week"]) == (2, 1)
