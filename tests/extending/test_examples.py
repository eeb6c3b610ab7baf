"""`docs/extending.md`, followed from top to bottom, and opening an analysis on the folder that it leaves."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

from pulse_utils import PulseError
from pulse_utils.cli import main
from pulse_utils.project import SHIPPED
from pulse_utils.runs import Run
from pulse_utils.scoring import contrast
from pulse_utils.study import save_study
from tests.support.notebooks import execute, without_kernels

PAGE = (SHIPPED / "docs/extending.md").read_text("utf-8")
FILES = re.findall(r"Save\sthis\sas\s`(.+?)`.*?```\w+\n(.*?)```", PAGE, re.DOTALL)


def test_the_three_examples_run_through_to_the_comparison(write, cohort, server, monkeypatch):
    without_kernels(monkeypatch)
    save_study(cohort, "study")
    assert [len(text.splitlines()) < 20 for _, text in FILES] == [True] * 3
    for name, text in FILES:
        write(name, text)
    for line in re.findall(r"^pulse (.*)", PAGE, re.MULTILINE):
        line = line.replace("check demo", "check study").replace("run ", "run -p study study -p n_evaluated 2 ", 1)
        line += f" -p base_url {server.url}" if "claude" in line else ""
        done = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert done.exit_code == 0, done.output

    assert yaml.safe_load(Path("outputs/demo/parameters.yaml").read_text())["run_name"] == "built_in"
    sent = str(server.requests)
    assert "unlocks between midnight and 05:00 in the last 3 nights" in sent
    assert f"You work on a study of {cohort.config.population}." in sent
    table = pd.read_csv("outputs/demo/tables/comparison.csv").query("target == 'pa_state'").set_index("run")
    assert table["differs"].fillna("").to_dict() == {
        "brief": "with system.md.jinja",
        "built_in": "",
        "last_answer": "model: last_answer.py:LastAnswer; with last_answer.py:LastAnswer",
        "late_unlocks": "with late_unlocks.py:late_unlocks",
    }
    assert set(table["n"]) == {4} and set(table["reference_run"]) == {"built_in"}
    assert table.loc["last_answer", "model"] == "last_answer.py:LastAnswer"
    prices = yaml.safe_load((SHIPPED / "params/models/claude.yaml").read_text())
    a_request = 100 * prices["price_input"] + 10 * prices["price_output"]
    a_request += 1000 * prices["price_cache_read"] + 50 * prices["price_cache_write"]
    assert table.loc["built_in", "cost_usd"] == pytest.approx(4 * 3 * a_request / 1e6)
    assert pd.isna(table.loc["last_answer", "cost_usd"])


def test_a_difference_is_paired_with_the_reference_that_is_named(write, experiment, cohort):
    for name, chance in {"yes": "1", "often": "float(past.at.minute > 20)"}.items():
        write(
            "mine.py", f"class Mine:\n def predict(_, past, diary): return dict.fromkeys(past.config.targets, {chance})"
        )
        experiment(model="mine.py:Mine", run_name=name, max_surveys=10 if name == "often" else 8).run()
    parameters = {"study": cohort, "min_surveys": 1, "output_dir": "out"}
    table = execute("09", **parameters, reference_run="yes").table("comparison", index_col=["run", "target"])
    rows = pd.concat(Run(f"out/runs/{name}").predictions().assign(system=name) for name in ("often", "yes"))
    (expected,) = contrast(rows.query("target == 'pa_state'"), "often", "yes", by="person").itertuples()
    found = table.sort_index().loc["often", "pa_state"]
    assert found["difference_pooled"] == pytest.approx(expected.ba - 0.5) != 0
    assert (found["n"], found["n_paired"], found["differs"]) == (20, 16, "changed mine.py:Mine")
    with pytest.raises(PulseError, match=r"reference_run: no is no run.* often, yes"):
        execute("09", **parameters, reference_run="no")


@pytest.mark.parametrize("is_own", [False, True])
def test_an_analysis_takes_its_parameters_from_the_folder_and_runs_nothing(write, cohort, server, monkeypatch, is_own):
    without_kernels(monkeypatch, "03")
    save_study(cohort, "study")
    write("mine.py", "open('ran', 'w').close()\nclass Mine:\n def predict(_, past, diary): return {}")
    model = "mine.py:Mine" if is_own else f"{server.settings['model']} -p base_url {server.url}"
    line = f"run -p study study -p output_dir out -p seed 3 -p max_surveys 1 -p condition callm -p model {model}"
    line += " -p n_evaluated 2"
    assert CliRunner().invoke(main, line.split(), catch_exceptions=False).exit_code == 0
    Path("ran").unlink(missing_ok=True)
    n_requests = len(server.requests)

    done = execute("05", output_dir="out")
    assert "There are 2 records of 1 conditions" in done.text and "Not run with this model" in done.text
    with pytest.raises(PulseError, match="only read from parameters"):
        done.variables["experiment"].run("auto_multi")
    assert len(server.requests) == n_requests and not Path("ran").exists()
