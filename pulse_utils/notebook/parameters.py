"""Starting a notebook: its parameters, and one look for figures."""

import ast
import errno
from pathlib import Path
from typing import Any

import seaborn as sns
from IPython import get_ipython
from matplotlib import font_manager

from pulse_utils.agent.conditions import SWITCHES
from pulse_utils.errors import RESUMES, PulseError, show_warnings_plainly, why_stopped
from pulse_utils.files import keep_out_of_git
from pulse_utils.provenance import PARAMETERS
from pulse_utils.runs import Experiment
from pulse_utils.runs.settings import DEFAULTS, Settings
from pulse_utils.study.reading import read_yaml

# Labels may hold users' text, in which a dollar sign starts no formula.
FIGURES = {"text.parse_math": False, "axes.formatter.use_mathtext": False, "figure.dpi": 90, "grid.color": "0.9"}
# For Chinese and Japanese, which the usual fonts lack: Linux's, macOS's and Windows's.
MORE_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Hiragino Sans GB", "Microsoft YaHei")


def start(namespace: dict[str, Any]) -> Experiment:
    """The experiment that a notebook's parameters describe. Pass `globals()`.

    An analysis that is given `output_dir` and no `study` takes its other parameters from that folder.
    """
    fonts = ["sans-serif", *(name for name in MORE_FONTS if name in font_manager.get_font_names())]
    sns.set_theme(context="notebook", style="whitegrid", palette="colorblind", font=fonts, rc=FIGURES)
    if shell := get_ipython():
        shell.set_custom_exc((PulseError, KeyboardInterrupt, MemoryError, OSError), _without_traceback)
        show_warnings_plainly()
    # Papermill only warns of a misspelt parameter, so every name in the cell that it injected is checked.
    injected = [cell for cell in namespace.get("In", []) if cell.startswith("# Parameters\n")]
    assigned = {
        node.id
        for cell in injected
        for node in ast.walk(ast.parse(cell))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    # A notebook may import a function that has a parameter's name, as `features.effort` has.
    own = {name for name in Settings.model_fields if name in namespace and not callable(namespace[name])}
    for name in (assigned & set(Settings.model_fields) & set(namespace)) - own:
        raise PulseError(f"{name}: this notebook imports a function of that name. Take a new copy from `pulse init`.")
    changed = {name for name in own if namespace[name] != getattr(DEFAULTS, name)}
    given = {name: namespace[name] for name in sorted(changed | (assigned & set(namespace)))}
    stored = {} if "study" in given or "condition" in own else _stored_parameters(given, own)
    experiment = Experiment(**stored | given)
    experiment.only_reads = "model" in stored.keys() - given.keys()
    keep_out_of_git(experiment.output_dir)
    return experiment


def _stored_parameters(given: dict[str, Any], own: set[str]) -> dict[str, Any]:
    """Those that `pulse run` left in `output_dir`, as far as this analysis has them. None of them is ever run."""
    path = Path(given.get("output_dir") or "").expanduser() / PARAMETERS
    if not given.get("output_dir") or not path.is_file():
        return {}
    names = (own | set(SWITCHES) if "model" in own else own) - {"scheduler", "prompts", "extra_tools"}
    if given.keys() & {"n_evaluated", "folds"}:
        names -= {"n_evaluated", "folds"}
    return {name: value for name, value in read_yaml(path).items() if name in names}


def _without_traceback(shell: Any, kind: type, error: BaseException, traceback: Any, tb_offset: Any = None) -> None:
    if isinstance(error, OSError) and error.errno not in (errno.ENOSPC, errno.EDQUOT):
        shell.showtraceback((kind, error, traceback), tb_offset=tb_offset)
        return
    if not isinstance(error, PulseError):
        kind, error = PulseError, PulseError(f"{why_stopped(error)} {RESUMES}")
    shell.showtraceback((kind, error, None), exception_only=True)
