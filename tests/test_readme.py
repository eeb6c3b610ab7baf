"""The README shows what PULSE really gave, and the manual's index is complete."""

import io
import re
import runpy

import nbformat
import pandas as pd
from PIL import Image

from pulse_utils.project import SHIPPED

README = (SHIPPED / "README.md").read_text("utf-8")


def test_the_investigation_is_the_first_notebooks_which_nbval_runs_afresh():
    cells = nbformat.read(SHIPPED / "notebooks/00_start_here.ipynb", 4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    shown = "\n".join(output.get("text") or output["data"].get("text/plain", "") for output in outputs)
    (excerpt,) = re.findall(r"```text\n(.*?)```", README, re.DOTALL)
    lines = [line.strip().removesuffix(" ...") for line in excerpt.splitlines()]
    assert [line for line in lines if line not in shown] == []

    rows = re.findall(r"^\| (?:Predicted|Answered) (.*)", README, re.MULTILINE)
    predicted, answered = ([int(word == "yes") for word in re.findall("yes|no", row)] for row in rows)
    targets = ["high positive affect", "high negative affect", "high desire for support", "availability"]
    for target, prediction, truth in zip(targets, predicted, answered, strict=True):
        assert re.search(rf"^{target} +{prediction} +{truth}$", shown, re.MULTILINE)


def test_the_figure_was_drawn_from_todays_tables():
    accuracies = runpy.run_path(str(SHIPPED / "docs/figures/draw_results.py"))["accuracies"]
    with Image.open(SHIPPED / "docs/figures/results.png") as figure:
        drawn = pd.read_csv(io.StringIO(figure.info["Description"]), index_col=0)
    assert drawn["study"].nunique() == 5
    assert drawn.to_dict() == accuracies().to_dict(), "Run `make figure`."


def test_the_readmes_results_are_those_of_the_results_page():
    figures = set(re.findall(r"(?<!\d)-?\.\d{3}\b", README))
    assert figures
    assert figures <= set(re.findall(r"-?\.\d{3}\b", (SHIPPED / "docs/results.md").read_text("utf-8")))


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\(([\w-]+\.md)\)", (SHIPPED / "docs/README.md").read_text("utf-8"))
    assert {page.name for page in SHIPPED.glob("docs/*.md")} - set(listed) == {"README.md"}


def test_the_architecture_opens_with_a_short_example_that_runs(capsys):
    code = re.search(r"```python\n(.*?)```", (SHIPPED / "docs/architecture.md").read_text("utf-8"), re.DOTALL)[1]
    assert code.count("\n") < 25 and "Experiment" not in code
    exec(code, variables := {})
    assert (variables["record"].status, variables["record"].calls[0].tool) == ("ok", "get_daily_summary")
    assert variables["record"].calls[0].result in capsys.readouterr().out
