"""Where people differ and nothing else can be predicted, no finding claims a gain. A planted signal is still found."""

import re

import numpy as np
import pandas as pd
import pytest

from pulse_utils.runs import Experiment
from pulse_utils.runs.live.log import Log
from pulse_utils.study.tables import build_study
from tests.support.notebooks import execute

N_PEOPLE, N_SURVEYS = 20, 30
CLAIM = r"(more|less) accurate|^(Yes|It helps|Some|It does worse|The )"
INVESTIGATING = "Does investigating help?"


def cohort(persistence, diaries=0.0):
    """Each person has their own level. With `persistence`, an answer also follows the one before it."""
    rng, shape = np.random.default_rng(0), (N_PEOPLE, N_SURVEYS)
    mood = rng.normal(size=shape)
    for number in range(1, N_SURVEYS):
        mood[:, number] = persistence * mood[:, number - 1] + (1 - persistence**2) ** 0.5 * mood[:, number]
    level = rng.normal(size=(N_PEOPLE, 1))
    surveys = pd.DataFrame(
        {
            "participant_id": np.repeat([f"p{number:02}" for number in range(N_PEOPLE)], N_SURVEYS),
            "time": pd.Timestamp("2024-01-01", tz="UTC")
            + pd.to_timedelta((8 * np.arange(N_SURVEYS) + rng.random(shape)).ravel(), unit="h").round("s"),
            "na": (3 + 2 * level + 2 * mood).clip(0, 10).round().ravel(),
            "available": (mood < 0.8 * rng.normal(size=(N_PEOPLE, 1))).ravel() * 1.0,
        }
    )
    words = np.where(mood.ravel() > 0, "an awful day", "a lovely day")
    surveys["diary"] = np.where(rng.random(len(surveys)) < diaries, words, "")
    items = {"na": {"range": [0, 10]}, "available": {"binary": True}}
    settings = {"format": 1, "name": "null", "synthetic": True, "timezone": "UTC", "items": items}
    return build_study(settings, surveys[["participant_id"]], surveys, {})


def analysed(study, folder, *numbers, **parameters):
    return {number: execute(number, study=study, output_dir=folder, **parameters) for number in numbers}


def findings_of(notebooks):
    return {question: answer for done in notebooks.values() for question, answer in done.findings.items()}


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    return analysed(cohort(0), tmp_path_factory.mktemp("noise"), "01", "02", "04", "05", "07", "08", "09", "12", "13")


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return analysed(cohort(0.8), tmp_path_factory.mktemp("planted"), "02", "04", "07", "13")


def test_noise_gives_no_finding_though_pooled_accuracy_is_far_above_a_half(noise):
    gain = noise["04"].table("differences").query("comparison == 'auto_sense - struct_sense' and target == 'mean'")
    assert gain.loc[gain["way"] == "pooled, by person", "low"].item() > 0
    assert (gain["p"] > 0.05).all()
    assert len(findings_of(noise)) == 7
    assert [answer for answer in findings_of(noise).values() if re.search(CLAIM, answer)] == []
    assert findings_of(noise)["What predicts best?"].startswith("Nothing is clearly above chance.")
    assert "personal baseline: no system" in noise["07"].text
    assert "Clearly behind it: none" in noise["09"].text


def test_on_noise_scores_and_probabilities_do_no_better_than_their_references(noise):
    errors = noise["05"].table("score_errors", index_col="system").loc["auto_sense"]
    assert errors["r pooled"] > 0.5
    assert errors["r shuffled"] == pytest.approx(errors["r pooled"], abs=0.05)
    assert abs(errors["r within"]) < 0.15
    brier = noise["08"].table("brier")
    assert (brier["own rate"] < brier[["before", "after"]].min(axis="columns")).all()


def test_a_planted_signal_is_found_beside_the_comparisons_that_undo_it(planted):
    findings = findings_of(planted)
    assert findings["What predicts best?"].startswith("The ")
    assert re.fullmatch(
        r"Yes, because it sees earlier answers. The agent is [.\d]+ more accurate than the one-call model .*"
        r"(No|There is no) difference .*between the agent without earlier answers and the one-call model.*",
        findings[INVESTIGATING],
    )
    last = planted["04"].table("gain_checks", index_col="comparison").loc["auto_sense - last_answer"]
    assert last["per person low"] < 0 and "pooled" not in findings[INVESTIGATING]
    tables = (planted["13"].variables["experiment"].output_dir / "manuscript/tables.tex").read_text()
    assert "without earlier answers minus one-call model" in tables and "Agent minus last-answer rule" in tables
    assert "Per person & Pooled & Pooled, shuffled" in tables


def test_a_comparison_that_was_not_made_is_said_to_be_missing(tmp_path):
    done = analysed(cohort(0.8), tmp_path, "04", "13", n_evaluated=6, controls="none")
    assert "The control no_history would tell" in done["04"].findings[INVESTIGATING]
    assert "agent without earlier answers was not made" in done["13"].text


def test_a_running_mean_has_its_own_chance_level(tmp_path):
    """A low running mean is easy to pass. This rule knows nothing else."""
    study = cohort(0)
    experiment = Experiment(study, output_dir=tmp_path, state_rule="running_mean")
    answers = study.surveys.groupby("participant_id")["na"]
    is_low = answers.transform(lambda own: own.expanding().mean().shift() < own.mean())
    labels = experiment.study.labels
    rows = labels.melt(["participant_id", "time"], ["na_state", "available"], "target", "truth")
    rows = rows.assign(prediction=np.tile(is_low * 1.0, 2), system="knows_the_line", status="ok")
    experiment.save_baselines(rows.dropna())
    done = execute("04", study=study, output_dir=tmp_path, state_rule="running_mean")
    found = done.table("scoreboard", index_col=["system", "target"]).loc["knows_the_line", "na_state"]
    assert found["ba_per_person"] > 0.54
    assert found["ba_per_person_shuffled"] == pytest.approx(found["ba_per_person"], abs=0.025)
    assert [answer for answer in done.findings.values() if re.search(CLAIM, answer)] == []
    assert experiment.run("auto_sense").predictions().query("target == 'na_state'")["chance"].notna().all()
    manuscript = execute("13", study=study, output_dir=tmp_path, state_rule="running_mean")
    assert manuscript.variables["has_results"]


def test_a_logged_decision_is_not_judged_by_the_survey_that_it_had_just_seen(tmp_path):
    """Ten minutes after each answer, and again shortly before the next survey, it treats whoever had said yes."""
    study = cohort(0)
    surveys = study.surveys.rename(columns={"participant_id": "id"})
    last_answer = surveys.groupby("id")["available"].shift().fillna(0)
    after = surveys.assign(time=surveys["time"] + pd.Timedelta("10min"), treatment=surveys["available"])
    before = surveys.assign(time=surveys["time"] - pd.Timedelta("30min"), treatment=last_answer)
    rows = pd.concat([after, before]).sort_values("time").astype({"treatment": int})
    rows = rows.assign(decision_point=rows.groupby("id").cumcount() + 1, availability=1, prob_treatment=0.5)
    rows = rows.assign(advice="act", reason="act: Yes.", protocol="p00000000000", opportunity_score=0.5)
    Log(tmp_path / "log.csv").add(rows.to_dict("records"))
    done = execute("11", study=study, output_dir=tmp_path, log=tmp_path / "log.csv", opportunity="available")
    timing = done.table("trial_timing", index_col="rule")
    assert timing.loc["by the protocol", "share"] == pytest.approx(surveys["available"][last_answer == 1].mean())
    assert (timing.filter(like="gain", axis="index")["low"] < 0).all()


def test_failing_the_hard_surveys_lifts_no_system(tmp_path):
    experiment = Experiment(cohort(0.8), output_dir=tmp_path, n_evaluated=8)
    rows = experiment.predictions(["auto_sense"], progress=False).query("target != 'na'").assign(system="shirker")
    is_unsure = rows["confidence"] < rows["confidence"].quantile(0.4)
    experiment.save_baselines(
        rows.assign(status=rows["status"].mask(is_unsure, "refusal"), prediction=rows["prediction"].mask(is_unsure))
    )
    done = analysed(experiment.study, tmp_path, "04", "13", controls="none")
    headline = done["04"].table("headline", index_col="system")
    assert headline.loc["shirker", "per person"] == headline.loc["auto_sense", "per person"]
    assert headline.loc["shirker", "pooled"] == headline.loc["auto_sense", "pooled"]
    assert headline.loc[["shirker", "auto_sense"], "failed"].tolist() == [is_unsure.sum() // 2, 0]
    assert done["13"].variables["has_results"]


def test_the_diary_is_judged_where_there_is_one(tmp_path):
    study = cohort(0, diaries=0.1)
    done = execute("04", study=study, output_dir=tmp_path, n_evaluated=10, controls="none")
    n_written = (done.variables["experiment"].surveys["diary"] != "").sum()
    answer = done.findings["What does the diary add?"]
    assert f"on the {n_written} of 300 surveys that have one" in answer
    assert "more accurate than the agent without diary, pooled and beyond chance" in answer


def test_each_way_has_its_own_best_baseline(noise):
    means = noise["04"].table("table_5", index_col="system").drop(["auto_sense", "struct_sense"])
    best = means[["per person mean", "pooled mean"]].idxmax()
    assert best.nunique() == 2
    answer = noise["07"].findings["Does the agent beat a simple personal model?"]
    each, pooled = map(noise["07"].variables["plain"], best)
    captions = [output.metadata["result"]["caption"] for output in noise["07"].outputs if "result" in output.metadata]
    assert f"the {each}" in answer and f"which is the {each} per person and the {pooled} pooled" in " ".join(captions)


def test_what_is_said_of_a_study_with_no_sensors_and_of_its_baselines_is_true(noise):
    manuscript = noise["13"].variables["experiment"].output_dir / "manuscript"
    methods = (manuscript / "methods.md").read_text()
    assert "sensing" not in " ".join(findings_of(noise).values())
    assert "Sensing" not in (manuscript / "tables.tex").read_text()
    assert "None of their settings was tuned" in methods
    assert "They imputed a missing feature" in methods and "not imputed" not in methods
    assert "enough eligible people who are not evaluated" in noise["01"].needs


def test_two_groups_that_differ_are_found_beside_a_third_that_is_too_small_to_tell(tmp_path):
    """It is right more often in week 1 than in week 2. The few later surveys of three people are the lowest of all."""
    study = cohort(0)
    days = (study.surveys["time"] - study.surveys["time"].min()).dt.days
    is_later = (days == 9) & study.surveys["participant_id"].isin(["p00", "p01", "p02"])
    surveys = study.surveys.assign(time=study.surveys["time"] + pd.to_timedelta(10 * is_later, unit="D"))
    surveys["diary"] = surveys["available"].map({1: "free", 0: "busy"}).where(days < 7, "nothing")
    study = build_study(study.config.model_dump() | {"focus": ["available"]}, study.participants, surveys, {})
    answer = execute("12", study=study, output_dir=tmp_path, folds=2).findings["Where does it go wrong?"]
    assert answer.startswith("It does worse in week 2.") and "less accurate than in week 1" in answer
