from collections import Counter

import anyio
import numpy as np
import pandas as pd
import pytest

from pulse_utils.agent import CONDITIONS, load_condition
from pulse_utils.agent.agent import Agent, Moment
from pulse_utils.agent.memory import Memory
from pulse_utils.agent.prompts import Prompts
from pulse_utils.ethics.futures import with_another_future
from pulse_utils.models.backend import Training
from pulse_utils.models.offline import model, training
from pulse_utils.runs import Experiment
from pulse_utils.scoring import scoreboard
from pulse_utils.study.tables import build_study
from pulse_utils.tools import PeerPool, Toolbox, cache
from tests.support.studies import changed

PEOPLE = [f"p{number}" for number in range(8)]


@pytest.fixture(scope="module")
def planted():
    """Mood follows this morning's screen time against the person's own habit. Half the diaries give it away."""
    rng = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product([PEOPLE, range(40)], names=["participant_id", "day"]).to_frame(index=False)
    nine = pd.Timestamp("2024-01-01 09:00") + pd.to_timedelta(rows["day"], unit="D")
    mood, habit = rng.normal(size=len(rows)), rows["participant_id"].str[1].astype(int) * 15 + 20
    diary = np.where(rng.random(len(rows)) < 0.5, np.where(mood > 0, "wonderful", "awful"), "")
    surveys = rows.assign(time=nine + pd.Timedelta(hours=5), pa=(15 + 4 * mood).clip(0, 30), diary=diary)
    sensing = {
        "screen": rows.assign(start=nine, end=nine + pd.to_timedelta((habit - 4 * mood).round(), unit="min")),
        "light": rows.assign(time=nine, lux=rng.uniform(0, 99, len(rows))),
    }
    settings = {"format": 1, "name": "planted", "timezone": "UTC", "items": {"pa": {"range": [0, 30]}}}
    settings["clocks_checked"] = True  # The phone is used at nine, and never at a survey.
    return build_study(settings, rows[["participant_id"]], surveys, sensing)


def run(study, condition, folder, **parameters):
    parameters |= {} if "folds" in parameters else {"n_evaluated": max(1, len(study.participants) // 4)}
    return Experiment(study, output_dir=folder, min_surveys=1, **parameters).run(condition, progress=False)


def test_each_condition_learns_what_its_evidence_holds(planted, tmp_path):
    accuracy = {
        condition: scoreboard(run(planted, condition, tmp_path).predictions().query("target == 'pa_state'")).loc[
            0, "ba_pooled"
        ]
        for condition in ("struct_sense", "auto_sense", "callm")
    }
    # Only a comparison with the person's own norm shows the cause, and half the diaries make three quarters.
    assert accuracy["auto_sense"] > 0.85 > accuracy["callm"] > 0.65
    assert accuracy["struct_sense"] < 0.7


def test_an_ablation_finds_the_planted_cause(planted, tmp_path):
    def accuracy(name, streams):
        predictions = run(planted, "auto_sense", tmp_path, run_name=name, streams=streams, folds=2).predictions()
        return scoreboard(predictions.query("target == 'pa_state'")).loc[0, "ba_per_person"]

    both = accuracy("both", None)
    assert accuracy("no_screen", "light") < both - 0.25
    assert accuracy("no_light", "screen") == pytest.approx(both, abs=0.02)


def test_handed_everything_it_answers_as_an_agent_that_never_stops_would(lean, tmp_path, monkeypatch):
    monkeypatch.setattr(model, "SETTLED_BELOW", 0)
    handed, fetched = (
        run(lean, name, tmp_path, participants="P001", max_turns=99).predictions()["probability"].dropna()
        for name in ("everything", "auto_multi")
    )
    assert handed.tolist() == pytest.approx(fetched.tolist(), abs=2e-4)


@pytest.mark.parametrize(
    ("condition", "others"),
    [("no_history", ["auto_sense"]), ("auto_multi", ["struct_sense", "auto_sense"]), ("auto_sense", ["auto_multi"])],
)
def test_findings_kept_by_other_conditions_or_damaged_change_no_answer(lean, tmp_path, monkeypatch, condition, others):
    def answers(folder, condition):
        done = run(lean, condition, tmp_path / folder, participants="P001", max_surveys=9)
        return [record.answer for record in done.records()]

    monkeypatch.setattr(training, "MAX_TRAINING_SURVEYS", 40)
    for other in others:
        answers("shared", other)
    for kind in ("parquet", "jsonl"):
        min((tmp_path / "shared").glob(f"cache/*/*.{kind}")).write_text("damaged\n1\n{")
    cache._entries.cache_clear()
    assert answers("shared", condition) == answers("alone", condition)


def test_calls_kept_by_other_folds_and_conditions_change_no_word_of_a_record(lean, tmp_path, monkeypatch):
    """Sensing begins a day after the surveys, so hiding those changes which day is day 1. Nights are estimated."""
    study = lean.of(["P001", "P002", "P003"])
    begins = study.surveys.groupby("participant_id")["time"].min() + pd.Timedelta(days=1)
    sensing = {name: study.sensing[name] for name in ("screen", "motion")}
    sensing = {name: rows[rows["start"] > rows["participant_id"].map(begins)] for name, rows in sensing.items()}
    study = changed(study, sensing=sensing)
    arms = [(name, {}) for name in ("auto_multi", "struct_sense", "auto_sense", "no_history")]
    arms += [("auto_sense", {"run_name": name, name: "3d"}) for name in ("answers_delay", "horizon")]

    def records(folder):
        runs = [run(study, name, tmp_path / folder, folds=2, max_surveys=8, **more) for name, more in arms]
        return [record.model_dump(exclude={"seconds"}) for one in runs for record in one.records()]

    monkeypatch.setattr(model, "SETTLED_BELOW", 0)  # so that it makes every call
    shared = records("shared")
    assert len(list(tmp_path.glob("shared/cache/calls-*/*.jsonl"))) > 3 * len(arms)
    for module in ("models.offline.model", "tools.find_peer_cases"):
        monkeypatch.setattr(f"pulse_utils.{module}.recall", lambda *given: given[-1]())
    assert shared == records("alone")


def test_a_call_that_a_fitting_made_is_not_made_again_for_a_prediction(planted, tmp_path, monkeypatch):
    made, call = Counter(), Toolbox.call

    def counting(toolbox, tool, **arguments):
        made[toolbox.scope.past.participant, toolbox.scope.past.now, tool, str(arguments)] += tool != "find_peer_cases"
        return call(toolbox, tool, **arguments)

    monkeypatch.setattr(Toolbox, "call", counting)
    for condition in ("auto_multi", "no_peers", "struct_multi"):
        run(planted.of(PEOPLE[:3]), condition, tmp_path, folds=3)
    assert max(made.values()) == 1


def test_the_next_call_depends_on_what_has_been_found(planted):
    condition, peers = load_condition("auto_sense"), PeerPool(planted, PEOPLE[1:])
    fitted = training.fit_offline(Training(planted, condition, peers))
    at = planted.surveys["time"][20]

    def calls_when_screen_time_is(minutes):
        screen = planted.sensing["screen"].copy()
        screen.loc[20, "end"] = screen.loc[20, "start"] + pd.Timedelta(minutes=minutes or 0)
        screen = screen.drop(range(17, 21)) if minutes is None else screen
        study = build_study(
            planted.config.model_dump(), planted.participants, planted.surveys, planted.sensing | {"screen": screen}
        )
        done = anyio.run(
            Agent(study, condition, peers, Prompts(study.config)).predict, fitted, Moment("p0", at, ""), Memory()
        )
        return [(call.tool, call.arguments.get("metric")) for step in done.steps for call in step.calls]

    # This person's habit is 20 minutes, and nothing but today's screen time differs between the three.
    decisive, unclear, silent = (calls_when_screen_time_is(minutes)[:-1] for minutes in (1, 22, None))
    norm = ("compare_to_baseline", "screen_minutes")
    assert decisive == unclear[:2] == [("get_daily_summary", None), norm]
    assert len(unclear) > 2
    assert len(silent) > 1
    assert norm not in silent


def test_the_reasoning_names_the_evidence_that_moved_it(planted, tmp_path):
    answers = [record.answer for record in run(planted, "auto_sense", tmp_path).records()]
    assert all(answer.reasoning.startswith("Offline model, not a language model") for answer in answers)
    assert "(screen_minutes against own norm" in max(answers, key=lambda answer: answer.confidence).reasoning


def test_it_answers_within_the_turn_cap(planted, tmp_path):
    records = list(run(planted, "auto_multi", tmp_path, max_turns=2, max_surveys=9).records())
    assert {(record.status, len(record.steps)) for record in records} == {("ok", 2)}


@pytest.mark.parametrize("condition", ["auto_multi", "struct_multi"])
def test_its_predictions_do_not_depend_on_the_future(lean, tmp_path, condition, monkeypatch):
    monkeypatch.setattr(training, "MAX_TRAINING_SURVEYS", 40)  # so that the sample is a real draw
    at = lean.surveys_of("P001")["time"].iloc[7]
    altered = with_another_future(lean, "P001", at, "rewrite", np.random.default_rng(0), keep_current_survey=True)
    before, after = (
        [
            record.answer
            for record in run(study, condition, tmp_path / name, participants="P001", max_surveys=8).records()
        ]
        for name, study in {"before": lean, "after": altered}.items()
    )
    assert before == after


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_study_without_streams_diaries_or_some_answers_works_with_what_it_has(cohort, tmp_path, condition):
    items = {"pa": {"range": [0, 30]}, "copy": {"binary": True, "description": "constant"}, "na": {"range": [0, 30]}}
    surveys = cohort.surveys[["participant_id", "time", "pa"]].assign(copy=1, na=np.nan)
    study = build_study({"format": 1, "name": "bare", "items": items}, cohort.participants, surveys, {})
    predictions = run(study, condition, tmp_path, max_surveys=3).predictions()
    assert set(predictions["status"]) == {"ok"}
    assert set(predictions["target"]) == {"pa_state", "pa", "copy"}
    assert predictions.query("target == 'copy'")["prediction"].all()
