"""Every notebook through papermill, and the agent's once for each condition."""

import errno
import logging
import os
import re
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import nbformat
import papermill
import yaml
import zmq
from nbclient.exceptions import DeadKernelError
from nbconvert.preprocessors import CoalesceStreamsPreprocessor
from nbformat.reader import NotJSONError
from papermill.translators import translate_parameters
from traitlets.config import Config

from pulse_utils.agent import CONDITIONS
from pulse_utils.agent.conditions import ITS_OWN, control_files
from pulse_utils.errors import RESUMES, PulseError, warn
from pulse_utils.files import json_lines, replace_file
from pulse_utils.notebook import banner
from pulse_utils.project import project_files
from pulse_utils.runs import Experiment
from pulse_utils.runs.dry_run import check_before_running, dry_run_folder
from pulse_utils.runs.output import PARAMETERS, WRITTEN, OutputFolder, with_absolute_paths
from pulse_utils.runs.settings import Parameters, without_none
from pulse_utils.study.reading import read_yaml
from pulse_utils.supplement.pages import write_pages
from pulse_utils.supplement.plan import plan_of

AGENT_RUNS, COMPARISON, SILENCE = "03_agent_runs", "09_comparison", "14_silence"
ONE_RUN_ONLY = {"condition", "run_name", *ITS_OWN}
ADDRESSES = ("base_url", "scheduler", "project")
PATHS = ("study", "peer_study", "output_dir", "output_dirs", "prompts", "extra_tools", "model", "embeddings")
PLACES = (*PATHS, *ADDRESSES, "mask_terms", "log")
PUBLISHED = ("index.html", "notebooks/**/*", "tables/**/*", "figures/**/*", "manuscript/**/*")


def run_notebooks(parameters: Parameters, pages_only: bool = False) -> Path:
    """Execute the notebooks with these `parameters` into `OUTPUT_DIR/notebooks`, render them, and return `OUTPUT_DIR`.

    With `pages_only`, each executed copy is deleted once it has its page.
    """
    experiment, dry_runs = _checked(parameters)
    folder, settings, heading = experiment.folder, experiment.settings, str(banner(experiment).data)
    notebooks = dict(sorted(project_files("notebooks", "[0-9][0-9]_*.ipynb").items()))
    if not settings.run_silence and not (folder.path / f"notebooks/{SILENCE}.html").exists():
        notebooks.pop(SILENCE, None)  # It makes many runs, so it is left out until it has been asked for.
    into = folder.path / "dry_run" if settings.dry_run else folder.path  # It must not replace a real run's supplement.
    is_shareable = settings.shareable and not settings.dry_run
    if is_shareable:
        _prepare_to_share(folder, list(notebooks.values()))
    (into / "notebooks").mkdir(parents=True, exist_ok=True)

    # Every notebook gets every parameter, but the analyses get none that belongs to one run.
    parameters = parameters | {"study": settings.study}
    control = control_files().get(settings.condition)
    own = ONE_RUN_ONLY | {"repeat", "retry_failed", *(read_yaml(control) if control else ())}
    shared = {name: value for name, value in parameters.items() if name not in own - {"shareable", "study"}}
    if not settings.dry_run:
        _keep_parameters(experiment, shared)
    del experiment  # Each notebook loads the study for itself.
    planned = []
    for name, notebook in notebooks.items():
        if name == AGENT_RUNS:
            for condition in dry_runs:
                run_name = settings.run_name or condition + f"_repeat_{settings.repeat}" * (settings.repeat > 1)
                planned.append((notebook, f"{name}_{run_name}", parameters | {"condition": condition}))
        # The other analyses know runs by their default names only.
        elif not settings.dry_run and (not settings.run_name or name == COMPARISON):
            planned.append((notebook, name, shared))
    copies = [into / "notebooks" / f"{name}.ipynb" for _, name, _ in planned]
    for (notebook, _, given), copy in zip(planned, copies, strict=True):
        try:
            _execute(notebook, copy, given)
        finally:
            folder.note_written([copy] if copy.is_file() else [])

    plan = plan_of(list(dry_runs.values()), settings.total_cost_usd) if settings.dry_run else None
    index = write_pages(into, heading, plan, copies if pages_only else [], is_shareable)
    if plan:
        print(f"\n{plan}\n", flush=True)
    # The folder may hold notebooks of the user's own. A page is PULSE's if its notebook is.
    ours = folder.written() & set(into.glob("notebooks/*.ipynb"))
    folder.note_written([index, *(path.with_suffix(".html") for path in ours)])
    for copy in copies if pages_only else ():
        copy.unlink()
    return into


def _checked(parameters: Parameters) -> tuple[Experiment, dict[str, Path]]:
    """The experiment, and each condition with the folder of its dry run. A mistake is found before any work."""
    condition = parameters.get("condition")
    if not condition and (needless := sorted(ONE_RUN_ONLY & set(without_none(parameters)))):
        raise PulseError(f"{needless[0]} belongs to one condition, and all five would run. Set condition, or drop it.")
    experiment = Experiment(**parameters)
    settings = experiment.settings
    if settings.opening == "briefing" and settings.condition in CONDITIONS and not settings.run_name:
        raise PulseError("opening: the analyses would take this run for the paper's. Give it a run_name.")
    if settings.run_silence and (settings.dry_run or settings.run_name):
        raise PulseError(f"run_silence: with dry_run or run_name, {SILENCE} is not run. Run it by itself for a price.")
    experiment.studies.refuse_doubtful_times()
    experiment.claim()
    experiment.warn_of_unread()
    conditions = [condition] if condition else experiment.conditions
    if not condition and (skipped := [name for name in CONDITIONS if name not in conditions]):
        print(
            f"Skipping {', '.join(skipped)}: they read the diary of the moment, and this study has none. "
            "To run one all the same, name it in condition.",
            file=sys.stderr,
        )
    arms = {name: experiment.arm(name) for name in conditions}
    for arm in arms.values():
        if not settings.dry_run:
            arm.check()
        if not arm.is_finished():
            check_before_running(arm)
    return experiment, {name: dry_run_folder(arm) for name, arm in arms.items()}


def _keep_parameters(experiment: Experiment, names: Parameters) -> None:
    """For an analysis that is later given only `output_dir`."""
    path, run_name = experiment.output_dir / PARAMETERS, experiment.settings.run_name
    if path.exists() and not any(entry["path"] == PARAMETERS for entry in json_lines(path.with_name(WRITTEN))):
        warn(f"{path} is not PULSE's, so it is left as it is. Notebooks that are given only output_dir will read it.")
    elif not (run_name and path.exists() and "run_name" not in read_yaml(path)):  # Its analyses are of default names.
        kept = with_absolute_paths(experiment.settings, *names, "run_name")
        experiment.write(PARAMETERS, yaml.safe_dump(kept, allow_unicode=True))


def _prepare_to_share(folder: OutputFolder, notebooks: list[Path]) -> None:
    """What an earlier command left in the supplement may be personal, so it moves to `earlier/`."""
    for notebook in notebooks:
        if "shareable" not in papermill.inspect_notebook(_unformatted(notebook)):
            raise PulseError(
                f"{notebook}: shareable is set, but this notebook has no such parameter, and may show personal data. "
                "Add the parameter and heed it, or move the notebook away."
            )
    ours = folder.written()
    for path in [path for pattern in PUBLISHED for path in folder.path.glob(pattern) if path.is_file()]:
        aside, numbers = folder.path / "earlier" / path.relative_to(folder.path), count(2)
        while aside.exists() and aside not in ours:  # What is there already may be the user's own.
            aside = aside.with_stem(f"{path.stem}_{next(numbers)}")
        aside.parent.mkdir(parents=True, exist_ok=True)
        path.replace(aside)
        folder.note_written([aside] if path in ours else [])


def _execute(notebook: Path, copy: Path, parameters: dict[str, Any]) -> None:
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # It would print each progress bar a second time.
    print(f"Running {copy.stem}", file=sys.stderr, flush=True)
    try:
        papermill.execute_notebook(
            _unformatted(notebook),
            _unformatted(copy),
            parameters,
            progress_bar=False,
            stderr_file=sys.stderr,
            extra_arguments=["--IPKernelApp.log_level=CRITICAL"],  # Shut down by Ctrl-C, it would log a traceback.
            # Outputs hold personal data, and on a shared machine others can listen on loopback.
            config=Config(KernelManager={"transport_encryption": "auto" if zmq.has("curve") else "disabled"}),
        )
    except DeadKernelError:
        raise PulseError(f"{copy.stem} was stopped, by Ctrl-C or for lack of memory. {RESUMES}") from None
    except papermill.PapermillExecutionError as error:
        if error.ename == PulseError.__name__:
            raise PulseError(error.evalue) from None
        if error.ename.endswith("MemoryError"):
            raise MemoryError from None
        if error.evalue.startswith(f"[Errno {errno.ENOSPC}]"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(copy.parent.parent)) from None
        raise PulseError(
            f"{copy}, cell {error.exec_count}: {error.ename}: {error.evalue}. Open it to see more."
        ) from None
    finally:
        with suppress(FileNotFoundError, NotJSONError):  # On a full disk it may be half written.
            _tidy(copy, parameters)


def _unformatted(path: Path) -> str:
    """Papermill takes braces in a path for the place of a parameter."""
    return str(path).replace("{", "{{").replace("}", "}}")


def _tidy(copy: Path, parameters: dict[str, Any]) -> None:
    """Keep only the last state of each progress bar. A supplement travels, so take out the user's folders too."""
    executed = CoalesceStreamsPreprocessor().preprocess(nbformat.read(copy, as_version=4), {})[0]
    for name in ("input_path", "output_path"):
        executed.metadata.papermill.pop(name, None)
    if parameters.get("shareable"):
        places = {name: parameters[name] for name in PLACES if parameters.get(name)}
        shown = parameters | {name: _last_part(name, place) for name, place in places.items()}
        executed.metadata.papermill.parameters = shown
        for cell in executed.cells:
            if "injected-parameters" in cell.metadata.get("tags", []):
                cell.source = translate_parameters("python3", "python", shown)
            for output in cell.get("outputs", []):
                if output.get("name") == "stderr":  # Others' warnings name their files, and progress bars count people.
                    output.text = "".join(re.findall(r"(?m)^WARNING: .*\n", output.text))
    replace_file(copy, nbformat.writes(executed))


def _last_part(name: str, place: Any) -> Any:
    if isinstance(place, list):
        return [_last_part(name, one) for one in place]
    if name in ADDRESSES:
        return "(left out)"
    is_a_name = name in ("embeddings", "model") and ".py:" not in place and not Path(place).expanduser().exists()
    return place if is_a_name and place.count("/") < 2 else Path(place).name
