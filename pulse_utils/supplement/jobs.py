"""Which notebooks `pulse run` executes, with which parameters, and what each must wait for."""

import re
from pathlib import Path

import nbformat
from papermill.translators import translate_parameters

from pulse_utils.agent.conditions import ITS_OWN, control_files
from pulse_utils.errors import PulseError
from pulse_utils.files import digest_of
from pulse_utils.measures.access import TIMING
from pulse_utils.models.backend import OFFLINE
from pulse_utils.project import project_files
from pulse_utils.runs import Experiment
from pulse_utils.runs.settings import Parameters, without_none
from pulse_utils.study.reading import read_yaml
from pulse_utils.supplement.kernels import Job

BASELINES, AGENT_RUNS, COMPARISON, SILENCE = "02_baselines", "03_agent_runs", "09_comparison", "14_silence"
ONE_RUN_ONLY = {"condition", "run_name", *ITS_OWN}
PROTOCOL = ("log", "act_above", "daily_cap", "min_gap", "quiet_hours", "stale_after")
# The jobs whose results each notebook reads, by how their names begin. The slowest notebooks come first.
READS = {
    BASELINES: (),
    "01_data_audit": (),
    "07_controls": ("02", "03", "run"),
    "04_factorial_analysis": ("02", "03", "run"),
    SILENCE: ("02", "03", "run"),
    "08_decisions": ("03", "run"),
    "12_errors": ("02", "03", "run"),
    "13_manuscript": ("04",),
    "05_agent_behaviour": ("03", "run"),
    "06_case_studies": ("03", "run"),
    COMPARISON: ("03", "run"),
    "10_across_studies": ("02", "03", "run"),
    "11_trial": ("03", "run"),
    "00_start_here": (),
}
SLOW_CONTROLS = ("everything", "silent_day")
# A run that has no page of its own. If it cannot be made, the notebook that wants it says why.
ONE_RUN = """
from contextlib import suppress
from pulse_utils import PulseError
from pulse_utils.notebook import start

with suppress(PulseError):
    start(globals()).predictions([{name!r}])
"""


def notebooks_for(experiment: Experiment, parameters: Parameters) -> tuple[dict[str, Path], list[str]]:
    """The notebooks that have something to show under these `parameters`, by name, and the names of the others."""
    settings, notebooks = experiment.settings, dict(sorted(project_files("notebooks", "[0-9][0-9]_*.ipynb").items()))
    given = without_none(parameters)
    # The other analyses show this model's conditions, controls and silences. Any further run is one to compare.
    made = {run.folder: run.manifest.condition.name for run in experiment.runs()}
    usual = [*experiment.conditions, *control_files(), "skipped"]
    usual += [name for name in made.values() if re.search("|".join(TIMING), name)]
    runs = set(made)
    runs |= {experiment.run_folder(settings.condition, settings.run_name)} if "condition" in given else set()
    is_wanted = {
        COMPARISON: runs - set(map(experiment.run_folder, usual)) or settings.reference_run,
        "10_across_studies": settings.output_dirs,
        "11_trial": any(name.startswith((*PROTOCOL, "treat_probability")) for name in given),
        SILENCE: settings.run_silence or (experiment.output_dir / f"notebooks/{SILENCE}.html").exists(),
    }
    # The analyses know runs by their default names only.
    only = [AGENT_RUNS] if settings.dry_run else [AGENT_RUNS, COMPARISON] if settings.run_name else notebooks
    unwanted = [name for name in only if not is_wanted.get(name, True)]
    return {name: notebooks[name] for name in notebooks if name in only and name not in unwanted}, unwanted


def for_the_analyses(experiment: Experiment, parameters: Parameters) -> Parameters:
    """Every one of the `parameters` but those that belong to one run."""
    control = control_files().get(experiment.settings.condition)
    own = ONE_RUN_ONLY | {"repeat", "retry_failed", *(read_yaml(control) if control else ())}
    return {name: value for name, value in parameters.items() if name not in own - {"shareable", "study"}}


def jobs_for(experiment: Experiment, notebooks: dict[str, Path], conditions: list[str], given: Parameters) -> list[Job]:
    """A job for each of the `notebooks`, and one of the agent's for each of the `conditions`, the most urgent first."""
    settings, shared = experiment.settings, for_the_analyses(experiment, given)
    is_free = settings.model == OFFLINE and not settings.dry_run
    runs, analyses = [], {}
    for name, path in notebooks.items():
        if name != AGENT_RUNS:
            analyses[name] = _job(name, path, shared)
            continue
        # The fullest agent's fitting serves the other offline runs too.
        for condition in sorted(conditions, key=lambda one: is_free and one != experiment.fullest_agent):
            run_name = settings.run_name or condition + f"_repeat_{settings.repeat}" * (settings.repeat > 1)
            runs.append(_job(f"{name}_{run_name}", path, given | {"condition": condition}))
    are_wanted = is_free and not settings.run_name and any("run" in READS.get(name, ()) for name in analyses)
    for name in _other_offline_runs(experiment, conditions) if are_wanted else ():
        cells = [parameters_cell(shared), nbformat.v4.new_code_cell(ONE_RUN.format(name=name))]
        runs.append(Job(f"run {name}", nbformat.v4.new_notebook(cells=cells)))

    if any(job.is_users for job in [*runs, *analyses.values()]):  # Nobody knows what theirs read, so all go in order.
        jobs = sorted([*analyses.values(), *runs], key=lambda job: AGENT_RUNS if job in runs else job.name)
        for place, job in enumerate(jobs):
            job.after = jobs[:place]
        return jobs

    # While the baselines are fitted, the first run fills the cache for the others. Then the slowest go first.
    runs[1:] = sorted(runs[1:], key=lambda run: is_free and not run.name.endswith(SLOW_CONTROLS))
    _set_turns(experiment, runs, analyses, is_free)
    ordered = [analyses[name] for name in READS if name in analyses]
    jobs = [*runs[:1], *ordered[:2], *runs[1:], *ordered[2:]]
    for name, job in analyses.items():
        reads = (*READS[name], SILENCE) if READS[name] and name != SILENCE else READS[name]  # It makes runs too.
        job.after = [other for other in jobs if other.name.startswith(reads)]
    return jobs


def _set_turns(experiment: Experiment, runs: list[Job], analyses: dict[str, Job], is_free: bool) -> None:
    """Paid runs keep their order, and begin once the study has passed its audit. A run waits for any that it reads.

    In a large study the baselines and each run have workers of their own, so only two of them go at once.
    """
    audit = [] if is_free else [job for name, job in analyses.items() if name < AGENT_RUNS]
    baselines = [job for name, job in analyses.items() if name == BASELINES]
    are_in_turn = not is_free or experiment.condition().follows_the_agent
    for place, run in enumerate(runs):
        if are_in_turn or run.name.endswith("skipped"):
            run.after = audit + runs[:place]
        elif experiment.workers.n > 1:
            run.after = runs[:place] if place < 2 else runs[: place - 1] + baselines


def _other_offline_runs(experiment: Experiment, conditions: list[str]) -> list[str]:
    """The analyses would each make these for themselves, and two cannot work on one run."""
    controls = [name for name in experiment.controls if not experiment.why_not(name)]
    skipped = ["skipped"] if experiment.study.skipped is not None else []
    return [name for name in [*experiment.conditions, *controls, *skipped] if name not in conditions]


def _job(name: str, path: Path, parameters: Parameters) -> Job:
    notebook = nbformat.read(path, 4)
    is_users = path.stem not in (*READS, AGENT_RUNS) or notebook.metadata.get("pulse") != signature(path, notebook)
    cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.get("tags", [])]
    first = next((cell for cell in cells if "parameters" in cell.metadata.get("tags", [])), None)
    if parameters.get("shareable") and not (first and re.search(r"(?m)^shareable *[:=]", first.source)):
        raise PulseError(
            f"{path}: shareable is set, but this notebook has no such parameter, and may show personal data. "
            "Add the parameter and heed it, or move the notebook away."
        )
    for cell in cells:
        cell.update({"outputs": [], "execution_count": None} if cell.cell_type == "code" else {})
    cells.insert(cells.index(first) + 1 if first else 0, parameters_cell(parameters))
    notebook.cells = cells
    notebook.metadata.pop("papermill", None)  # Its paths are of whoever ran it last.
    return Job(name, notebook, parameters, is_users)


def signature(path: Path, notebook: nbformat.NotebookNode) -> str:
    """Of a `notebook`'s code and the name in its `path`. PULSE's own carry theirs, which tells when one was edited."""
    return digest_of([path.stem, *(cell.source for cell in notebook.cells if cell.cell_type == "code")])[:16]


def sign(folder: Path = Path("notebooks")) -> None:
    """Mark the notebooks in a `folder` as PULSE's own. `make notebooks` does."""
    for path in folder.glob("*.ipynb"):
        notebook = nbformat.read(path, 4)
        notebook.metadata["pulse"] = signature(path, notebook)
        nbformat.write(notebook, path)


def parameters_cell(parameters: Parameters) -> nbformat.NotebookNode:
    """The cell that papermill would add for these `parameters`."""
    source = translate_parameters("python3", "python", parameters)
    return nbformat.v4.new_code_cell(source, metadata={"tags": ["injected-parameters"]})
