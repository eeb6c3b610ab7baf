"""Running a notebook in this process, which spares each test a kernel's start."""

import html
import re
import warnings
from dataclasses import dataclass
from unittest.mock import patch

import matplotlib.pyplot as plt
import nbformat
import pandas as pd
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from IPython.utils.capture import capture_output
from matplotlib.figure import Figure
from traitlets.config import Config

from pulse_utils.project import SHIPPED
from pulse_utils.supplement import execute as supplement

NOTEBOOKS = sorted(SHIPPED.glob("notebooks/*.ipynb"))


@dataclass
class Executed:
    variables: dict
    markup: str
    outputs: list

    @property
    def text(self):
        return html.unescape(re.sub("<[^>]+>", "", self.markup))

    @property
    def findings(self):
        found = [output.metadata["finding"] for output in self.outputs if "finding" in output.metadata]
        return {one["question"]: one["answer"] for one in found}

    def table(self, name, **options):
        return pd.read_csv(self.variables["experiment"].output_dir / "tables" / f"{name}.csv", **options)


def quick_figures():
    """A figure is drawn once and small, which still shows any warning. nbval draws them in full."""
    save = Figure.savefig
    return patch.object(Figure, "savefig", lambda figure, file, **_: save(figure, file, format="png", dpi=30))


def execute(number, **parameters):
    """A reader would see any warning, so one fails the test."""
    (path,) = (path for path in NOTEBOOKS if path.name.startswith(number))
    plt.switch_backend("agg")
    variables = {}
    shell = InteractiveShell.instance(user_ns=variables, config=Config(HistoryManager={"enabled": False}))
    try:
        with quick_figures(), capture_output() as shown, warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("default")
            warnings.filterwarnings("ignore", category=DeprecationWarning)
            for cell in nbformat.read(path, 4).cells:
                if cell.cell_type == "code":
                    result = shell.run_cell(cell.source)
                    result.raise_error()
                    if result.result is not None:
                        display(result.result)
                    if "parameters" in cell.metadata.get("tags", []):
                        variables.update(parameters)
    finally:
        InteractiveShell.clear_instance()
    assert not warned, [f"{warning.filename}:{warning.lineno}: {warning.message}" for warning in warned]
    outputs = [output.data.get("text/html", html.escape(output.data.get("text/plain", ""))) for output in shown.outputs]
    return Executed(dict(variables), "\n".join([*outputs, html.escape(shown.stdout)]), shown.outputs)


def with_few_kernels(monkeypatch, *names):
    """`pulse run` starts a kernel only for these copies. The others run here, with all they show in one cell."""
    in_a_kernel = supplement._execute

    def either(notebook, copy, parameters):
        if copy.stem in names:
            return in_a_kernel(notebook, copy, parameters)
        stored = nbformat.read(notebook, 4)
        cells = [cell for cell in stored.cells if cell.cell_type == "code"]
        for cell in cells:
            cell.outputs = []
        shown = execute(notebook.name[:2], **parameters).outputs
        cells[0].outputs = [nbformat.v4.new_output("display_data", one.data, metadata=one.metadata) for one in shown]
        nbformat.write(stored, copy)
        return None

    monkeypatch.setattr(supplement, "_execute", either)


def without_kernels(monkeypatch, *numbers):
    """`pulse run` executes its notebooks in this process, or only those with these numbers. It stores no outputs."""

    def in_process(notebook, copy, parameters):
        if notebook.name.startswith(numbers or ""):
            execute(notebook.name[:2], **parameters)

    monkeypatch.setattr(supplement, "_execute", in_process)
