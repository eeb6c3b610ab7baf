"""Every notebook through papermill, and the agent's once for each condition."""

import logging
import sys
from pathlib import Path
from typing import Any

import nbformat
import papermill
import zmq
from nbconvert.preprocessors import CoalesceStreamsPreprocessor
from traitlets.config import Config

from pulse_utils.agent import CONDITIONS
from pulse_utils.agent.conditions import CONTROLLING, DEFINING, control_files
from pulse_utils.errors import PulseError
from pulse_utils.notebook import banner
from pulse_utils.project import project_files
from pulse_utils.runs import Experiment
from pulse_utils.runs.arm import Arm
from pulse_utils.runs.parameters.settings import ANALYSIS_SETTINGS
from pulse_utils.study.reading import read_yaml
from pulse_utils.supplement.pages import write_pages

AGENT_RUNS = "03_agent_runs"
ONE_RUN_ONLY = {"condition", "run_name", *DEFINING, *CONTROLLING}
PUBLISHED = ("index.html", "notebooks/**/*", "tables/**/*", "figures/**/*")


def run_notebooks(parameters: dict[str, Any]) -> Path:
    """Execute the notebooks into `OUTPUT_DIR/notebooks`, render them, and return `OUTPUT_DIR`."""
    if "condition" not in parameters and (needless := sorted(ONE_RUN_ONLY & set(parameters))):
        raise PulseError(f"{needless[0]} belongs to one condition, and all five would run. Set condition, or drop it.")
    conditions = [parameters["condition"]] if "condition" in parameters else list(CONDITIONS)
    output_dir, heading = _checked(parameters, conditions)
    notebooks = dict(sorted(project_files("notebooks", "[0-9][0-9]_*.ipynb").items()))
    is_dry = parameters.get("dry_run")
    into = output_dir / "dry_run" if is_dry else output_dir  # It must not replace a real run's supplement.
    if parameters.get("shareable") and not is_dry:
        _prepare_to_share(output_dir, list(notebooks.values()))
    (into / "notebooks").mkdir(parents=True, exist_ok=True)
    control = control_files().get(conditions[0])  # What makes it a control is not for the other conditions.
    own = ONE_RUN_ONLY | set(read_yaml(control) if control else ())
    shared = {name: value for name, value in parameters.items() if name not in own}
    # All of them, since an older copy of the notebook must not send what dry_run or a budget forbids.
    for_runs = {name: value for name, value in parameters.items() if name not in ANALYSIS_SETTINGS}
    repeat = f"_repeat_{parameters['repeat']}" if parameters.get("repeat", 1) > 1 else ""
    for name, notebook in notebooks.items():
        if name == AGENT_RUNS:
            for condition in conditions:
                copy = into / "notebooks" / f"{name}_{parameters.get('run_name', condition + repeat)}.ipynb"
                _execute(notebook, copy, for_runs | {"condition": condition})
        elif "run_name" not in parameters and not is_dry:  # The others know runs by their default names only.
            takes = papermill.inspect_notebook(notebook)
            _execute(
                notebook, into / "notebooks" / notebook.name, {name: shared[name] for name in shared if name in takes}
            )
    write_pages(into, heading)
    return into


def _checked(parameters: dict[str, Any], conditions: list[str]) -> tuple[Path, str]:
    """The output folder and the banner. A bad study, condition or folder is found before anything is written."""
    experiment = Experiment(**parameters)
    for condition in conditions:
        arm = Arm(experiment, experiment.condition(condition))
        if not experiment.settings.dry_run:
            arm.check()
    return experiment.output_dir, str(banner(experiment).data)


def _prepare_to_share(output_dir: Path, notebooks: list[Path]) -> None:
    """What an earlier command left in the supplement may be personal, so it moves to `earlier/`."""
    for notebook in notebooks:
        if "shareable" not in papermill.inspect_notebook(notebook):
            raise PulseError(
                f"{notebook}: shareable is set, but this notebook has no such parameter, and may show personal data. "
                "Add the parameter and heed it, or move the notebook away."
            )
    for path in [path for pattern in PUBLISHED for path in output_dir.glob(pattern) if path.is_file()]:
        aside = output_dir / "earlier" / path.relative_to(output_dir)
        aside.parent.mkdir(parents=True, exist_ok=True)
        path.replace(aside)


def _execute(notebook: Path, copy: Path, parameters: dict[str, Any]) -> None:
    logging.getLogger("papermill").setLevel(logging.ERROR)  # It would print each progress bar a second time.
    print(f"Running {copy.stem}", file=sys.stderr, flush=True)
    try:
        executed = papermill.execute_notebook(
            notebook,
            copy,
            parameters,
            progress_bar=False,
            stderr_file=sys.stderr,
            # Outputs hold personal data, and on a shared machine others can listen on loopback.
            config=Config(KernelManager={"transport_encryption": "auto" if zmq.has("curve") else "disabled"}),
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == PulseError.__name__:
            raise PulseError(error.evalue) from None
        raise PulseError(
            f"{copy}, cell {error.exec_count}: {error.ename}: {error.evalue}. Open it to see more."
        ) from None
    for name in ("input_path", "output_path"):  # A supplement travels, and these name the user's folders.
        executed.metadata.papermill.pop(name, None)
    # Keeps only the last state of each progress bar.
    nbformat.write(CoalesceStreamsPreprocessor().preprocess(executed, {})[0], copy)
