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
from pulse_utils.agent.conditions import ITS_OWN, SWITCHES, choose_controls, control_files
from pulse_utils.errors import RESUMES, PulseError, warn
from pulse_utils.files import keep_out_of_git, replace_file
from pulse_utils.notebook import banner
from pulse_utils.project import project_files
from pulse_utils.provenance import PARAMETERS, file_digest, note_written, written_in
from pulse_utils.runs import Experiment
from pulse_utils.runs.arm import Arm
from pulse_utils.runs.dry_run import check_before_running, dry_run_folder, plan_of
from pulse_utils.runs.settings import FOR_ONE_RUN, AnalysisSettings, check_file_is_obeyed, parse_settings, say_unused
from pulse_utils.study.reading import read_yaml
from pulse_utils.study.synthetic import SIZES
from pulse_utils.supplement.pages import write_pages

AGENT_RUNS, COMPARISON = "03_agent_runs", "09_comparison"
ONE_RUN_ONLY = {"condition", "run_name", *ITS_OWN}
ADDRESSES = ("base_url", "scheduler", "project")
KEPT_PATHS = ("study", "peer_study", "output_dir", "prompts", "embeddings", "mask_terms", "log")
PATHS = (*KEPT_PATHS, "output_dirs", "extra_tools", "model")
PLACES = (*PATHS, *ADDRESSES)
PUBLISHED = ("index.html", "notebooks/**/*", "tables/**/*", "figures/**/*", "manuscript/**/*")


def run_notebooks(parameters: dict[str, Any], pages_only: bool = False) -> Path:
    """Execute the notebooks into `OUTPUT_DIR/notebooks`, render them, and return `OUTPUT_DIR`.

    With `pages_only`, each executed copy is deleted once it has its page.
    """
    if "condition" not in parameters and (needless := sorted(ONE_RUN_ONLY & set(parameters))):
        raise PulseError(f"{needless[0]} belongs to one condition, and all five would run. Set condition, or drop it.")
    if (
        parameters.get("opening") == "briefing"
        and parameters["condition"] in CONDITIONS
        and "run_name" not in parameters
    ):
        raise PulseError("opening: the analyses would take this run for the paper's. Give it a run_name.")
    output_dir, digest, heading, dry_runs = _checked(parameters)
    conditions = list(dry_runs)
    notebooks = dict(sorted(project_files("notebooks", "[0-9][0-9]_*.ipynb").items()))
    is_dry = parameters.get("dry_run")
    into = output_dir / "dry_run" if is_dry else output_dir  # It must not replace a real run's supplement.
    is_shareable = bool(parameters.get("shareable")) and not is_dry
    keep_out_of_git(output_dir)
    if is_shareable:
        _prepare_to_share(output_dir, list(notebooks.values()))
    (into / "notebooks").mkdir(parents=True, exist_ok=True)
    control = control_files().get(conditions[0])  # What makes it a control is not for the other conditions.
    own = ONE_RUN_ONLY | set(read_yaml(control) if control else ()) & {*SWITCHES, *FOR_ONE_RUN}
    shared = {name: value for name, value in parameters.items() if name not in own}
    # All of them, since an older copy of the notebook must not send what dry_run or a budget forbids.
    for_runs = {name: value for name, value in parameters.items() if name not in AnalysisSettings.model_fields}
    repeat = f"_repeat_{parameters['repeat']}" if parameters.get("repeat", 1) > 1 else ""
    planned = []
    for name, notebook in notebooks.items():
        if name == AGENT_RUNS:
            for condition in conditions:
                copy = into / "notebooks" / f"{name}_{parameters.get('run_name', condition + repeat)}.ipynb"
                planned.append((notebook, copy, for_runs | {"condition": condition}))
        # The other analyses know runs by their default names only.
        elif not is_dry and ("run_name" not in parameters or name == COMPARISON):
            takes = set(papermill.inspect_notebook(_unformatted(notebook)))
            if "peer_study" in shared and "folds" in takes and "peer_study" not in takes:
                raise PulseError(f"{notebook}: this copy does not take peer_study. Take a new one from `pulse init`.")
            takes |= set(SWITCHES) if "own_history" in takes else set()
            given = {name: shared[name] for name in shared if name in takes}
            given |= {"study": "demo"} if "study" in takes - set(given) else {}  # or it would look in parameters.yaml
            planned.append((notebook, into / "notebooks" / notebook.name, given))
    say_unused("pulse run", parse_settings(parameters), {name for *_, given in planned for name in given})
    if not is_dry:
        named = {"run_name": parameters["run_name"]} if "run_name" in parameters else {}
        _keep_parameters(output_dir / PARAMETERS, shared | named, digest)
    for notebook, copy, given in planned:
        try:
            _execute(notebook, copy, given)
        finally:
            note_written(output_dir, [copy] if copy.is_file() else [], digest)
    plan = plan_of(list(dry_runs.values()), parameters.get("total_cost_usd")) if is_dry else None
    unwanted = [copy for _, copy, _ in planned if pages_only]
    index = write_pages(into, heading, plan, unwanted, is_shareable)
    if plan:
        print(f"\n{plan}\n", flush=True)
    # The folder may hold notebooks of another study, or the user's own. A page is of whatever its notebook is of.
    known = written_in(output_dir)
    for path in into.glob("notebooks/*.ipynb"):
        if source := known.get((path.relative_to(output_dir).as_posix(), file_digest(path))):
            note_written(output_dir, [path.with_suffix(".html")], source)
    note_written(output_dir, [index], digest)
    for copy in unwanted:
        copy.unlink()
    return into


def _checked(parameters: dict[str, Any]) -> tuple[Path, str, str, dict[str, Path]]:
    """The output folder, the study's digest, the banner, and each condition with the folder of its dry run.

    A mistake is found before any work.
    """
    experiment = Experiment(**parameters)
    experiment.refuse_doubtful_times()
    conditions = [parameters["condition"]] if "condition" in parameters else experiment.conditions
    if "condition" not in parameters and (skipped := [name for name in CONDITIONS if name not in conditions]):
        print(
            f"Skipping {', '.join(skipped)}: they read the diary of the moment, and this study has none. "
            "To run one all the same, name it in condition.",
            file=sys.stderr,
        )
    arms = {condition: Arm(experiment, experiment.condition(condition)) for condition in conditions}
    for arm in arms.values():
        if not experiment.settings.dry_run:
            arm.check()
        if not arm.is_finished():
            check_before_running(arm)
    for control in choose_controls(experiment.settings.controls) if experiment.backend.runs_unasked else ():
        check_file_is_obeyed(control, experiment.under(control).settings)
    dry_runs = {condition: dry_run_folder(arm) for condition, arm in arms.items()}
    return experiment.output_dir, experiment.study.digest, str(banner(experiment).data), dry_runs


def _keep_parameters(path: Path, parameters: dict[str, Any], digest: str) -> None:
    """For the analyses. A notebook starts in another folder than the command did, so paths are made absolute."""
    names = {name for name, _ in written_in(path.parent)}
    if path.exists() and path.name not in names:
        warn(f"{path} is not PULSE's, so it is left as it is. Notebooks that are given only output_dir will read it.")
        return
    if path.exists() and "run_name" in parameters and "run_name" not in read_yaml(path):
        return  # The folder's analyses are of the runs with default names.
    kept = dict(parameters)
    for name in KEPT_PATHS:
        is_a_cohort = name in ("study", "peer_study") and kept.get(name) in SIZES
        if isinstance(kept.get(name), str) and Path(kept[name]).expanduser().exists() and not is_a_cohort:
            kept[name] = str(Path(kept[name]).expanduser().absolute())
    replace_file(path, yaml.safe_dump(kept, allow_unicode=True))
    note_written(path.parent, [path], digest)


def _prepare_to_share(output_dir: Path, notebooks: list[Path]) -> None:
    """What an earlier command left in the supplement may be personal, so it moves to `earlier/`."""
    for notebook in notebooks:
        if "shareable" not in papermill.inspect_notebook(_unformatted(notebook)):
            raise PulseError(
                f"{notebook}: shareable is set, but this notebook has no such parameter, and may show personal data. "
                "Add the parameter and heed it, or move the notebook away."
            )
    known = written_in(output_dir)
    for path in [path for pattern in PUBLISHED for path in output_dir.glob(pattern) if path.is_file()]:
        name = path.relative_to(output_dir)
        source, aside = known.get((name.as_posix(), file_digest(path))), output_dir / "earlier" / name
        # What is there already may be the user's own, so it is replaced only if PULSE wrote it.
        numbers = count(2)
        while aside.exists() and (aside.relative_to(output_dir).as_posix(), file_digest(aside)) not in known:
            aside = aside.with_stem(f"{path.stem}_{next(numbers)}")
        aside.parent.mkdir(parents=True, exist_ok=True)
        path.replace(aside)
        if source:
            note_written(output_dir, [aside], source)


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
        places = {name: parameters[name] for name in PLACES if name in parameters}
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
