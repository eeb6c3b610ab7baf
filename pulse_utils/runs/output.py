"""An output folder. It belongs to one study, keeps the parameters of its data and split, and lists what PULSE wrote."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import pandas as pd
from pydantic import BaseModel, ValidationError

from pulse_utils.errors import PulseError
from pulse_utils.files import append_line, file_digest, json_lines, keep_out_of_git, replace_file
from pulse_utils.runs import upgrade
from pulse_utils.runs.settings import Parameters, Settings
from pulse_utils.study import Study
from pulse_utils.study.synthetic import SIZES

MARK = ".study.json"
WRITTEN = ".written.jsonl"
PARAMETERS = "parameters.yaml"  # all that `pulse run` was given, for the analyses
WHO_IS_EVALUATED = ("peer_study", "n_evaluated", "folds")  # Each rules out the others.
DATA_AND_SPLIT = ("study", "seed", "signal", "state_rule", "min_surveys", *WHO_IS_EVALUATED)


class Fingerprint(BaseModel):
    """A study's name, and `hashes` of each id, of each survey's id and time, and of each answer to one `item`."""

    name: str
    item: str | None
    hashes: dict[str, set[int]]
    digest: str

    @classmethod
    def of(cls, study: Study) -> Self:
        """The fingerprint of a `study` as it is now."""
        item = next(iter(study.config.items), None)
        return cls(name=study.config.name, item=item, hashes=_hashes(study, item, "time"), digest=study.digest)

    def is_of(self, study: Study) -> bool:
        """Whether a `study` has this name, and shares half of each kind of hash, of whichever of the two has fewer."""
        # An import may have learnt that a survey's time was that of its end.
        hashes, by_end = _hashes(study, self.item, "time"), _hashes(study, self.item, "answered_at")
        is_shared = (
            2 * len(own & (hashes[kind] | by_end[kind])) >= min(len(own), len(hashes[kind]))
            for kind, own in self.hashes.items()
        )
        has_lost_its_surveys = self.hashes["surveys"] and not hashes["surveys"]
        return study.config.name == self.name and all(is_shared) and not has_lost_its_surveys


def _hashes(study: Study, item: str | None, time: str) -> dict[str, set[int]]:
    answers = study.surveys.reindex(columns=["participant_id", time, item])
    tables = {"people": study.participants[["participant_id"]], "surveys": answers.iloc[:, :2], "answers": answers}
    return {
        kind: set(pd.util.hash_pandas_object(rows.mask(rows == "").dropna(), index=False))
        for kind, rows in tables.items()
    }


class Mark(BaseModel):
    """What `MARK` holds. `lenders` are the studies that have lent peers, by name."""

    format: int = 1
    parameters: Parameters
    study: Fingerprint
    lenders: dict[str, Fingerprint] = {}


class OutputFolder:
    """The folder at `path`, which need not exist yet."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    def mark(self) -> Mark | None:
        """None for a new folder, or one of an earlier release."""
        path = self.path / MARK
        try:
            return Mark.model_validate_json(path.read_bytes()) if path.is_file() else None
        except ValidationError:
            raise PulseError(f"{path}: it is damaged. Delete it, and name the study when you next run.") from None

    def parameters(self) -> Parameters:
        """Those of its data and split. None of them can call a language model, or run anyone's code."""
        mark = self.mark()
        kept = mark.parameters if mark else upgrade.parameters_of(self.path, PARAMETERS)
        return {name: kept[name] for name in DATA_AND_SPLIT if kept.get(name) is not None}

    def is_empty(self) -> bool:
        """Whether it holds no results, as when a notebook was only opened on it."""
        return not any(self.path.glob("[!.]*"))

    def is_for(self, study: Study) -> bool:
        """Whether it is this `study`'s, or nobody's yet."""
        mark = self.mark()
        return self.is_empty() or (mark.study.is_of(study) if mark else upgrade.may_be_of(self.path, study))

    def check(self, study: Study) -> None:
        """Refuse a `study` that it does not belong to."""
        if not self.is_for(study):
            raise PulseError(
                f"output_dir: {self.path} holds the results of another study, or of other surveys than those of "
                f"{study.config.source}. Name its own study in study, or choose another output_dir."
            )

    def claim(self, study: Study, lender: Study | None, parameters: Parameters, has_a_split: bool) -> None:
        """Mark it as the `study`'s, which may have a `lender`.

        Until it holds a run, it keeps the `parameters` of whoever `has_a_split`. After that, only the study may move.
        """
        self.check(study)
        earlier, kept = self.mark(), self.parameters()
        has_runs = any(path.with_name("records").is_dir() for path in self.path.glob("runs/*/predictions.csv"))
        is_settled = has_runs or not (has_a_split or self.is_empty())
        place = {name: value for name, value in (kept | parameters).items() if name == "study"}
        mark = Mark(parameters=(kept if is_settled and kept else parameters) | place, study=Fingerprint.of(study))
        mark.lenders = earlier.lenders if earlier else {}
        if lender:
            mark.lenders = mark.lenders | {lender.config.name: Fingerprint.of(lender)}
        if mark != earlier:
            keep_out_of_git(self.path)
            replace_file(self.path / MARK, mark.model_dump_json())

    def note_written(self, paths: Iterable[Path]) -> None:
        """Add files to the list of PULSE's own, as they are now."""
        for path in paths:
            entry = {"path": path.relative_to(self.path).as_posix(), "sha256": file_digest(path)}
            append_line(self.path / WRITTEN, json.dumps(entry))

    def written(self) -> set[Path]:
        """The files that PULSE wrote, and that nobody has changed since."""
        listed = {(self.path / entry["path"], entry["sha256"]) for entry in json_lines(self.path / WRITTEN)}
        paths = {path for path, _ in listed if path.is_file() and path.resolve().is_relative_to(self.path.resolve())}
        return {path for path in paths if (path, file_digest(path)) in listed}


def left_open(kept: Parameters, given: Parameters) -> Parameters:
    """Those of a folder's `kept` parameters on which the `given` ones have no say."""
    settled = {*given, *(WHO_IS_EVALUATED if given.keys() & WHO_IS_EVALUATED else ())}
    return {name: value for name, value in kept.items() if name not in settled}


def with_absolute_paths(settings: Settings, *names: str) -> Parameters:
    """Those of the `names` that have a value. A notebook starts in another folder than a command did."""
    parameters = settings.model_dump(mode="json", include=set(names), exclude_none=True)
    for name in ("study", "peer_study", "output_dir", "prompts", "embeddings", "mask_terms", "log"):
        place = parameters.get(name)
        is_a_cohort = name.endswith("study") and place in SIZES
        if isinstance(place, str) and Path(place).expanduser().exists() and not is_a_cohort:
            parameters[name] = str(Path(place).expanduser().absolute())
    return parameters


def folder_name(text: str) -> str:
    """Any `text` as the name of a folder."""
    return re.sub(r"[^\w.-]+|^\.", "_", text)
