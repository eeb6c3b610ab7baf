from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score, recall_score, roc_auc_score

from pulse_utils.scoring import answered_by_all, scoreboard


def table(people, truth, prediction):
    rows = pd.DataFrame(
        {"system": "s", "target": "t", "participant_id": people, "truth": truth, "prediction": prediction}
    )
    return rows.assign(status=np.where(rows["prediction"].isna(), "refusal", "ok"))


@pytest.mark.parametrize("seed", range(3))
def test_metrics_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    rows = table(rng.integers(5, size=400), rng.random(400) < 0.3, rng.choice([0, 1, np.nan], 400, p=[0.5, 0.4, 0.1]))
    scored = rows.dropna().astype({"truth": int, "prediction": int})
    pair = scored["truth"], scored["prediction"]
    each = [balanced_accuracy_score(own["truth"], own["prediction"]) for _, own in scored.groupby("participant_id")]
    expected = {
        "n": len(scored),
        "n_failed": 400 - len(scored),
        "ba_pooled": balanced_accuracy_score(*pair),
        "ba_per_person": np.mean(each),
        "macro_f1": f1_score(*pair, average="macro"),
        "sensitivity": recall_score(*pair),
    }
    assert scoreboard(rows).loc[0, list(expected)].to_dict() == pytest.approx(expected)


def test_knowing_who_it_is_scores_pooled_and_not_per_person():
    board = scoreboard(table(["a"] * 10 + ["b"] * 10, [1] * 9 + [0] * 10 + [1], [1] * 10 + [0] * 10))
    assert board.loc[0, ["ba_pooled", "ba_per_person"]].tolist() == [0.9, 0.5]


def test_the_shuffled_level_is_the_mean_over_every_shuffle_within_people():
    truths, said = [(1, 1, 0), (0, 0, 0, 1)], [1, 1, 1, 0, 1, 0, 0]
    rows = table([*"aaabbbb"], sum(truths, ()), said).assign(probability=[0.9, 0.7, 0.5, 0.2, 0.5, 0.1, 0.3])
    shuffles = [first + second for first, second in product(*map(permutations, truths))]
    found = scoreboard(rows).iloc[0]
    assert found["ba_pooled_shuffled"] == pytest.approx(
        np.mean([balanced_accuracy_score(one, said) for one in shuffles])
    )
    assert found["auc_pooled_shuffled"] == pytest.approx(
        np.mean([roc_auc_score(one, rows["probability"]) for one in shuffles])
    )


def test_a_failure_costs_every_system_that_survey_unless_the_system_never_answered():
    said = {"whole": [1, 0, 1], "failing": [np.nan, 0, 1], "broken": [np.nan] * 3}
    rows = pd.concat(table("a", [1, 0, 1], own).assign(system=name, time=range(3)) for name, own in said.items())
    board = scoreboard(answered_by_all(rows)).set_index("system").loc[list(said)]
    assert board[["n", "n_failed"]].values.tolist() == [[2, 0], [2, 1], [0, 3]]


def test_per_person_needs_ten_scored_surveys_and_both_classes():
    truth = [0, 1] * 5 + [1] * 10
    board = scoreboard(table(["few"] * 10 + ["constant"] * 10, truth, [np.nan, *truth[1:]]))
    assert (board.loc[0, "n_people"], np.isnan(board.loc[0, "ba_per_person"])) == (0, True)


def test_scores_are_not_mistaken_for_binary_targets():
    with pytest.raises(ValueError, match="binary targets"):
        scoreboard(table(["a"], [17], [15]))


@pytest.mark.parametrize("seed", range(3))
def test_auc_agrees_with_scikit_learn_with_ties_and_failures(seed):
    rng = np.random.default_rng(seed)
    people = [*rng.integers(5, size=396), *[9] * 4]  # The last has too few surveys to count per person.
    rows = table(people, rng.random(400) < 0.3, rng.choice([0, 1, np.nan], 400, p=[0.5, 0.4, 0.1]))
    rows["probability"] = (0.2 * rows["truth"] + 0.8 * rng.random(400)).round(1).where(rows["status"] == "ok")
    scored = rows.dropna()
    each = [
        roc_auc_score(own["truth"], own["probability"])
        for _, own in scored.query("participant_id < 9").groupby("participant_id")
    ]
    found = scoreboard(rows).iloc[0]
    assert found["auc_pooled"] == pytest.approx(roc_auc_score(scored["truth"], scored["probability"]))
    assert found["auc_per_person"] == pytest.approx(np.mean(each))


def test_there_is_no_auc_without_every_probability_or_with_one_class():
    rows = table([1] * 12, [0, 1] * 6, [1] * 12)
    for lacking in (rows, rows.assign(probability=[np.nan, *[0.5] * 11]), rows.assign(probability=0.5, truth=1)):
        assert scoreboard(lacking)[["auc_pooled", "auc_per_person"]].isna().all(axis=None)
