"""Running a notebook in this process, which spares each test a kernel's start."""

import atexit
import html
import re
import warnings
from base64 import b64encode
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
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
from pulse_utils.scoring import resampling
from pulse_utils.supplement import execute as supplement
from pulse_utils.supplement import kernels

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

    @property
    def needs(self):
        """What its sections that were left out need."""
        return {output.metadata["needs"] for output in self.outputs if "needs" in output.metadata}

    def table(self, name, **options):
        return pd.read_csv(self.variables["experiment"].output_dir / "tables" / f"{name}.csv", **options)


def quick_figures():
    """A figure is drawn once and small, which still shows any warning. nbval draws them in full."""
    save = Figure.savefig
    return patch.object(Figure, "savefig", lambda figure, file, **_: save(figure, file, format="png", dpi=30))


def few_resamples():
    """The bootstrap has its own tests."""
    draw = resampling._resampled_sums
    return patch.object(resampling, "_resampled_sums", lambda parts, n, seed: draw(parts, min(n, 500), seed))


@cache
def _stored(path):
    return nbformat.read(path, 4)


def execute(number, *more_cells, **parameters):
    """PULSE's notebook of that `number`, and then any `more_cells` of code."""
    (path,) = (path for path in NOTEBOOKS if path.name.startswith(number))
    notebook = deepcopy(_stored(path))
    notebook.cells += map(nbformat.v4.new_code_cell, more_cells)
    return run_cells(notebook, parameters)


def run_cells(notebook, parameters):
    """Each cell gets its outputs. A reader would see any warning, so one fails the test.

    statsmodels collects garbage at every Holm correction, which takes a second in a process that holds many studies.
    """
    plt.switch_backend("agg")
    variables, outputs, printed = {}, [], ""
    shell = InteractiveShell.instance(user_ns=variables, config=Config(HistoryManager={"enabled": False}))
    atexit.unregister(shell.atexit_operations)  # Or it would be kept to the end, and then collect everyone's garbage.
    try:
        with quick_figures(), few_resamples(), patch("gc.collect"), warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("default")
            warnings.filterwarnings("ignore", category=DeprecationWarning)
            for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
                with capture_output() as shown:
                    result = shell.run_cell(cell.source)
                    result.raise_error()
                    if result.result is not None:
                        display(result.result)
                if any(tag.endswith("parameters") for tag in cell.metadata.get("tags", [])):
                    variables.update(parameters)
                outputs, printed = outputs + shown.outputs, printed + shown.stdout
                cell.outputs = [nbformat.from_dict(_as_stored(output)) for output in shown.outputs]
    finally:
        InteractiveShell.clear_instance()
    assert not warned, [f"{warning.filename}:{warning.lineno}: {warning.message}" for warning in warned]
    texts = [output.data.get("text/html", html.escape(output.data.get("text/plain", ""))) for output in outputs]
    return Executed(dict(variables), "\n".join([*texts, html.escape(printed)]), outputs)


def _as_stored(output):
    data = {kind: b64encode(one).decode() if isinstance(one, bytes) else one for kind, one in output.data.items()}
    return {"output_type": "display_data", "data": data, "metadata": output.metadata or {}}


def _in_this_process(monkeypatch, work):
    def execute_all(jobs, _n_kernels, keep):
        done = []
        while job := next((job for job in jobs if job not in done and set(job.after) <= set(done)), None):
            work(job, keep)
            done.append(job)
        assert len(done) == len(jobs)

    monkeypatch.setattr(supplement, "execute_all", execute_all)


def with_few_kernels(monkeypatch, *names):
    """`pulse run` starts a kernel only for these copies. The others run here."""

    def work(job, keep):
        if job.name in names:
            return kernels.execute_all([replace(job, after=[])], 1, keep)
        run_cells(job.notebook, job.parameters or {})
        return keep(job)

    _in_this_process(monkeypatch, work)


def without_kernels(monkeypatch, *numbers):
    """`pulse run` executes its notebooks in this process, or only those with these numbers. It stores no copies."""
    _in_this_process(
        monkeypatch, lambda job, _: job.name.startswith(numbers or "") and run_cells(job.notebook, job.parameters or {})
    )


def only_notebooks(monkeypatch, *numbers):
    paths = {path.stem: path for path in NOTEBOOKS if path.name.startswith(numbers)}
    monkeypatch.setattr("pulse_utils.supplement.jobs.project_files", lambda *_: paths)
