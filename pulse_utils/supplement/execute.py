"""`pulse run`, from its parameters to its pages."""

import re
import sys
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import nbformat
import yaml

from pulse_utils.agent import CONDITIONS
from pulse_utils.errors import PulseError, warn
from pulse_utils.files import json_lines
from pulse_utils.notebook.groups import names_anyone
from pulse_utils.runs import Experiment
from pulse_utils.runs.dry_run import check_before_running, dry_run_folder
from pulse_utils.runs.output import PARAMETERS, WRITTEN, OutputFolder, with_absolute_paths
from pulse_utils.runs.settings import Parameters, without_none
from pulse_utils.study.reading import read_yaml
from pulse_utils.supplement.jobs import (
    ONE_RUN_ONLY,
    SILENCE,
    for_the_analyses,
    jobs_for,
    notebooks_for,
    parameters_cell,
)
from pulse_utils.supplement.kernels import Job, execute_all
from pulse_utils.supplement.pages import write_pages
from pulse_utils.supplement.plan import plan_of
from pulse_utils.workers import processes_that_fit

MOST_KERNELS = 6  # No more steps than these can go side by side for long.
ADDRESSES = ("base_url", "scheduler", "project")
PATHS = ("study", "peer_study", "output_dir", "output_dirs", "prompts", "extra_tools", "model", "embeddings")
PLACES = (*PATHS, *ADDRESSES, "mask_terms", "log")
PUBLISHED = ("index.html", "notebooks/**/*", "tables/**/*", "figures/**/*", "manuscript/**/*")


def run_notebooks(parameters: Parameters, pages_only: bool = False) -> Path:
    """Execute the notebooks with these `parameters` into `OUTPUT_DIR/notebooks`, render them, and return `OUTPUT_DIR`.

    With `pages_only`, each executed copy is deleted once it has its page.
    """
    experiment, dry_runs = _checked(parameters)
    folder, settings = experiment.folder, experiment.settings
    into = folder.path / "dry_run" if settings.dry_run else folder.path  # It must not replace a real run's supplement.
    parameters = parameters | {"study": settings.study}
    notebooks, unwanted = notebooks_for(experiment, parameters)
    # A user's copy may name the folder in its first cell, as seen from elsewhere.
    place = folder.path.relative_to(Path.cwd()) if folder.path.is_relative_to(Path.cwd()) else folder.path
    jobs = jobs_for(experiment, notebooks, list(dry_runs), parameters | {"output_dir": str(place)})
    if not settings.dry_run:
        if settings.shareable:
            _move_aside(folder)
        _keep_parameters(experiment, for_the_analyses(experiment, parameters))
    for path in folder.written():  # Left from an earlier command, these would stand beside newer results.
        if path.parent == into / "notebooks" and path.stem in unwanted:
            path.unlink()

    n_kernels = min(settings.workers or processes_that_fit(), MOST_KERNELS)
    execute_all(jobs, n_kernels, partial(_keep, experiment, into / "notebooks"))

    plan = plan_of(list(dry_runs.values()), settings.total_cost_usd) if settings.dry_run else None
    copies = [into / "notebooks" / f"{job.name}.ipynb" for job in jobs if pages_only and job.parameters]
    index = write_pages(into, experiment, plan, copies)
    if plan:
        print(f"\n{plan}\n", flush=True)
    # The folder may hold notebooks of the user's own. A page is PULSE's if its notebook is.
    ours = folder.written() & set(into.glob("notebooks/*.ipynb"))
    folder.note_written([index, *(path.with_suffix(".html") for path in ours)])
    for copy in copies:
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


def _move_aside(folder: OutputFolder) -> None:
    """What an earlier command left in the supplement may be personal, so it moves to `earlier/`."""
    ours = folder.written()
    for path in [path for pattern in PUBLISHED for path in folder.path.glob(pattern) if path.is_file()]:
        aside, numbers = folder.path / "earlier" / path.relative_to(folder.path), count(2)
        while aside.exists() and aside not in ours:  # What is there already may be the user's own.
            aside = aside.with_stem(f"{path.stem}_{next(numbers)}")
        aside.parent.mkdir(parents=True, exist_ok=True)
        path.replace(aside)
        folder.note_written([aside] if path in ours else [])


def _keep(experiment: Experiment, folder: Path, job: Job) -> None:
    """Store an executed copy. A shareable one travels, so the user's folders, and any ids, are taken out of it."""
    if not job.parameters:
        return
    if experiment.settings.shareable:
        places = {name: _last_part(name, job.parameters[name]) for name in PLACES if job.parameters.get(name)}
        for cell in job.notebook.cells:
            if "injected-parameters" in cell.metadata.get("tags", []):
                cell.source = parameters_cell(job.parameters | places).source
            for output in cell.get("outputs", []):
                if output.get("name") == "stderr":  # Others' warnings name their files.
                    output.text = "".join(re.findall(r"(?m)^WARNING: .*\n", output.text))
                if job.is_users and names_anyone(experiment, _words_in(output)):
                    output.clear()
                    output.update(nbformat.v4.new_output("stream", text="This is withheld: it names a participant.\n"))
    experiment.write((folder / f"{job.name}.ipynb").relative_to(experiment.output_dir), nbformat.writes(job.notebook))


def _words_in(output: nbformat.NotebookNode) -> list[str]:
    """Those that hold a digit, since an id without one may be an ordinary word."""
    texts = [text for kind, text in output.get("data", {}).items() if kind.startswith("text/")]
    return re.findall(r"[\w-]*\d[\w-]*", re.sub("<[^>]*>", " ", " ".join([output.get("text", ""), *texts])))


def _last_part(name: str, place: Any) -> Any:
    if isinstance(place, list):
        return [_last_part(name, one) for one in place]
    if name in ADDRESSES:
        return "(left out)"
    is_a_name = name in ("embeddings", "model") and ".py:" not in place and not Path(place).expanduser().exists()
    return place if is_a_name and place.count("/") < 2 else Path(place).name
