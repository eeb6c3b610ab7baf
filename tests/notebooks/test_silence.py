"""Each analysis of silence, on a cohort where its answer is planted and on one where there is none."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from pulse_utils import PulseError
from pulse_utils.study import save_study
from pulse_utils.study.tables import build_study
from pulse_utils.supplement import run_notebooks
from tests.support.messages_server import reply, submit, text
from tests.support.notebooks import execute, only_notebooks, with_few_kernels, without_kernels

N_PEOPLE, N_DAYS = 12, 14
OFTEN, MAKES_UP, SILENT_DAY = (
    "How often must we ask?",
    "Does sensing make up for not asking?",
    "What is left after a day's silence?",
)
WITH, WITHOUT = "agent with sensing", "agent without sensing"


def cohort(persistence=0.0, sensed=0.0, n_people=N_PEOPLE, n_days=N_DAYS):
    """Mood follows its value of 8 hours before by `persistence`. Half an hour before a survey, `pulse` follows mood."""
    rng, shape = np.random.default_rng(0), (n_people, 3 * n_days)
    mood = rng.normal(size=shape)
    for number in range(1, shape[1]):
        mood[:, number] = persistence * mood[:, number - 1] + (1 - persistence**2) ** 0.5 * mood[:, number]
    hours = 6 + 8 * np.arange(shape[1]) + rng.random(shape)
    surveys = pd.DataFrame(
        {
            "participant_id": np.repeat([f"p{number:02}" for number in range(n_people)], shape[1]),
            "time": pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(hours.ravel(), unit="h").round("s"),
            "na": (50 + 8 * rng.normal(size=(n_people, 1)) + 10 * mood).round().ravel(),
        }
    )
    watch = surveys[["participant_id"]].assign(
        time=surveys["time"] - pd.Timedelta("30min"),
        pulse=70 + 5 * (sensed * mood + (1 - sensed**2) ** 0.5 * rng.normal(size=shape)).ravel(),
        noise=rng.normal(70, 5, len(surveys)),
    )
    settings = {
        "format": 1,
        "name": "silence",
        "synthetic": True,
        "timezone": "UTC",
        "items": {"na": {"range": [0, 100]}},
    }
    settings["streams"] = {"watch": {"shape": "samples", "values": ["pulse", "noise"], "covers": "0s"}}
    return build_study(settings, surveys[["participant_id"]], surveys, {"watch": watch})


def analysed(study, folder, *numbers):
    parameters = {"study": study, "output_dir": folder, "n_evaluated": 8, "controls": "silent_day"}
    return {number: execute(number, **parameters) for number in numbers}


@pytest.fixture(scope="module")
def fading(tmp_path_factory):
    """Answers tell of the next few hours, and the watch tells nothing."""
    return analysed(cohort(persistence=0.7), tmp_path_factory.mktemp("fading"), "02", "04", "07", "14")


@pytest.fixture(scope="module")
def sensed(tmp_path_factory):
    """The watch tells much, but only just before the survey."""
    return analysed(cohort(persistence=0.3, sensed=0.95), tmp_path_factory.mktemp("sensed"), "02", "07", "14")


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    return analysed(cohort(), tmp_path_factory.mktemp("empty"), "02", "07", "14")


def accuracy(done, name):
    return done["14"].table(name, index_col=["system", "hidden"], keep_default_na=False)["per person"].sort_index()


def test_answers_that_fade_call_for_daily_asking_and_a_watch_that_tells_nothing_does_not_make_up(fading):
    findings, found = fading["14"].findings, accuracy(fading, "silence")
    assert findings[OFTEN].startswith("Leave no gap as long as 1 day")
    assert findings[MAKES_UP].startswith("No.")
    assert (
        "not clearly above chance after 1 day" in findings[OFTEN] and "better than the time of day" in findings[OFTEN]
    )
    assert found["last answer", "none"] > 0.65 > 0.57 > found["last answer", "3 days"]
    assert re.search(r"after a silent day is [.\d]+ less accurate than the agent with every answer", fading["07"].text)


def test_a_watch_that_tells_the_mood_makes_up_for_silence_but_cannot_look_ahead(sensed):
    findings, silent, ahead = sensed["14"].findings, accuracy(sensed, "silence"), accuracy(sensed, "horizon")
    assert findings[OFTEN].startswith("No loss is clear")
    assert "not clearly" not in findings[OFTEN]
    assert findings[MAKES_UP].startswith("Yes")
    assert silent[WITH].min() > 0.8 > 0.6 > silent[WITHOUT].max()
    assert ahead[WITH, "none"] > 0.8 > 0.62 > ahead[WITH].drop("none").max()
    assert "Predicting 1 hour ahead already costs accuracy" in sensed["14"].text
    assert sensed["07"].findings[SILENT_DAY].startswith("Some accuracy is left")


def test_where_there_is_nothing_nothing_is_found(empty):
    assert [answer.partition(".")[0] for answer in empty["14"].findings.values()] == ["This study cannot tell"] * 2
    assert not empty["14"].table("silence_differences")["clear"].any()
    assert empty["07"].findings[SILENT_DAY].startswith("Nothing that is clearly above chance")
    for name in ("onsets", "by_time_since_answer"):
        table = empty["07"].table(name)
        assert len(table) >= 3 and (table["low"] < table.filter(like="shuffled").iloc[:, -1]).all()


def test_with_nothing_hidden_it_has_the_figures_of_the_other_notebooks(fading):
    board, found = fading["04"].table("scoreboard", index_col="system")["ba_per_person"], accuracy(fading, "silence")
    for who, name in {WITH: "auto_sense", "last answer": "last_answer", "time of day": "time_of_day"}.items():
        assert found[who, "none"] == pytest.approx(board[name])
    assert len(list(fading["14"].variables["experiment"].output_dir.glob("runs/*"))) == 16 + 1  # and struct_sense


def test_first_week_only_is_scored_after_that_week(fading):
    rows = fading["14"].variables["rows"].query("level == 'first week only'")
    assert rows["time"].min() >= pd.Timestamp("2024-01-08 06:00", tz="UTC")
    assert len(rows) == pytest.approx(5 * 8 * 21, abs=5 * 8)


def test_onsets_are_the_surveys_after_a_no_and_only_sensing_sees_them_coming(fading, sensed):
    found = {
        name: done["07"].table("onsets", index_col=["previous", "system"]).sort_index()
        for name, done in {"fading": fading, "sensed": sensed}.items()
    }
    rows = sensed["07"].variables["predictions"].query("system == 'auto_sense' and target == 'na_state'")
    rows = rows[rows.groupby("participant_id")["truth"].shift() == 0]
    after_a_no = found["sensed"].loc["no", "auto_sense"]
    assert after_a_no["pooled"] == pytest.approx(balanced_accuracy_score(rows["truth"], rows["prediction"]))
    assert after_a_no["low"] > 0.75
    repeating = found["fading"].xs("last_answer", level="system")
    assert repeating.at["no", "sensitivity"] < 0.3 < 0.7 < repeating.at["yes", "sensitivity"]
    assert (repeating["pooled"] - 0.5).abs().max() < 0.08


def test_an_old_answer_is_found_to_tell_less_than_a_fresh_one(tmp_path):
    """People answer on two days in every five, so a gap is of 8 hours or of over three days."""
    study = cohort(persistence=0.8, n_days=50)
    days = (study.surveys["time"] - pd.Timestamp("2024-01-01", tz="UTC")).dt.days
    study = build_study(
        study.config.model_dump() | {"streams": {}}, study.participants, study.surveys[days % 5 < 2], {}
    )
    found = analysed(study, tmp_path, "07")["07"].table("by_time_since_answer", index_col=["system", "last answer"])
    assert found.loc["auto_sense", "surveys"].to_dict() == {"3 to 12 hours": 8 * 50, "36 hours to 4 days": 8 * 9}
    assert found.loc["auto_sense", "pooled"].diff().iloc[-1] < -0.12


def test_a_planted_sensor_link_is_found_at_its_size_and_no_other(sensed, fading, empty):
    links = sensed["02"].table("sensor_links_all", index_col=["measure", "window"]).sort_index()
    assert len(links) == 4
    assert links.at[("watch_pulse", "last 3 hours"), "slope"] == pytest.approx(0.94, abs=0.04)
    assert (links["Holm p"] < 0.05).groupby("measure").all().to_dict() == {"watch_noise": False, "watch_pulse": True}
    assert links.loc["watch_noise", "Holm p"].min() > 0.05
    assert all("within people: 0 of 4." in done["02"].text for done in (fading, empty))


def test_a_shareable_link_does_not_count_the_people_who_have_its_stream(empty):
    experiment = empty["02"].variables["experiment"]
    done = execute("02", study=experiment.study, output_dir=experiment.output_dir, shareable=True)
    assert "people" not in done.table("sensor_links_all")


def test_a_measure_that_only_repeats_the_last_answer_or_tells_people_apart_has_no_link(fading):
    rows = fading["02"].variables["answers_to"]("na_state").dropna()
    rng, link_in = np.random.default_rng(0), fading["02"].variables["link_in"]
    for echo in (rows["last"], rows.groupby("participant_id")["answer"].transform("mean")):
        measure = echo + rng.normal(0, 3, len(rows))
        *_, slope, error = link_in(rows.assign(measure=measure), 5)
        assert measure.corr(rows["answer"]) > 0.3 and abs(slope / error) < 2.2


@pytest.mark.parametrize("shared", ["weekend", "day"])
def test_a_measure_that_only_shares_the_calendar_with_the_answer_has_no_link(empty, shared):
    rows = empty["02"].variables["answers_to"]("na_state").dropna()
    effect = rows[shared].astype(float) / rows[shared].astype(float).std()
    rows = rows.assign(
        answer=rows["answer"] + 8 * effect, measure=effect + np.random.default_rng(0).normal(size=len(rows))
    )
    *_, slope, error = empty["02"].variables["link_in"](rows, 5)
    assert rows["measure"].corr(rows["answer"]) > 0.3 and abs(slope / error) < 2.2


def test_the_people_needed_are_those_of_a_paired_t_test(fading):
    """G*Power gives 199, 34 and 15 pairs for effect sizes of 0.2, 0.5 and 0.8."""
    people_needed = fading["04"].variables["people_needed"]
    assert [people_needed(0.02 / size, 0.02) for size in (0.2, 0.5, 0.8)] == [199, 34, 15]
    assert people_needed(0.055, 0.02) == 62
    assert people_needed(0.0001, 0.05) == 3
    rows = fading["04"].variables["focus"].groupby(["system", "participant_id"])
    each = rows.apply(lambda own: balanced_accuracy_score(own["truth"], own["prediction"]))
    found = fading["04"].table("sample_size", index_col=0).loc["auto_sense - last_answer"]
    assert found["SD"] == pytest.approx((each["auto_sense"] - each["last_answer"]).std())
    assert found["people for 0.02"] == people_needed(found["SD"], 0.02)


def test_baselines_obey_the_spans(tmp_path):
    study = cohort(persistence=0.8, sensed=0.95)
    surveys = study.surveys.assign(diary=np.where(study.labels["na_state"] == 1, "awful day", "lovely day"))
    study = build_study(study.config.model_dump(), study.participants, surveys, study.sensing)
    done = execute("02", study=study, output_dir=tmp_path, n_evaluated=6, horizon="5d")
    assert "Hidden from every system: everything from the 5d before each survey." in done.text
    found = done.table("baselines", index_col="system")["per person NA_State"]
    assert found.max() < 0.6 and not found.filter(like="text").size
    assert len(done.variables["experiment"].baselines())


@pytest.fixture
def brief_study(tmp_path):
    save_study(cohort(n_people=4, n_days=2), tmp_path / "study")
    return {"study": str(tmp_path / "study"), "output_dir": str(tmp_path / "out"), "min_surveys": 1, "n_evaluated": 2}


def test_with_a_language_model_it_gives_a_price_and_makes_no_run_unasked(brief_study, server, monkeypatch):
    parameters = brief_study | server.settings | {"max_surveys": 2, "price_input": 1, "price_output": 5}
    without_kernels(monkeypatch, "03")
    monkeypatch.setattr("pulse_utils.supplement.execute.write_pages", lambda folder, *_: folder / "parameters.yaml")
    run_notebooks(parameters | {"condition": "auto_sense"})
    server.requests.clear()
    for given in (
        {"output_dir": brief_study["output_dir"]},
        parameters,
        parameters | {"run_silence": True, "dry_run": True},
    ):
        done = execute("14", **given)
        assert "15 runs are missing or unfinished, and nothing was sent" in done.text
    prices = done.table("silence_prices", index_col="run")["cost_usd"]
    assert len(prices) == 16 and prices["total"] == pytest.approx(prices.drop("total").sum()) and prices.min() > 0
    with pytest.raises(PulseError, match=r"only read from parameters\.yaml"):
        execute("14", output_dir=brief_study["output_dir"], run_silence=True)
    assert server.requests == []
    assert "missing" not in execute("14", **parameters, run_silence=True).text
    assert sum("You predict 24h before" in json.dumps(request["system"]) for request in server.turns) == 2 * 2 * 4


def test_leave_to_pay_is_never_taken_from_the_folder_and_failures_are_counted(brief_study, server, monkeypatch):
    without_kernels(monkeypatch, "none")
    monkeypatch.setattr("pulse_utils.supplement.execute.write_pages", lambda folder, *_: folder / "parameters.yaml")
    run_notebooks(brief_study | {"run_silence": True})
    parameters = {"output_dir": brief_study["output_dir"], **server.settings}
    assert "nothing was sent" in execute("14", **parameters).text and server.requests == []

    def refuse_some(request):
        is_hard = (
            "last 7d" in json.dumps(request.get("system", "")) and ", 14:" in json.dumps(request["messages"][0])[-99:]
        )
        return reply(stop="refusal") if is_hard else reply(submit()) if "tools" in request else reply(text("A note."))

    server.policy = refuse_some
    found = execute("14", **parameters, run_silence=True).table("silence", index_col=["hidden", "system"]).sort_index()
    assert found.loc[[("7 days", WITH), ("3 days", WITH)], ["surveys", "failed"]].values.tolist() == [[8, 4], [8, 0]]


def test_other_notebooks_say_what_was_hidden_and_do_not_show_a_hidden_diary_as_read(lean, tmp_path):
    parameters = {"study": lean.of(["P001", "P002", "P003"]), "output_dir": tmp_path, "n_evaluated": 1, "horizon": "4h"}
    for number in ("06", "12"):
        assert set(re.findall(r"Diary: (.{9})", execute(number, **parameters, max_surveys=4).text)) == {"(not show"}
    across = execute("10", **parameters, output_dirs=str(tmp_path))
    assert across.table("across_studies_data")["study"].tolist() == ["demo (synthetic, horizon 4h)"]


def test_with_too_few_surveys_for_a_figure_per_person_the_silent_day_is_pooled(tmp_path):
    done = execute("07", study=cohort(), output_dir=tmp_path, n_evaluated=8, max_surveys=5, controls="silent_day")
    assert re.search(r"scores 0\.\d+ pooled \(95% interval", done.findings[SILENT_DAY])


def test_it_is_linked_from_the_index_once_it_has_been_run_and_stays_there(brief_study, monkeypatch):
    with_few_kernels(monkeypatch)
    only_notebooks(monkeypatch, "03", "14")
    folder, link = run_notebooks(brief_study, pages_only=True), 'href="notebooks/14_silence.html"'
    assert link not in (folder / "index.html").read_text()
    for _ in range(2):
        execute("14", output_dir=str(folder))
    assert (folder / "index.html").read_text().count(link) == 1
    assert OFTEN in (folder / "notebooks/14_silence.html").read_text()
    run_notebooks(brief_study)
    assert link in (index := (folder / "index.html").read_text()) and OFTEN in index


def test_a_folder_with_spans_of_its_own_is_refused(brief_study):
    with pytest.raises(PulseError, match=r"sets answers_delay.* itself"):
        execute("14", **brief_study, horizon="1h")
    with pytest.raises(PulseError, match="run_silence: with dry_run"):
        run_notebooks(brief_study | {"run_silence": True, "dry_run": True})
