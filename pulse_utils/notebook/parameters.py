"""Starting a notebook: its parameters, and one look for figures."""

import ast
import errno
from contextlib import suppress
from pathlib import Path
from typing import Any

import seaborn as sns
from IPython import get_ipython
from matplotlib import font_manager

from pulse_utils.errors import RESUMES, PulseError, show_warnings_plainly, why_stopped
from pulse_utils.runs import Experiment
from pulse_utils.runs.output import DATA_AND_SPLIT, PARAMETERS
from pulse_utils.runs.settings import DEFAULTS, Parameters, Settings
from pulse_utils.study.reading import read_yaml

INJECTED = "# Parameters\n"  # begins the cell that papermill adds
# Labels may hold users' text, in which a dollar sign starts no formula.
FIGURES = {"text.parse_math": False, "axes.formatter.use_mathtext": False, "figure.dpi": 90, "grid.color": "0.9"}
# For Chinese and Japanese, which the usual fonts lack: Linux's, macOS's and Windows's.
MORE_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Hiragino Sans GB", "Microsoft YaHei")


def start(namespace: dict[str, Any]) -> Experiment:
    """The experiment that a notebook's parameters describe. Pass `globals()` as the `namespace`.

    They are those of its first cell, and those that papermill injects. An analysis that is given `output_dir` and no
    `study` also takes the model, and the like, from what `pulse run` left there.
    """
    fonts = ["sans-serif", *(name for name in MORE_FONTS if name in font_manager.get_font_names())]
    sns.set_theme(context="notebook", style="whitegrid", palette="colorblind", font=fonts, rc=FIGURES)
    if shell := get_ipython():
        shell.set_custom_exc((PulseError, KeyboardInterrupt, MemoryError, OSError), _without_traceback)
        show_warnings_plainly()
    own, injected = _parameters_in(namespace)
    given = {name: value for name, value in own.items() if value != getattr(DEFAULTS, name)} | injected
    given |= {name: True for name in ("shareable", "dry_run") if namespace.get(name) is True}  # wherever they are set
    stored = {} if "study" in given or "condition" in own else _left_by_pulse_run(given)
    experiment = Experiment(**stored | given)
    experiment.only_reads = "model" in stored.keys() - given.keys()
    experiment.claim()
    return experiment


def _parameters_in(namespace: dict[str, Any]) -> tuple[Parameters, Parameters]:
    """Those of the first cell, as it was last run, and all that papermill injected, which only warns of a typing error.

    A later cell may use a parameter's name for something else, so the values are read from the cells themselves.
    """
    own: Parameters = {}
    injected: Parameters = {}
    for cell in namespace.get("In", []):
        with suppress(SyntaxError):
            lines = [line for line in ast.parse(cell).body if _assigned_in(line) & Settings.model_fields.keys()]
            names = set().union(*map(_assigned_in, lines))
            if cell.startswith(INJECTED):
                exec(cell, {}, injected)
            elif 2 * len(names & own.keys()) > len(own) or (names and not own):
                values = dict(namespace)
                exec(compile(ast.Module(lines, []), "the first cell", "exec"), values)
                own = {name: values[name] for name in names & Settings.model_fields.keys()}
    # Outside a kernel there are no cells to go by.
    return own or {name: namespace[name] for name in Settings.model_fields if name in namespace}, injected


def _assigned_in(line: ast.stmt) -> set[str]:
    targets = line.targets if isinstance(line, ast.Assign) else [line.target] if isinstance(line, ast.AnnAssign) else []
    return {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}


def _left_by_pulse_run(given: Parameters) -> Parameters:
    """Without the data and split, which the experiment takes for itself, and without anything that could be run."""
    path = Path(given.get("output_dir") or "").expanduser() / PARAMETERS
    stored = read_yaml(path) if given.get("output_dir") and path.is_file() else {}
    left_out = {*DATA_AND_SPLIT, "scheduler", "prompts", "extra_tools", "run_name", "repeat", "retry_failed"}
    return {name: value for name, value in stored.items() if name in Settings.model_fields.keys() - left_out}


def _without_traceback(shell: Any, kind: type, error: BaseException, traceback: Any, tb_offset: Any = None) -> None:
    if isinstance(error, OSError) and error.errno not in (errno.ENOSPC, errno.EDQUOT):
        shell.showtraceback((kind, error, traceback), tb_offset=tb_offset)
        return
    if not isinstance(error, PulseError):
        kind, error = PulseError, PulseError(f"{why_stopped(error)} {RESUMES}")
    shell.showtraceback((kind, error, None), exception_only=True)
