"""The commands, in real processes and an empty folder, as a user runs them."""

import json
import re
import subprocess
import sys

import nbformat
import pandas as pd
import pytest

from pulse_utils.agent import CONDITIONS
from pulse_utils.project import SHIPPED
from pulse_utils.runs import Experiment
from pulse_utils.study import save_study
from tests.support.notebooks import NOTEBOOKS
from tests.support.studies import changed


@pytest.fixture
def command(tmp_path, cohort):
    save_study(cohort, tmp_path / "study")

    def run(line, *more):
        module, *arguments = line.replace("pulse", "pulse_utils", 1).split()
        arguments = [sys.executable, "-m", module, *arguments, *map(str, more)]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def shown(path):
    cells = nbformat.read(path, as_version=4).cells
    return " ".join(str(output) for cell in cells for output in cell.get("outputs", []))


def test_pulse_run_scores_every_condition_in_an_empty_folder(command, tmp_path):
    done = command("pulse run -f params/models/offline.yaml -p study study -p output_dir out -p max_surveys 4")
    assert done.returncode == 0, done.stderr
    assert "auto_multi: 100%" in done.stderr
    board = pd.read_csv(tmp_path / "out/tables/scoreboard.csv")
    assert set(board.groupby("system").size()) == {16}
    assert set(pd.read_csv(tmp_path / "out/tables/ablations.csv").iloc[:, 0]) == {
        "everything",
        "no_history",
        "no_peers",
    }
    assert set(board.loc[board["model"] == "offline", "system"]) == set(CONDITIONS)
    assert {"sensing_xgboost", "text_tfidf", "last_answer"} < set(board.loc[board["model"] == "none", "system"])
    assert board[["n", "n_failed", "data"]].drop_duplicates().to_numpy().tolist() == [[8, 0, "demo (synthetic)"]]
    notebooks = list((tmp_path / "out/notebooks").glob("*.ipynb"))
    assert len(notebooks) == len(NOTEBOOKS) + len(CONDITIONS) - 1
    links = re.findall(r'href="(.+?)"', (tmp_path / "out/index.html").read_text("utf-8"))
    assert {f"notebooks/{path.stem}.html" for path in notebooks} | {"tables/table_7.csv"} < set(links)
    assert [link for link in links if not (tmp_path / "out" / link).is_file()] == []
    assert all("synthetic" in shown(path) and "not a language model" in shown(path) for path in notebooks)


def test_papermill_runs_a_condition_on_a_language_model_and_the_analysis_names_the_rest(command, server, tmp_path):
    assert command("pulse init .").returncode == 0
    common = "-f params/models/claude.yaml -p study study -p max_surveys 2"
    analyse = f"papermill notebooks/04_factorial_analysis.ipynb 04.ipynb {common}"
    assert command(analyse).returncode == 0
    assert "Not run with this model: struct_sense, struct_multi, auto_sense, auto_multi" in shown(tmp_path / "04.ipynb")

    run = f"papermill notebooks/03_agent_runs.ipynb 03.ipynb -f params/conditions/auto_sense.yaml {common}"
    done = command(run, "-p", "base_url", server.url)
    assert done.returncode == 0, done.stderr
    assert command(analyse).returncode == 0
    assert len(server.turns) == 2 * 2 * 2
    assert "Not run with this model: struct_sense, struct_multi, auto_multi, callm" in shown(tmp_path / "04.ipynb")


def test_a_controls_switch_is_for_its_own_run_only(command, server, tmp_path):
    assert command("pulse init .").returncode == 0
    for notebook in tmp_path.glob("notebooks/*.ipynb"):
        if not notebook.name.startswith(("03", "07")):
            notebook.write_text(nbformat.writes(nbformat.v4.new_notebook(metadata=nbformat.read(notebook, 4).metadata)))
    common = "-f params/models/claude.yaml -p study study -p max_surveys 1"
    done = command(f"pulse run -f params/controls/no_memory.yaml {common} -p base_url", server.url)
    assert done.returncode == 0, done.stderr
    (analysis,) = tmp_path.glob("outputs/*/notebooks/07_controls.ipynb")
    assert "The controls are: no_memory" in shown(analysis)
    assert "memory = False" not in analysis.read_text("utf-8")


def test_another_study_of_the_same_name_is_refused_before_it_writes_over_a_supplement(command, cohort, tmp_path):
    Experiment(changed(cohort, sensing={}), max_surveys=1, output_dir=tmp_path / "outputs/demo").run("callm")
    assert "the data changed" in command("pulse run -p study study").stderr
    assert not (tmp_path / "outputs/demo/notebooks").exists()


def test_pulse_predict_prints_json_and_nothing_else(command):
    done = command("pulse predict study --participant P001 --at 2025-01-05T12:00 --diary", "A lovely day.")
    found = json.loads(done.stdout)
    assert (found["condition"], found["data"], len(found["prediction"])) == ("auto_multi", "demo (synthetic)", 16)
    assert "not a language model" in found["reasoning"]


def test_papermill_fails_on_a_misspelt_parameter(command):
    done = command("papermill", SHIPPED / "notebooks/03_agent_runs.ipynb", "out.ipynb", "-p", "max_survey", 1)
    assert done.returncode != 0
    assert "Did you mean max_surveys?" in done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pulse run -p study nowhere", "nowhere: there is no study.yaml here"),
        ("pulse import studentlife study new", "there is no EMA/response folder here"),
        ("pulse predict study --participant P1 --at 2024-03-05T12:00", "no participant 'P1'"),
        ("pulse run -p study study -p controls no_peer", "Did you mean no_peers?"),
        ("pulse serve study --participant P001 --at noon", "'noon' is not an ISO 8601"),
    ],
)
def test_a_mistake_is_one_sentence_and_no_traceback(command, line, message):
    done = command(line)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert message in done.stderr


def test_init_never_overwrites_a_changed_file(command, tmp_path):
    assert command("pulse init mine").returncode == 0
    (tmp_path / "mine/params/models/local.yaml").write_text("model: mine")
    assert "exists and differs" in command("pulse init mine").stderr
    assert (tmp_path / "mine/params/models/local.yaml").read_text() == "model: mine"
