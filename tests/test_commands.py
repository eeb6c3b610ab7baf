"""The commands, in real processes and an empty folder, as a user runs them."""

import errno
import json
import os
import re
import subprocess
import sys

import nbformat
import pandas as pd
import pytest
from click.testing import CliRunner

from pulse_utils import PulseError, importers
from pulse_utils.agent import CONDITIONS
from pulse_utils.cli import main
from pulse_utils.project import SHIPPED, copy_project
from pulse_utils.runs import Experiment
from pulse_utils.study import save_study
from tests.support import notebooks
from tests.support.messages_server import investigate, reply, submit
from tests.support.notebooks import NOTEBOOKS, only_notebooks
from tests.support.processes import running
from tests.support.studies import changed

TWO = ("-p", "n_evaluated", 2)

pytestmark = pytest.mark.usefixtures("rough_fit")


@pytest.fixture
def command(tmp_path, cohort):
    save_study(cohort, tmp_path / "study")

    def run(line, *more, **environment):
        module, *arguments = line.replace("pulse", "pulse_utils", 1).split()
        arguments = [sys.executable, "-m", module, *arguments, *map(str, more)]
        return subprocess.run(
            arguments, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True, check=False
        )

    return run


@pytest.fixture
def quickly(tmp_path, cohort, monkeypatch):
    """A command in this process, which spares it the seconds that a new one takes to start."""
    save_study(cohort, tmp_path / "study")
    monkeypatch.chdir(tmp_path)
    return lambda line, *more: CliRunner().invoke(main, [*line.split()[1:], *map(str, more)], catch_exceptions=False)


def shown(path):
    cells = nbformat.read(path, as_version=4).cells
    return " ".join(str(output) for cell in cells for output in cell.get("outputs", []))


def test_pulse_run_scores_every_condition_in_an_empty_folder(quickly, cohort, tmp_path, monkeypatch):
    notebooks.with_few_kernels(monkeypatch, "03_agent_runs_auto_multi")  # nbval gives every notebook one.
    save_study(changed(cohort, sensing={"screen": cohort.sensing["screen"]}), tmp_path / "small")
    done = quickly("pulse run -f params/models/offline.yaml -p study small -p output_dir out -p max_surveys 4", *TWO)
    assert done.exit_code == 0, done.stderr
    assert "1 of 1 steps done" in done.stderr
    board = pd.read_csv(tmp_path / "out/tables/scoreboard.csv")
    assert set(board.groupby("system").size()) == {16}
    assert set(pd.read_csv(tmp_path / "out/tables/ablations.csv").iloc[:, 0]) == {
        "everything",
        "no_history",
        "no_sensing",
        "silent_day",
    }
    assert set(board.loc[board["model"] == "offline", "system"]) == set(CONDITIONS)
    assert {"sensing_xgboost", "text_tfidf", "last_answer"} < set(board.loc[board["model"] == "none", "system"])
    assert board[["n", "n_failed", "data"]].drop_duplicates().to_numpy().tolist() == [[8, 0, "demo (synthetic)"]]
    executed = list((tmp_path / "out/notebooks").glob("*.ipynb"))
    assert len(executed) == len(NOTEBOOKS) + len(CONDITIONS) - 5  # without 09, 10, 11 and 14
    index = (tmp_path / "out/index.html").read_text("utf-8")
    links = re.findall(r'href="(.+?)["#]', index)
    evidence = re.findall(r'<li><i>.*\n<a href="(.+?)#(.+?)"', index)
    assert 4 <= len(evidence) <= index.count("</span>\n<a href") <= 9
    assert all(f'id="{anchor}"' in (tmp_path / "out" / page).read_text("utf-8") for page, anchor in evidence)
    assert {f"notebooks/{path.stem}.html" for path in executed} | {"tables/table_7.csv"} < set(links)
    assert [link for link in links if not (tmp_path / "out" / link).is_file()] == []
    assert all("synthetic" in shown(path) and "not a language model" in shown(path) for path in executed)

    assert {path.suffix for path in tmp_path.glob("out/cache/**/*.*")} == {".parquet", ".jsonl"}
    assert quickly("pulse forget small --participant P001 --yes").exit_code == 0
    assert {path.name for path in (tmp_path / "out").rglob("*") if path.is_file()} == {".gitignore", ".study.json"}


def test_papermill_runs_a_condition_on_a_language_model_and_the_analysis_names_the_rest(command, server, tmp_path):
    copy_project(tmp_path)
    common = "-f params/models/claude.yaml -p study study -p max_surveys 2"
    analyse = f"papermill notebooks/04_factorial_analysis.ipynb 04.ipynb {common}"
    before = notebooks.execute("04", study=tmp_path / "study", output_dir=tmp_path / "outputs/demo", **server.settings)
    assert "Not run with this model: struct_sense, struct_multi, auto_sense, auto_multi" in before.text

    run = f"papermill notebooks/03_agent_runs.ipynb 03.ipynb -f params/conditions/auto_sense.yaml {common}"
    done = command(run, "-p", "base_url", server.url, *TWO)
    assert done.returncode == 0, done.stderr
    assert command(analyse).returncode == 0
    assert len(server.turns) == 2 * 2 * 2
    assert "Not run with this model: struct_sense, struct_multi, auto_multi, callm" in shown(tmp_path / "04.ipynb")


def test_a_dry_run_ends_in_one_plan_on_the_terminal_and_in_the_index(quickly, monkeypatch, tmp_path):
    notebooks.without_kernels(monkeypatch)
    said = quickly(
        "pulse run -p study study -p output_dir out -p dry_run true -f params/models/claude.yaml", *TWO
    ).stdout
    rows = re.findall(r"^ *(\w+) +[\d,]+ +[\d,]+ +[\d,]+ +\$([\d.]+) +\$[\d.]+ to \$", said, re.MULTILINE)
    assert [name for name, _ in rows] == [*CONDITIONS, "total"]
    assert sum(float(cost) for _, cost in rows[:-1]) == pytest.approx(float(rows[-1][1]), abs=0.03)
    page = (tmp_path / "out/dry_run/index.html").read_text("utf-8")
    assert f"<td>${rows[-1][1]}</td>" in page and "What drives the cost" in page


def test_the_comparison_sets_the_briefed_agents_cost_beside_the_papers(quickly, monkeypatch, server):
    notebooks.without_kernels(monkeypatch, "03")
    server.policy = lambda request: (
        reply(submit()) if "unless a tool" in str(request["messages"]) else investigate(request)
    )
    line = "pulse run -p study study -p output_dir out -p max_surveys 4 -f params/models/claude.yaml -p base_url"
    for condition in ("auto_multi", "auto_briefed"):
        assert quickly(line, server.url, "-f", f"params/conditions/{condition}.yaml", *TWO).exit_code == 0
    shown = notebooks.execute("09", output_dir="out")
    costs = shown.table("comparison").groupby("run")["cost_usd"].first()
    a_request = (100 * 2 + 1000 * 0.1 + 50 * 2.5 + 10 * 10) / 1e6
    assert list(costs) == pytest.approx([8 * 2 * a_request, 8 * 3 * a_request])
    assert "dollars for 1,000 surveys" in shown.text and "opening: briefing" in shown.text


def test_a_controls_switch_is_for_its_own_run_only(quickly, monkeypatch, server, tmp_path):
    only_notebooks(monkeypatch, "03", "07")
    notebooks.with_few_kernels(monkeypatch, "07_controls")
    common = "-f params/models/claude.yaml -p study study -p max_surveys 1"
    done = quickly(f"pulse run -f params/controls/no_memory.yaml {common} -p base_url", server.url, *TWO)
    assert done.exit_code == 0, done.stderr
    (analysis,) = tmp_path.glob("outputs/*/notebooks/07_controls.ipynb")
    assert "The controls are: agent without notes" in shown(analysis)
    assert "memory = False" not in analysis.read_text("utf-8")


def test_another_study_of_the_same_name_is_refused_before_it_writes_over_a_supplement(quickly, cohort, tmp_path):
    other = changed(cohort, surveys=cohort.surveys.assign(pa=30 - cohort.surveys["pa"]), sensing={})
    Experiment(other, n_evaluated=2, max_surveys=1, output_dir=tmp_path / "outputs/demo").run("callm")
    assert "the results of another study" in quickly("pulse run -p study study").stderr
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
def test_a_mistake_is_one_sentence_and_no_traceback(quickly, line, message):
    done = quickly(line)
    assert (done.exit_code, len(done.stderr.splitlines())) == (1, 1)
    assert message in done.stderr


def test_init_never_overwrites_a_changed_file(quickly, tmp_path):
    assert quickly("pulse init mine").exit_code == 0
    (tmp_path / "mine/params/models/local.yaml").write_text("model: mine")
    assert "exists and differs" in quickly("pulse init mine").stderr
    assert (tmp_path / "mine/params/models/local.yaml").read_text() == "model: mine"


def test_a_shareable_run_with_no_diaries_in_an_odd_folder_names_no_path_and_can_be_forgotten(
    quickly, monkeypatch, cohort, tmp_path
):
    only_notebooks(monkeypatch, "03")
    save_study(changed(cohort, surveys=cohort.surveys.assign(diary=""), sensing={}), tmp_path / "plain")
    out = tmp_path / "out {wave} {0} }"
    line = "pulse run -p shareable true -p min_surveys 1 -p n_evaluated 5 -p max_surveys 1 -p region eu -p study"
    done = quickly(line, tmp_path / "plain", "-p", "output_dir", out)
    assert done.exit_code == 0, done.stderr
    assert "Skipping struct_multi, auto_multi, callm: they read the diary of the moment" in done.stderr
    assert "WARNING: The offline model does not use region." in done.stderr
    assert sorted(path.name for path in out.glob("runs/*")) == ["auto_sense-offline", "struct_sense-offline"]
    assert [
        path for path in [*out.glob("notebooks/*"), out / "index.html"] if tmp_path.name in path.read_text("utf-8")
    ] == []

    assert quickly("pulse forget plain --participant P001 --yes").exit_code == 0
    assert {path.name for path in out.rglob("*") if path.is_file()} == {".gitignore", ".study.json"}


def test_a_notebook_of_ones_own_runs_in_this_folder_and_shares_no_id(quickly, monkeypatch, tmp_path):
    first = nbformat.v4.new_code_cell(
        'output_dir = "../elsewhere"\nshareable = False', metadata={"tags": ["parameters"]}
    )
    code = [
        "from pulse_utils.notebook import *\nexperiment = start(globals())",
        'say("P003 is sad.")',
        'say("8 people.")',
    ]
    code.append('finding(experiment, 1, "Who?", "It is P003.")')
    nbformat.write(
        nbformat.v4.new_notebook(cells=[first, *map(nbformat.v4.new_code_cell, code)]),
        mine := tmp_path / "15_mine.ipynb",
    )
    monkeypatch.setattr("pulse_utils.supplement.jobs.project_files", lambda *_: {mine.stem: mine})
    assert quickly("pulse run -p study study -p shareable true -p folds 2 -p min_surveys 1").exit_code == 0
    pages = "".join(path.read_text("utf-8") for path in tmp_path.glob("outputs/demo/**/*.html"))
    assert "8 people." in pages and pages.count("it names a participant") == 2
    assert "P003" not in shown(tmp_path / "outputs/demo/notebooks/15_mine.ipynb")
    assert not (tmp_path.parent / "elsewhere").exists()


def test_an_analysis_of_a_folder_that_is_not_there_is_refused_and_is_not_of_the_demo(tmp_path):
    with pytest.raises(PulseError, match="output_dir: there is no folder"):
        notebooks.execute("04", output_dir=tmp_path / "mistyped")


def test_printing_survives_a_console_that_is_not_utf_8(command, cohort, tmp_path):
    save_study(changed(cohort, {"name": "気分 🙂"}, sensing={}), tmp_path / "other")
    checked = command("pulse check other --surveys 1", PYTHONIOENCODING="cp1252")
    assert (checked.returncode, checked.stderr) == (0, "")
    predicted = command("pulse predict other --participant P001 --at 2025-01-05T12:00", PYTHONIOENCODING="cp437")
    assert json.loads(predicted.stdout)["data"] == "気分 🙂 (synthetic)"


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "No space left on device"),
        (MemoryError(), "ran out of memory"),
        (KeyboardInterrupt(), "Stopped"),
    ],
)
def test_a_command_that_cannot_go_on_says_what_was_kept(tmp_path, monkeypatch, fault, said):
    def fail(*_):
        raise fault

    monkeypatch.setattr(importers, "open_folder", fail)
    done = CliRunner().invoke(main, ["import", "aware", str(tmp_path), str(tmp_path / "new")])
    assert re.fullmatch(f"Error: .*{said}.* The study holds all of this import or none of it.*\\n", done.output)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("raise MemoryError", "ran out of memory"),
        ("raise OSError(28, 'No space left on device')", "No space left on device"),
        ("import os; os.kill(os.getpid(), 9)", "for lack of memory"),
        ("import os, time; os.kill(os.getppid(), 2); time.sleep(60)", "Stopped, as you asked"),
    ],
)
def test_a_notebook_that_cannot_go_on_ends_in_a_sentence(cohort, tmp_path, code, said):
    save_study(cohort, tmp_path / "study")
    notebook = nbformat.read(NOTEBOOKS[0], 4)
    notebook.cells = [notebook.cells[1], nbformat.v4.new_code_cell(code)]
    (tmp_path / "notebooks").mkdir()
    nbformat.write(notebook, tmp_path / "notebooks" / NOTEBOOKS[0].name)
    with running("from pulse_utils.cli import main; main(['run', '-p', 'study', 'study'])", tmp_path) as process:
        process.join(120)
    errors = (tmp_path / "stderr.txt").read_text("utf-8")
    assert process.exitcode == 1
    assert re.search(f"{said}.* Finished surveys are kept, and running again resumes.$", errors)
    assert "Traceback" not in errors


def test_pages_only_leaves_no_executed_copy_and_no_dead_link(quickly, tmp_path, monkeypatch):
    notebooks.with_few_kernels(monkeypatch)
    only_notebooks(monkeypatch, "01")
    assert quickly("pulse run -p study study -p output_dir out --pages-only").exit_code == 0
    assert [path.name for path in (tmp_path / "out/notebooks").iterdir()] == ["01_data_audit.html"]
    links = re.findall(r'href="(.+?)["#]', (tmp_path / "out/index.html").read_text("utf-8"))
    assert "notebooks/01_data_audit.html" in links
    assert [link for link in links if not (tmp_path / "out" / link).is_file()] == []
