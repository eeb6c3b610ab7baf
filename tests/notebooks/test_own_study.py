"""An invented study with none of the paper's items: prompts sent, a cut-off, categories, and a ring's daily score."""

import re

import numpy as np
import pandas as pd
import pytest

from pulse_utils import PulseError
from pulse_utils.runs import Experiment
from pulse_utils.scoring import scoreboard
from pulse_utils.study.tables import build_study
from tests.support.notebooks import NOTEBOOKS, execute

SETTINGS = {
    "format": 1,
    "name": "rings",
    "timezone": "Europe/Berlin",
    "synthetic": True,
    "groups": ["site"],
    "responsive_within": "10min",
    "focus": ["strain_state", "responsive"],
    "items": {
        "place": {"categories": ["home", "work"], "description": "where they are"},
        "worry": {"range": [0, 6], "above": 2, "description": "worry"},
        "alone": {"binary": True, "context": True, "description": "whether they are alone"},
        "strain": {"range": [0, 100], "score": True, "description": "strain"},
    },
    "streams": {"ring": {"shape": "daily", "values": ["noise", "readiness"], "known_at": "08:00"}},
}


@pytest.fixture(scope="module")
def study():
    """Strain follows only that morning's readiness. Half open their prompts in the morning, and half in the evening."""
    rng, people = np.random.default_rng(0), [f"p{number:02}" for number in range(12)]
    days = pd.MultiIndex.from_product(
        [people, pd.date_range("2024-04-01", periods=18)], names=["participant_id", "date"]
    )
    days = days.to_frame(index=False).assign(z=rng.normal(size=len(days)), noise=rng.normal(size=len(days)))
    number = days["participant_id"].str[1:].astype(int)
    days = days.assign(readiness=40 + 4 * number + 5 * days["z"], is_early=number % 2 == 0)
    rows = days.merge(pd.DataFrame({"hour": [9, 19]}), how="cross")
    n, time = len(rows), rows["date"] + pd.to_timedelta(rows["hour"], unit="h")
    is_quick = rng.random(n) < np.where(rows["is_early"] == (rows["hour"] == 9), 0.9, 0.1)
    is_opened = is_quick | (rng.random(n) < 0.7)
    answers = pd.DataFrame({"place": rng.choice(["home", "work"], n), "worry": rng.integers(7, size=n), "alone": 1})
    answers = answers.assign(strain=(50 - 12 * rows["z"] + rng.normal(0, 5, n)).clip(0, 100), diary="Written later.")
    answers["opened_at"] = time + pd.to_timedelta(np.where(is_quick, 2, 40), unit="min")
    surveys = answers[is_opened].reindex(rows.index).assign(participant_id=rows["participant_id"], time=time)
    listed = pd.DataFrame({"participant_id": people, "site": [1, 2, 3] * 4})
    return build_study(SETTINGS, listed, surveys, {"ring": days})


@pytest.fixture(scope="module")
def supplement(study, tmp_path_factory):
    parameters = {"study": study, "folds": 2, "output_dir": tmp_path_factory.mktemp("rings")}
    numbers = [path.name[:2] for path in NOTEBOOKS if path.name[:2] != "03"]
    return {number: execute(number, **parameters, controls="no_history,no_sensing") for number in numbers}


def test_a_signal_in_last_nights_daily_value_is_found_by_the_quick_baselines_and_by_auto_sense(supplement):
    accuracy = (
        supplement["04"].table("scoreboard").query("target == 'strain_state'").set_index("system")["ba_per_person"]
    )
    assert (accuracy[["sensing_logistic", "sensing_forest", "sensing_xgboost", "auto_sense"]] > 0.72).all()
    gains = supplement["10"].table("across_studies").query("question == 'sensing'")
    assert len(gains) == 2 and (gains["low"] > 0).all()  # So it is the ring, and not the earlier answers.
    said = supplement["07"].findings["What does sensing add?"]
    assert "It helps. The agent with sensing is {:.3f} more".format(gains["difference"].iloc[0]) in said
    assert supplement["07"].table("sensing_added")["pooled difference"][0] == pytest.approx(gains["difference"].iloc[1])


def test_the_offline_model_learns_each_persons_own_hours_and_stays_calibrated(supplement):
    experiment = supplement["04"].variables["experiment"]
    rows = pd.concat([experiment.predictions(["auto_sense"]), experiment.baselines()]).query("target == 'responsive'")
    auc = scoreboard(rows).set_index("system")["auc_per_person"]
    assert auc["auto_sense"] > 0.8 and auc["time_of_day"] < 0.6
    sides = rows.query("system == 'auto_sense'").groupby("prediction")[["probability", "truth"]].mean()
    assert sides["probability"].tolist() == pytest.approx(sides["truth"].tolist(), abs=0.1)


def test_someone_who_never_responds_is_seldom_predicted_to(study, tmp_path):
    rng, people = np.random.default_rng(0), study.surveys["participant_id"]
    is_quick = rng.random(len(people)) < people.str[1:].astype(int) / 11
    surveys = study.surveys[["participant_id", "time"]].assign(opened_at=study.surveys["time"].where(is_quick))
    settings = {"format": 1, "name": "s", "timezone": "UTC", "items": {}, "responsive_within": "10min"}
    experiment = Experiment(
        build_study(settings, study.participants, surveys, {}), participants="p00", output_dir=tmp_path
    )
    assert experiment.predictions(["auto_sense"])["prediction"].mean() < 0.1


def test_the_supplement_is_in_the_studys_own_words_and_reads_no_diary(supplement):
    assert [
        number
        for number, one in supplement.items()
        if re.search("PA_State|_desire|INT_avail|positive affect", one.text)
    ] == []
    board = supplement["04"].table("scoreboard")
    assert set(board["target"]) == {"responsive", "place_home", "place_work", "worry_state", "strain_state"}
    assert not board["system"].str.contains("text|combined|multi|callm").any()
    assert list(supplement["05"].table("score_errors")["item"].unique()) == ["strain"]
    assert "for timely response" in str([output.metadata for output in supplement["08"].outputs])


def test_the_audit_shows_response_by_hour_day_and_person(supplement, study):
    mornings = study.surveys["responsive"][::2].mean()
    by_hour = supplement["01"].table("response_by_hour").set_index("hour")["share"]
    assert (list(by_hour.index), by_hour[9]) == ([9, 19], pytest.approx(mornings))
    assert len(supplement["01"].table("response_by_day")) == 18
    assert supplement["01"].table("response_by_person")["mean"][0] == pytest.approx(study.surveys["responsive"].mean())


def test_results_are_split_by_each_group_with_intervals(supplement):
    groups, gaps = supplement["08"].table("by_group"), supplement["08"].table("group_differences")
    assert groups["group"].tolist() == [1, 2, 3]
    assert (groups["per person, low"] < groups["per person"]).all() and (gaps["low"] < gaps["difference"]).all()
    assert gaps["difference"].tolist() == pytest.approx((groups["per person"][1:] - groups["per person"][0]).tolist())


def test_across_studies_asks_each_question_of_each_folder_that_can_answer_it(supplement, offline, tmp_path):
    Experiment(**offline).predictions(["auto_multi", "struct_multi"])
    folders = f"{supplement['04'].variables['experiment'].output_dir},{offline['output_dir']}"
    shown = execute("10", output_dirs=folders, output_dir=tmp_path)
    table = shown.table("across_studies").query("way == 'per person'").set_index(["data", "question"])
    assert list(table.loc["rings (synthetic)"].index) == ["investigating", "without_history", "sensing", "last_answer"]
    assert "sensing" not in table.loc["demo (synthetic)"].index and "the control no_sensing: demo" in shown.text
    accuracy = supplement["04"].table("table_5").set_index("system")["per person mean"]
    expected = accuracy["auto_sense"] - accuracy["last_answer"]
    assert table.loc[("rings (synthetic)", "last_answer"), "difference"] == pytest.approx(expected)
    assert table.loc[("rings (synthetic)", "sensing"), "low"] > 0
    assert len(list(tmp_path.glob("figures/across_*.png"))) == 4
    with pytest.raises(PulseError, match="holds no run of the model offline"):
        execute("10", output_dirs=str(tmp_path), output_dir=tmp_path)
