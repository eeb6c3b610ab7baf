"""An output folder belongs to one study, and a notebook's parameters are those of its first cell."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from pulse_utils import PulseError
from pulse_utils.notebook import start
from pulse_utils.runs import Experiment, predict
from pulse_utils.runs.settings import gather_parameters
from pulse_utils.study import save_study
from tests.support.notebooks import execute
from tests.support.studies import changed, with_only


@pytest.fixture
def mine(lean):
    """A study with one run in `out`."""
    study = changed(lean, {"name": "mine"}, sensing={})
    save_study(study, "mine")
    Experiment("mine", output_dir="out", seed=3, n_evaluated=3, max_surveys=1).run("callm", progress=False)
    return study


def test_the_agents_notebook_given_only_the_folder_runs_its_study_and_split(mine):
    experiment = execute("03", output_dir="out", max_surveys=1).variables["experiment"]
    assert experiment.split == Experiment("mine", seed=3, n_evaluated=3).split
    assert {(run.manifest.study, run.manifest.settings["seed"]) for run in experiment.runs()} == {("mine", 3)}
    assert len(experiment.runs()) == 2


def test_a_folder_gives_no_model_no_code_and_no_limit_on_surveys(mine, server):
    Path("out/parameters.yaml").write_text(f"{{model: paid, base_url: '{server.url}', extra_tools: 'a.py:b'}}")
    mark = Path("out/.study.json")
    mark.write_text(mark.read_text().replace('"seed"', '"model":"a.py:B","seed"'))
    settings = Experiment(output_dir="out").settings
    assert (settings.model, settings.extra_tools, settings.max_surveys) == ("offline", None, None)
    analysis = start({"output_dir": "out"})
    assert (analysis.settings.model, analysis.settings.extra_tools) == ("paid", None)
    with pytest.raises(PulseError, match="was only read from"):
        analysis.run()
    assert not server.requests


def other_answers(study):
    return changed(study, surveys=study.surveys.assign(pa=30 - study.surveys["pa"]))


def other_times(study):
    return changed(study, surveys=study.surveys.assign(time=study.surveys["time"] + pd.Timedelta(hours=1)))


@pytest.mark.parametrize(
    "other", [lambda _: "demo", other_answers, other_times, lambda one: changed(one, {"name": "b"})]
)
def test_another_study_is_refused_and_nothing_is_written(mine, other):
    before = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    with pytest.raises(PulseError, match="holds the results of another study"):
        Experiment(other(mine), output_dir="out")
    assert {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()} == before


def test_a_default_folder_refuses_another_study_of_its_name_at_the_first_write(mine):
    Experiment(mine, seed=3, max_surveys=1).run("callm", progress=False)
    assert Experiment(mine).settings.seed == 3
    other = Experiment(other_answers(mine))
    assert other.settings.seed == 0
    for write in (other.run, other.dry_run, lambda: other.save_baselines(pd.DataFrame())):
        with pytest.raises(PulseError, match="holds the results of another study"):
            write()


def test_a_study_stays_the_same_when_it_is_moved_or_written_again_by_hand_with_more_rows(mine):
    first_days = mine.surveys.groupby("participant_id").head(3)
    Experiment(changed(mine, surveys=first_days), output_dir="early", min_surveys=1).dry_run("callm")
    shutil.move("mine", "moved")
    for name in ("surveys", "participants"):
        pd.read_parquet(f"moved/{name}.parquet")[::-1].to_csv(f"moved/{name}.csv", index=False)
        Path(f"moved/{name}.parquet").unlink()
    for folder in ("early", "out"):
        Experiment("moved", output_dir=folder).dry_run("callm")
        assert len(Experiment(output_dir=folder).study.surveys) == len(mine.surveys)


def test_a_study_stays_the_same_when_an_item_goes_or_its_surveys_are_finished_later(mine):
    unfinished = changed(mine, surveys=mine.surveys.assign(pa=mine.surveys["pa"][:3], na=None))
    Experiment(unfinished, output_dir="early").dry_run("callm")
    for folder in ("early", "out"):
        for study in (mine, with_only(mine, ["na"], [])):
            assert Experiment(study, output_dir=folder).study is study


def test_the_first_runs_split_stands_and_none_asks_for_the_default(mine):
    Experiment(output_dir="out", seed=1, max_surveys=1).predictions(["struct_sense"], progress=False)
    assert Experiment(output_dir="out").settings.seed == 3
    assert Experiment(**gather_parameters([], [("output_dir", "out"), ("seed", "None")])).settings.seed == 0


def test_a_notebook_that_was_only_opened_leaves_the_folder_free(mine):
    start({"study": "demo", "output_dir": "new"})
    assert Experiment("mine", output_dir="new").split == Experiment("mine").split
    Experiment("mine", output_dir="new").dry_run("callm")
    assert Experiment(output_dir="new").study.config.name == "mine"


def test_one_prediction_needs_no_folder_of_its_own(mine):
    for study in (mine, other_answers(mine)):
        assert predict(study, "P001", "2025-01-05T12:00", "Fine.").status == "ok"
    assert len(list(Path("outputs/mine/cache").iterdir())) == 1


def test_one_prediction_leaves_the_folders_split_alone(mine):
    predict("mine", "P001", "2025-01-05T12:00", "Fine.", min_surveys=2, seed=9, output_dir="out")
    assert Experiment(output_dir="out").settings.seed == 3


FIRST = 'study = "demo"\noutput_dir = None\nmodel = "offline"\nmax_surveys = {}\nprecision = 0.5\nmy_own = 1'


def started(*cells):
    namespace = {"In": ["", *cells], "LogisticRegression": LogisticRegression}
    for cell in cells:
        exec(cell, namespace)
    return start(namespace).settings


def test_a_students_own_variables_are_no_parameters():
    settings = started(FIRST.format(2), "precision = 0.31\nmodel = LogisticRegression()", "seed = 7")
    assert (settings.precision, settings.model, settings.seed, settings.max_surveys) == (0.5, "offline", 0, 2)


def test_the_first_cell_counts_as_it_was_last_run_and_papermills_overrides_it():
    edited = FIRST.format("my_own + 2") + "\nmax_turns = 4"
    settings = started(FIRST.format(2), "model = 1", edited, "# Parameters\nprecision = 0.7")
    assert (settings.max_surveys, settings.max_turns, settings.precision) == (3, 4, 0.7)


def test_the_first_cell_may_have_a_branch_and_need_not_have_been_run_first():
    settings = started("log = None", FIRST.format(None) + "\nif my_own:\n    max_surveys = 2", "study = model = 1")
    assert (settings.study, settings.max_surveys) == ("demo", 2)


@pytest.mark.parametrize("name", ["dry_run", "shareable"])
def test_a_switch_that_protects_holds_wherever_it_is_set(name):
    assert getattr(started(FIRST.format(2), f"{name} = True"), name)
