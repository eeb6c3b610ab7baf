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
from pulse_utils.notebook.sections import LeftOut, watch_sections
from pulse_utils.runs import Experiment
from pulse_utils.runs.output import PARAMETERS, left_open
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
        shell.set_custom_exc((PulseError, LeftOut, KeyboardInterrupt, MemoryError, OSError), _without_traceback)
        show_warnings_plainly()
        watch_sections(shell)
    own, injected = _parameters_in(namespace)
    given = {name: value for name, value in own.items() if value != getattr(DEFAULTS, name)} | injected
    given |= {name: True for name in ("shareable", "dry_run") if namespace.get(name) is True}  # wherever they are set
    folder = given.get("output_dir")
    if folder and not {"study", "output_dirs"} & {*own, *given} and not Path(folder).expanduser().is_dir():
        raise PulseError(f"output_dir: there is no folder {Path(folder).absolute()}. Name that of a `pulse run`.")
    stored = {} if "study" in given or "condition" in own else _left_by_pulse_run(given)
    experiment = Experiment(**stored | given)
    experiment.only_reads = "model" in stored
    experiment.claim()
    return experiment


def _parameters_in(namespace: dict[str, Any]) -> tuple[Parameters, Parameters]:
    """Those of the first cell, and all that papermill injected, since it only warns of a typing error.

    A kernel knows only the cells that it ran, in any order. The first is the one that sets `study` or `output_dir`,
    `shareable` if any does, and the most parameters, as it was last run. Its values are read from it, since a later
    cell may reuse a name.
    """
    known, cells, injected = Settings.model_fields.keys(), [], Parameters()
    for source in namespace.get("In", []):
        with suppress(SyntaxError):
            cell = ast.parse(source)
            if source.startswith(INJECTED):
                injected |= _values_in(cell, _assigned_in(cell), namespace)
            elif _assigned_in(cell) & {"study", "output_dir"}:
                cells.append((cell, _assigned_in(cell) & known))
    if not cells:  # as outside a kernel
        return {name: namespace[name] for name in known if name in namespace}, injected
    cells = [(cell, names) for cell, names in cells if "shareable" in names] or cells
    most = max(len(names) for _, names in cells)
    first, names = [(cell, names) for cell, names in cells if 2 * len(names) > most][-1]
    return _values_in(first, names, namespace), injected


def _assigned_in(code: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(code) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _values_in(cell: ast.Module, names: set[str], namespace: dict[str, Any]) -> Parameters:
    """Only the lines that set these names are run again."""
    lines, values = [line for line in cell.body if _assigned_in(line) & names], Parameters()
    exec(compile(ast.Module(lines, []), "the parameters' cell", "exec"), dict(namespace), values)
    return {name: value for name, value in values.items() if name in names}


def _left_by_pulse_run(given: Parameters) -> Parameters:
    """Without anything that could be run, or that is for one run. The folder's mark knows best where the study is."""
    path = Path(given.get("output_dir") or "").expanduser() / PARAMETERS
    stored = read_yaml(path) if given.get("output_dir") and path.is_file() else {}
    taken = Settings.model_fields.keys() - {"study", "scheduler", "prompts", "extra_tools", "run_name", "repeat"}
    taken -= {"run_silence"}  # Leave to pay is given each time.
    return left_open({name: value for name, value in stored.items() if name in taken}, given)


def _without_traceback(shell: Any, kind: type, error: BaseException, traceback: Any, tb_offset: Any = None) -> None:
    if isinstance(error, LeftOut):
        return
    if isinstance(error, OSError) and error.errno not in (errno.ENOSPC, errno.EDQUOT):
        shell.showtraceback((kind, error, traceback), tb_offset=tb_offset)
        return
    if not isinstance(error, PulseError):
        kind, error = PulseError, PulseError(f"{why_stopped(error)} {RESUMES}")
    shell.showtraceback((kind, error, None), exception_only=True)
