"""What a manuscript's files must get right: users' text stays text, and an author's edits are never overwritten."""

import re
from dataclasses import dataclass
from pathlib import Path

from pulse_utils.agent.agent import Moment
from pulse_utils.agent.prompts import FOLDER, VARIABLES
from pulse_utils.errors import warn
from pulse_utils.files import text_digest
from pulse_utils.project import project_files
from pulse_utils.runs import Experiment
from pulse_utils.runs.manifest import OF_THE_RELEASE, OWN
from pulse_utils.runs.output import PARAMETERS
from pulse_utils.study.reading import read_text, read_yaml

LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row, these two would belong to the line break before it.
    "*": "{*}",
    "\N{MINUS SIGN}": "$-$",
    "\N{LESS-THAN OR EQUAL TO}": r"$\leq$",
    "\N{GREATER-THAN OR EQUAL TO}": r"$\geq$",
}


def on_one_line(text: object) -> str:
    """A `text` without line breaks, or the control characters that a Word file cannot hold."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f\ufffe\uffff]", " ", str(text)).split())


def as_latex(text: object) -> str:
    """LaTeX that prints as this very text."""
    return on_one_line(text).translate(str.maketrans(LATEX))


def as_markdown(text: object) -> str:
    """Markdown that shows as this very text, within a line. Some readers take an escaped bracket for a formula."""
    marked = re.sub(r"[`*&#$|~^@{}]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", on_one_line(text).replace("\\", "\0"))
    return marked.translate(str.maketrans({"\0": "&#92;", "[": "&#91;", "]": "&#93;", "<": "&lt;", ">": "&gt;"}))


def manuscript_template(name: str) -> str:
    """The text of `params/manuscript/NAME.jinja`: the user's own, or else PULSE's."""
    return read_text(project_files("params/manuscript", "*.jinja")[name])


@dataclass(frozen=True)
class Wording:
    """What a model is told under one condition. `doubts` say where its run may have been told something else."""

    templates: dict[str, str]
    schemas: list[dict[str, object]]
    doubts: list[str]


def prompts_of(experiment: Experiment, condition: str) -> Wording:
    """A `condition`'s templates and tool schemas, which hold nobody's data. None of the user's code is run."""
    arm, fold = experiment.arm(condition), experiment.folds[0]
    survey = experiment.study.surveys_of(fold.evaluated[0]).iloc[0]
    agent = experiment.agent(arm.condition, fold.training)
    toolbox = agent.toolbox(Moment(survey["participant_id"], survey["time"], ""))
    schemas = [vars(spec) for spec in agent.offered(toolbox)]
    templates = {f"{name}.md.jinja": read_text(FOLDER / f"{name}.md.jinja") for name in VARIABLES}

    doubts = []
    if arm.run.has_records() and experiment.backend.is_remote:
        made, own = arm.run.manifest, _own_templates(experiment.output_dir)
        if made.changes(arm.manifest).keys() & set(OF_THE_RELEASE):
            doubts.append("PULSE's prompts or tools have changed since the runs. Take them from the release that ran.")
        for name in made.own_files:
            texts = [text for text in (own.get(name), templates.get(name)) if text is not None]
            as_sent = [text for text in texts if text_digest(text) == made.hashes[OWN + name]]
            templates.pop(name, None)
            if as_sent:
                templates[name] = as_sent[0]
            else:
                doubts.append(f"Add your own {name}, as it was for the runs. A dry run writes out a tool's schema.")
    templates.pop("serve.md.jinja", None)  # No run uses it.
    return Wording(templates, schemas, doubts)


def _own_templates(output_dir: Path) -> dict[str, str]:
    """Those in the folder that `pulse run` was last given."""
    folder = read_yaml(output_dir / PARAMETERS).get("prompts") if (output_dir / PARAMETERS).is_file() else None
    return {path.name: read_text(path) for path in Path(folder).glob("*.md*")} if folder else {}


def save_manuscript(experiment: Experiment, files: dict[str, str | bytes]) -> list[str]:
    """Replace what PULSE wrote in `OUTPUT_DIR/manuscript` with these files, and return the names that they got.

    A file that someone has edited stays, and the new one is put beside it, as `methods.new.md`.
    """
    folder, paths = experiment.output_dir / "manuscript", []
    experiment.claim()
    for path in experiment.folder.written() & set(folder.rglob("*")):
        path.unlink()
    for name, content in files.items():
        path = folder / name
        while path.exists():
            path = path.with_suffix(f".new{path.suffix}")
        if path != folder / name:
            warn(f"manuscript/{name} has been edited, so it is kept. The new version is {path.name}.")
        experiment.write(path.relative_to(experiment.output_dir), content)
        paths.append(path)
    return [path.relative_to(folder).as_posix() for path in paths]
