import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from pulse_utils.scoring import contrast, intervals, mean_interval, scoreboard


def simulated(rng, people=50, surveys=80, skill=(0.65, 0.65), spread=0.0, targets=("t",)):
    """Systems a and b. Each is right with its `skill`, give or take a `spread` that is its own for each person."""
    keys = pd.DataFrame({"participant_id": np.arange(people).repeat(surveys), "time": np.arange(people * surveys)})
    own = {system: rng.normal(level, spread, people).repeat(surveys) for system, level in zip("ab", skill, strict=True)}
    tables = []
    for target in targets:
        truth = rng.random(len(keys)) < 0.4
        for system, chance in own.items():
            prediction = truth == (rng.random(len(keys)) < chance)
            tables.append(keys.assign(system=system, target=target, truth=truth * 1.0, prediction=prediction * 1.0))
    return pd.concat(tables, ignore_index=True).assign(status="ok")


def accuracy(truth, prediction):
    return (prediction[truth == 1].mean() + 1 - prediction[truth == 0].mean()) / 2


def test_the_accuracies_are_scikit_learns_and_the_scoreboards():
    rows = simulated(np.random.default_rng(0), people=9, surveys=14, spread=0.1, targets="tu").sample(
        frac=0.8, random_state=0
    )
    pooled = intervals(rows, by="entry", n_resamples=9).set_index(["system", "target"])["ba"]
    for key, own in rows.groupby(["system", "target"]):
        assert pooled[key] == pytest.approx(balanced_accuracy_score(own["truth"], own["prediction"]))
    assert pooled["a", "mean"] == pytest.approx((pooled["a", "t"] + pooled["a", "u"]) / 2)
    each = intervals(rows, by="person", metric="per_person", n_resamples=9).merge(scoreboard(rows))
    assert (each["n_people"] < 9).any()
    assert each["ba"].tolist() == pytest.approx(each["ba_per_person"].tolist())


def two_systems(shape):
    rows = simulated(np.random.default_rng(1), people=20, surveys=20, skill=(0.68, 0.64), spread=0.1)
    truth, a, b = (
        rows.loc[rows["system"] == system, column].to_numpy().reshape(shape)
        for system, column in [("a", "truth"), ("a", "prediction"), ("b", "prediction")]
    )
    return rows, lambda units: accuracy(truth[units], a[units]) - accuracy(truth[units], b[units])


def test_by_entry_agrees_with_scipys_bootstrap():
    rows, gap = two_systems((400, 1))
    theirs = stats.bootstrap([np.arange(400)], gap, method="percentile", vectorized=False, rng=0)
    ours = contrast(rows, "a", "b", by="entry").iloc[0]
    assert ours["difference"] == pytest.approx(gap(np.arange(400)))
    assert [ours["low"], ours["high"]] == pytest.approx(list(theirs.confidence_interval), abs=0.004)
    assert 0.02 < ours["p"] < 0.98
    assert ours["p"] == pytest.approx((theirs.bootstrap_distribution <= 0).mean(), abs=0.02)


@pytest.mark.parametrize("metric", ["per_person", "pooled"])
def test_by_person_agrees_with_scipys_t_test(metric):
    """Per person it is on each one's own gap, and pooled on Tukey's pseudo-values, centred on the whole gap."""
    rows, gap = two_systems((20, 20))
    everyone = np.arange(20)
    values = np.array([gap(person) for person in everyone])
    if metric == "pooled":
        values = np.array([-19 * gap(everyone != person) for person in everyone])
        values += gap(everyone) - values.mean()
    ours = contrast(rows, "a", "b", by="person", metric=metric).iloc[0]
    expected = [values.mean(), *stats.ttest_1samp(values, 0).confidence_interval()]
    assert ours[["difference", "low", "high"]].tolist() == pytest.approx(expected, abs=1e-5)
    assert ours["p"] == pytest.approx(stats.ttest_1samp(values, 0, alternative="greater").pvalue, abs=1e-4)
    assert mean_interval(pd.Series(values)) == pytest.approx(expected[1:])


@pytest.mark.parametrize("metric", ["per_person", "pooled"])
@pytest.mark.parametrize("people", [5, 12, 35])
def test_by_person_keeps_its_level_however_few_the_people(people, metric):
    """Each target is a trial. People differ in their number of surveys, their rate and each system's skill."""
    rng, n_trials = np.random.default_rng(people), 1000
    owner = np.arange(people).repeat(rng.integers(12, 45, people))
    keys = pd.DataFrame({"participant_id": np.tile(owner, n_trials), "time": np.tile(range(len(owner)), n_trials)})
    keys = keys.assign(target=np.arange(n_trials).repeat(len(owner)), status="ok")
    truth = rng.random((n_trials, len(owner))) < rng.beta(2, 3, (n_trials, people))[:, owner]
    tables = []
    for system in "ab":
        is_right = rng.random(truth.shape) < rng.normal(0.65, 0.1, (n_trials, people))[:, owner]
        tables.append(
            keys.assign(system=system, truth=truth.ravel() * 1.0, prediction=(truth == is_right).ravel() * 1.0)
        )
    found = contrast(pd.concat(tables, ignore_index=True), "a", "b", by="person", metric=metric)[:n_trials]
    for lead in ("", "beyond_"):
        assert 0.025 <= ((found[f"{lead}low"] > 0) | (found[f"{lead}high"] < 0)).mean() <= 0.075
        assert 0.025 <= (found[f"{lead}p"] <= 0.05).mean() <= 0.075


def test_a_lead_over_a_system_that_is_worse_than_guessing_is_not_clear():
    rng = np.random.default_rng(8)
    found = [contrast(simulated(rng, skill=skill), "a", "b", by="person").iloc[0] for skill in [(0.5, 0.4), (0.6, 0.5)]]
    assert [(one["low"] > 0, one["is_clear"]) for one in found] == [(True, False), (True, True)]


def test_between_equal_systems_only_the_by_person_test_keeps_its_level():
    rng = np.random.default_rng(2)
    rejected = {"person": [], "entry": []}
    for seed in range(300):
        rows = simulated(rng, spread=0.1)
        for by, found in rejected.items():
            found.append(contrast(rows, "a", "b", by=by, n_resamples=199, seed=seed).loc[0, "p"] <= 0.05)
    # Of 300 trials at 5%, 99% of counts lie from 6 to 26.
    assert 6 <= sum(rejected["person"]) <= 26 < sum(rejected["entry"])


@pytest.mark.parametrize(("skill", "p"), [((1, 0.5), 1 / 100), ((0.5, 1), 1), ((1, 1), 1)])
def test_p_is_one_sided_and_never_zero(skill, p):
    rows = simulated(np.random.default_rng(3), people=10, skill=skill)
    assert contrast(rows, "a", "b", by="entry", n_resamples=99).loc[0, "p"] == p


def test_the_mean_resamples_targets_jointly():
    one = simulated(np.random.default_rng(4), people=10)
    table = contrast(pd.concat([one, one.assign(target="twin")]), "a", "b", by="entry").set_index("target")
    # Resampled apart, two copies of a target would give their mean a narrower interval.
    assert table.loc["mean"].tolist() == pytest.approx(table.loc["t"].tolist())


def test_a_contrast_is_on_the_surveys_that_both_answered():
    rows = simulated(np.random.default_rng(5), people=10, surveys=20)
    broken = rows[~((rows["system"] == "b") & (rows["time"] >= 190))].copy()
    broken.loc[(broken["system"] == "a") & (broken["time"] < 7), ["status", "prediction"]] = "refusal", np.nan
    found = contrast(broken.sample(frac=1, random_state=0), "a", "b", by="person")
    expected = contrast(rows[rows["time"].between(7, 189)], "a", "b", by="person")
    pd.testing.assert_frame_equal(found, expected.assign(n_failed=7))
    assert found.loc[0, ["n", "n_people"]].tolist() == [183, 10]


def test_what_is_undefined_is_missing():
    rows = simulated(np.random.default_rng(6), people=1, skill=(1, 0.5))
    assert contrast(rows, "a", "b", by="person").loc[0, ["low", "high", "p"]].isna().all()
    assert contrast(rows.assign(truth=1), "a", "b", by="entry").loc[0, ["difference", "low", "p"]].isna().all()
    assert contrast(rows.assign(status="refusal"), "a", "b", by="entry").loc[0, ["difference", "p"]].isna().all()
    with pytest.warns(UserWarning, match="not run has 0, but both answered none"):
        assert contrast(rows, "a", "not run", by="entry").empty
    assert intervals(rows[:0], by="person").empty


def test_misuse_is_refused():
    rows = simulated(np.random.default_rng(7), people=2)
    with pytest.raises(ValueError, match="per_person by person"):
        contrast(rows, "a", "b", by="entry", metric="per_person")
    with pytest.raises(ValueError, match="one row for a survey"):
        contrast(pd.concat([rows, rows]), "a", "b", by="entry")


def test_equal_accuracies_differ_by_exactly_nothing():
    """Sensitivity and specificity of .1 and .7, against .3 and .5, whose sums differ in the last digit."""
    right = {"a": [1] * 1 + [0] * 9 + [1] * 7 + [0] * 3, "b": [1] * 3 + [0] * 7 + [1] * 5 + [0] * 5}
    truth = np.array([1] * 10 + [0] * 10)
    rows = pd.concat(
        pd.DataFrame({"participant_id": person, "time": range(20), "system": system, "prediction": truth == own})
        for system, own in right.items()
        for person in range(6)
    ).reset_index(drop=True)
    found = contrast(rows.assign(truth=np.tile(truth, 12), target="t", status="ok"), "a", "b", by="person")
    assert found.loc[0, ["difference", "low", "high", "p"]].tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(("first", "said"), [(77, "answered only 3"), (80, "answered none")])
def test_a_contrast_warns_when_the_systems_share_few_surveys(first, said):
    rows = simulated(np.random.default_rng(0), people=2)
    rows = rows[(rows["time"] < 80).where(rows["system"] == "a", rows["time"] >= first)]
    with pytest.warns(UserWarning, match=said):
        contrast(rows, "a", "b", by="entry", n_resamples=9)
    failing = rows.query("system == 'a'").assign(system="b", status=["ok"] * 3 + ["refusal"] * 77)
    with pytest.warns(UserWarning, match="answered only 3"):
        contrast(
            pd.concat([rows.query("system == 'a'"), failing], ignore_index=True), "a", "b", by="entry", n_resamples=9
        )
