"""The manuscript's own numbers, against scikit-learn and a count by hand."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score

from pulse_utils.measures import history, past
from pulse_utils.models.offline import diaries, model, training, weights
from pulse_utils.notebook import manuscript_template
from pulse_utils.study import save_study
from pulse_utils.study.tables import build_study
from tests.support.notebooks import execute

COUNTS = "import,table,what,why,rows\n1,gps,read,,9\n1,surveys,dropped,with no time,7\n1,surveys,read,,310\n"


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """Ten people with 30 surveys, one with 3, and one with none."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("manuscript")
    people = pd.DataFrame({"participant_id": [f"p{number:02}" for number in range(12)]})
    surveys = people.merge(
        pd.DataFrame({"time": pd.date_range("2024-03-01", periods=30, freq="8h", tz="UTC")}), "cross"
    )
    surveys = surveys[:303].assign(na=pd.Series(rng.normal(50, 25, 303)).ewm(alpha=0.4).mean().clip(0, 100).round())
    settings = {"format": 1, "name": "s", "synthetic": True, "timezone": "UTC", "items": {"na": {"range": [0, 100]}}}
    save_study(build_study(settings, people, surveys, {}), folder / "study")
    (folder / "study/import_counts.csv").write_text(COUNTS)
    parameters = {"study": str(folder / "study"), "output_dir": folder / "out", "n_evaluated": 6}
    execute("04", **parameters, controls="none").variables["experiment"].run("silent_day", progress=False)
    return execute("13", **parameters)


@pytest.fixture(scope="module")
def rows(done):
    return done.variables["predictions"].query("system == 'auto_sense' and target == 'na_state'")


def numbers_in(text):
    return [float(one) for one in re.findall(r"-?\d+\.\d+", text.replace("\N{MINUS SIGN}", "-"))]


def cells_of(done, name):
    return done.table(f"manuscript_{name}").query("system == 'auto_sense'").iloc[0]


def test_the_flow_goes_from_the_export_to_the_outcomes(done, rows):
    flow = done.table("manuscript_flow", index_col="measure", dtype=str).iloc[:, :2]
    steps = {step: " ".join(row) for step, row in flow.iterrows()}
    dash, n_yes = "\N{EN DASH}", int(rows["truth"].sum())
    assert steps == {
        "Rows read": f"{dash} 310",
        "Rows dropped: with no time": f"{dash} 7",
        "In the study folder": "12 303",
        "Left out: nothing to predict": "1 0",
        "Left out: fewer than 10 surveys": "1 3",
        "Eligible": "10 300",
        "Not evaluated": "4 120",
        "Evaluated": "6 180",
        "Analysed": "6 180",
        "With high negative affect": f"6 {n_yes}",
        "Without high negative affect": f"6 {180 - n_yes}",
    }
    assert next(iter(steps)) == "Rows read"
    sample = done.table("manuscript_sample", index_col="measure")["Evaluated"]
    assert sample["First and last survey"] == "1 March 2024 to 10 March 2024"
    assert sample["Days of follow-up, median (quartiles)"] == "9.7 (9.7 to 9.7)"


def test_auc_sensitivity_and_specificity_are_means_over_people_with_t_intervals(done, rows):
    measures = {
        "AUC": lambda own: roc_auc_score(own["truth"], own["probability"]),
        "Sensitivity": lambda own: recall_score(own["truth"], own["prediction"]),
        "Specificity": lambda own: recall_score(own["truth"], own["prediction"], pos_label=0),
    }
    for name, measure in measures.items():
        each = rows.groupby("participant_id").apply(measure)
        expected = [each.mean(), *stats.ttest_1samp(each, 0).confidence_interval()]
        assert numbers_in(cells_of(done, "discrimination")[name]) == pytest.approx(expected, abs=0.0006)


def test_a_pooled_aucs_interval_is_near_that_of_leaving_each_person_out(done, rows):
    people = rows["participant_id"]
    without = np.array(
        [roc_auc_score(*rows.loc[people != one, ["truth", "probability"]].T.values) for one in set(people)]
    )
    reach = stats.t.ppf(0.975, 5) * np.sqrt(5 * without.var())
    auc, low, high = numbers_in(cells_of(done, "discrimination")["AUC, pooled"])
    assert auc == pytest.approx(roc_auc_score(rows["truth"], rows["probability"]), abs=0.0006)
    assert (high - low) / 2 == pytest.approx(reach, rel=0.1)


def test_calibration_has_the_slope_of_a_regression_and_the_intercept_that_evens_the_rates(done, rows):
    odds, cells = logit(rows[["probability"]].to_numpy()), cells_of(done, "calibration")
    slope, low, high = numbers_in(cells["Slope"])
    assert slope == pytest.approx(LogisticRegression(C=np.inf).fit(odds, rows["truth"]).coef_[0, 0], abs=0.01)
    assert low < slope < high
    assert expit(odds + numbers_in(cells["Intercept"])[0]).mean() == pytest.approx(rows["truth"].mean(), abs=0.002)


def test_the_results_tell_of_onsets_and_silence_with_the_tables_numbers(done, rows):
    results = (done.variables["experiment"].output_dir / "manuscript/results.md").read_text("utf-8")
    onsets = rows[(rows["truth"] == 1) & (rows.groupby("participant_id")["truth"].shift() == 0)]
    assert re.search(
        rf"found a share of {onsets['prediction'].mean():.3f} \(.*?\) of the {len(onsets)} onsets", results
    )
    silence = done.table("manuscript_silence", index_col="system")["Accuracy"]
    whole, silent = (numbers_in(text)[0] for text in silence)
    assert abs(numbers_in(results.partition("We hid")[2])[0]) == pytest.approx(abs(whole - silent), abs=0.0011)
    assert "the agent after 1 day of silence" in results.lower() and "Data: s (synthetic)" in results
    assert not re.search(r"\w_\w|\{|nan", results)


def test_the_methods_give_the_offline_models_own_constants():
    methods = " ".join(manuscript_template("methods").split())
    phrases = [
        f"at most {training.MAX_TRAINING_SURVEYS:,} surveys",
        f"({training.MAX_WITHOUT_SENSING:,} without",
        f"cut at {weights.CLIP_SD} SDs",
        f"began at {weights.FIRST_SCALE}² and had {weights.ROUNDS} of",
        f"an SD of {weights.TRUTH_SD}:",
        f"(penalty {diaries.PENALTY},",
        f"by {diaries.N_FOLDS} fits",
        f"last {history.DIARIES_COMPARED} diaries",
        "half-lives of {}, {} and {} hours".format(*history.HALF_LIVES_H.values()),
        f"SD {history.HOURS_SD} hours",
        f"SD {history.ROUTINE_SD} hours",
        f"up to {past.LOOKBACK_DAYS} earlier days",
        f"under {model.SETTLED_BELOW:.0%} of",
    ]
    assert [phrase for phrase in phrases if phrase not in methods] == []


def test_an_unfinished_silence_is_left_out(done, tmp_path):
    experiment = done.variables["experiment"]
    shutil.copytree(experiment.output_dir, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "runs/silent_day-offline/predictions.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:50]))
    again = execute("13", output_dir=tmp_path)
    assert "silence" in done.variables["facts"]["tables"] and "silence" not in again.variables["facts"]["tables"]
