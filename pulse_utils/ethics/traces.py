"""Finding what was made from a participant's data: what PULSE can show it wrote, and what only the user can judge."""

import html
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.ethics.forget import digests_of, study_in
from pulse_utils.provenance import PARAMETERS, WRITTEN, file_digest, written_in
from pulse_utils.runs.folder import RunWriter
from pulse_utils.runs.inputs import folder_name
from pulse_utils.runs.live.log import HEADER, read_log
from pulse_utils.runs.manifest import Manifest
from pulse_utils.study import Study
from pulse_utils.study.borrowing import PEER
from pulse_utils.study.folder import read_config, withdrawn_from
from pulse_utils.study.saving import earlier_versions
from pulse_utils.study.study import SURVEY

A_LOG = "a trial's log, with their decisions. It is primary data, so your consent form says whether their rows must go"
POOLED = "made from everyone's data"
FOLDERS = ("baselines", "cache", "dry_run", "earlier", "figures", "manuscript", "notebooks", "tables")
RESULTS = (*FOLDERS, "index.html", PARAMETERS)
# The names that PULSE gives its files in a run's folder, in `baselines/` and in `cache/`. A `.draft` was being written.
IN_A_RUN = (
    r"(manifest|spent)\.json|predictions\.csv|dates\.txt|\.lock|(manifest|spent|predictions)\.\d+\.draft"
    r"|(records|pending|superseded|decisions|seen)/\w*-[0-9a-f]{8}\.(jsonl|parquet|\d+\.draft)"
)
FINDINGS = r"findings-\d+-(?P<data>[0-9a-f]{16})/[0-9a-f]{24}\.(parquet|pickle|\d+\.draft)"
FITS = (
    r"embeddings-[0-9a-f]{16}\.(parquet|\d+\.draft)|\.gitignore"
    r"|(.+/)?(cross_validate|fit_and_predict)/(func_code\.py|[0-9a-f]{32}/(output\.pkl|metadata\.json)[^/]*)"
)
NAMING_THE_STUDY = ("tables/*.csv", "dry_run/*/about.json", "notebooks/*.html")
LARGEST_PAGE_BYTES, TEXT_SEARCHED = 200_000_000, 2_000_000
TEXTS = (".csv", ".tsv", ".txt", ".md", ".json", ".jsonl")


@dataclass
class Traces:
    """Each path with how it used them. A folder is among `ours` only if everything in it is."""

    ours: dict[Path, str] = field(default_factory=dict)
    doubtful: dict[Path, str] = field(default_factory=dict)
    files: set[Path] = field(default_factory=set)  # those of `ours`

    def add(self, folder: Path, own_files: Iterable[Path], how: str) -> None:
        """Some of a folder's files are ours, and the rest are doubtful."""
        own, everything = set(own_files), set(_files_in(folder))
        self.files |= own
        self.ours |= dict.fromkeys([folder] if own and own == everything else own, how)
        self.doubtful |= dict.fromkeys(everything - own, "among this study's results, but not known to be PULSE's")

    def delete(self) -> None:
        """File by file, so that what was put there meanwhile stays. Manifests go last, so that this can be resumed."""
        for path in sorted(self.files, key=lambda path: path.name in ("manifest.json", WRITTEN)):
            path.unlink(missing_ok=True)
        for folder in (path for path in self.ours if path.is_dir()):
            for here, _, _ in os.walk(folder, topdown=False):
                with suppress(OSError):
                    Path(here).rmdir()


def traces_of(folder: str | Path, participant: str, roots: Iterable[str | Path] = (".",)) -> dict[Path, str]:
    """The runs, caches and results under `roots` that PULSE made from a participant's data, each with how."""
    return Search(Path(folder).expanduser(), participant).under(roots).ours


class Search:
    """A study is known by its digests: now, before each import or withdrawal, and in runs that have its surveys."""

    def __init__(self, folder: Path, participant: str) -> None:
        self.folder, self.participant, self.config = folder.resolve(), participant, read_config(folder)
        self.study, self.withdrawn = study_in(folder), withdrawn_from(folder)
        self.digests = digests_of(self.study) | earlier_versions(folder, self.config.name)
        diaries = self.study.surveys_of(participant)["diary"] if self.study else []
        self.phrases = {letters[:30] for letters in map(_letters, diaries) if len(letters) >= 8}
        self.found = Traces()
        # For each output folder, the digests of studies that borrowed this one's people, and that lent it theirs.
        self.borrowers, self.lenders = defaultdict[Path, set[str]](set), defaultdict[Path, set[str]](set)

    def under(self, roots: Iterable[str | Path]) -> Traces:
        files = sorted({path for root in roots for path in _searched_files(Path(root).expanduser())})
        for path in files:
            if path.name == "manifest.json" and path.parent.name != "baselines":
                self._look_at_run(RunWriter(path.parent))
        outputs = {path.parent for path in files if path.name == WRITTEN}
        outputs |= {parent.parent for path in files for parent in path.parents if parent.name in ("runs", *RESULTS)}
        for output in sorted(outputs):
            self._look_at_results(output)
        for path in files:
            if path not in self.found.files and (sign := self._sign_in(path)):
                self.found.doubtful[path] = sign
        found = self.found
        return Traces(dict(sorted(found.ours.items())), dict(sorted(found.doubtful.items())), found.files)

    def _look_at_run(self, run: RunWriter) -> None:
        try:
            manifest = run.manifest
        except PulseError:
            if (run.folder / "records").is_dir():
                self.found.doubtful[run.folder] = "a run whose manifest cannot be read"
            return
        output = run.folder.parent.parent
        is_borrowed = any(PEER + self.participant in fold["training"] for fold in manifest.split)
        borrowing = f"a run of {manifest.study} that borrowed them as a peer"
        if manifest.peer_data in self.digests:
            self.borrowers[output].add(manifest.hashes["data"])
            if is_borrowed:
                self._add_run(run, _named(run.folder, IN_A_RUN), borrowing)
            return
        if is_borrowed and manifest.settings["peer_study"] == self.config.name:
            self.found.doubtful[run.folder] = f"{borrowing}, if its {self.config.name} is this study"
        has_our_name, has_our_digest = manifest.study == self.config.name, manifest.hashes["data"] in self.digests
        has_our_surveys = has_our_digest or self._has_our_surveys(run)
        is_ours = has_our_digest or (has_our_name and has_our_surveys)
        if is_ours:
            self.digests.add(manifest.hashes["data"])
            self.lenders[output].update(filter(None, [manifest.peer_data]))
        how = _role_in(manifest, self.participant)
        if how and is_ours and manifest.log and (log := (output / manifest.log).resolve()).is_file():
            self.found.doubtful[log] = A_LOG
        if how and is_ours and manifest.peer_data:  # They were nobody's peer, so the others' records stand.
            theirs = set(_named(run.folder, IN_A_RUN)) & set(run.files_of(self.participant))
            tables = _named(run.folder, r"predictions\.(csv|\d+\.draft)") if theirs else []
            self._add_run(run, [*theirs, *tables], "their part of a run, which can go on without them", is_whole=False)
        elif how and is_ours:
            self._add_run(run, _named(run.folder, IN_A_RUN), how)
        elif how and has_our_surveys:
            self.found.doubtful[run.folder] = f"a run of {manifest.study}, which has this id and the same surveys"
        elif how and has_our_name:
            self.found.doubtful[run.folder] = "a run with this study's name and this id, but not with its surveys"

    def _add_run(self, run: RunWriter, files: list[Path], how: str, is_whole: bool = True) -> None:
        if files and run.is_in_use():
            self.found.doubtful[run.folder] = f"{how}, and that is running. Stop it, and run this command again"
        elif is_whole:
            self.found.add(run.folder, files, how)
        else:
            self.found.files.update(files)
            self.found.ours |= dict.fromkeys(files, how)

    def _has_our_surveys(self, run: RunWriter) -> bool:
        """For a study that was changed by hand, or by a release that kept no versions."""
        try:
            rows = run.predictions()
        except (OSError, ValueError, KeyError):
            return False
        rows = rows[~rows["participant_id"].isin(self.withdrawn)]
        return self.study is not None and len(rows) > 0 and _are_of(self.study, rows)

    def _look_at_results(self, output: Path) -> None:
        written = written_in(output)
        findings = {path: _match(output / "cache", path, FINDINGS) for path in _files_in(output / "cache")}
        sources = {digest[:16] for digest in [*written.values(), *_manifest_digests(output)]}
        sources |= {found["data"] for found in findings.values() if found}
        digests, lent = self.digests | self.borrowers[output], {digest[:16] for digest in self.lenders[output]}
        ours, sources = {digest[:16] for digest in digests}, sources - lent
        if not sources & ours:
            notes = [path for pattern in NAMING_THE_STUDY for path in output.glob(pattern)]
            is_default = (output.parent.name, output.name) == ("outputs", folder_name(self.config.name))
            if is_default or any(map(self._sign_in, notes)):
                there = [output / name for name in RESULTS if (output / name).exists()]
                self.found.doubtful |= dict.fromkeys(
                    there, "it looks like this study's results, but that is not certain"
                )
            return

        def was_written(path: Path) -> bool:
            name = path.relative_to(output).as_posix()
            return name in names and written.get((name, file_digest(path))) in digests

        names = {name for name, _ in written}
        own = {path for name in RESULTS for path in _files_in(output / name) if was_written(path)}
        own |= {path for path, found in findings.items() if found and found["data"] in ours}
        if sources <= ours:  # These do not say which study they are of, so no other may have used the folder.
            own |= set(_named(output / "cache", FITS))
        if _digest_in(output / "baselines/manifest.json") in digests:
            own |= set(_named(output / "baselines", IN_A_RUN))
        for name in RESULTS:
            self.found.add(output / name, own & set(_files_in(output / name)), POOLED)
        for path, found in findings.items():
            if found and found["data"] in lent:  # made from another study's people alone
                self.found.doubtful.pop(path, None)
        if written and set(written.values()) <= digests:
            self.found.add(output / WRITTEN, [output / WRITTEN], "the list of these files")

    def _sign_in(self, path: Path) -> str | None:
        """Why a file that PULSE cannot vouch for may hold their data."""
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            if _is_a_log(path):
                return A_LOG if (read_log(path)["id"] == self.participant).any() else None
            is_page = path.suffix.lower() in (".ipynb", ".html") and path.stat().st_size < LARGEST_PAGE_BYTES
            if not is_page and (path.suffix.lower() not in TEXTS or path.is_relative_to(self.folder)):
                return None
            with path.open(encoding="utf-8", errors="replace") as file:
                text = _shown_in(path) if is_page else file.read(TEXT_SEARCHED)
            letters, their_id = _letters(text), re.escape(self.participant)
            if any(phrase in letters for phrase in self.phrases):
                return "it shows words from their diary"
            if re.search(rf"(?<![\w.]){their_id}(?!\w|\.\d)" if is_page else f'"participant_id":"{their_id}"', text):
                return "it shows their id"
            if self.config.source in text or json.dumps(self.config.source) in text:
                return "it holds results of a study with this name"
        return None


def _is_a_log(path: Path) -> bool:
    if path.suffix.lower() not in (*TEXTS, ".log") or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(HEADER)) == HEADER


def _role_in(manifest: Manifest, participant: str) -> str | None:
    if any(participant in fold["evaluated"] for fold in manifest.split):
        return "a run that evaluated them"
    return "a run that had them as a peer" if any(participant in fold["training"] for fold in manifest.split) else None


def _are_of(study: Study, rows: pd.DataFrame) -> bool:
    """Whether every row is a survey of the study, with its answers.

    A person's usual level moves as a study grows, so their states need only split their answers at some level.
    """
    for target, own in rows.groupby("target"):
        item = study.config.targets.get(target, target)
        if item not in study.config.variables:
            return False
        answers = study.surveys[SURVEY].assign(answer=study.surveys[item], label=study.labels.get(target))
        own = own.merge(answers, how="left")
        if own["answer"].isna().any():
            return False
        if item == target and not np.allclose(own["answer"], own["truth"]):
            return False
        if item != target and not own["label"].equals(own["truth"]):
            highest_no = own[own["truth"] == 0].groupby("participant_id")["answer"].max()
            lowest_yes = own[own["truth"] == 1].groupby("participant_id")["answer"].min()
            if (highest_no - lowest_yes >= 0).any():
                return False
    return True


def _searched_files(root: Path) -> Iterator[Path]:
    """Installed programs and hidden folders are left out, but for Jupyter's copies of notebooks."""
    if not root.is_dir():
        raise PulseError(f"{root}: this is not a folder. Name one that holds results.")
    for here, folders, files in os.walk(root.resolve()):
        is_installed = "pyvenv.cfg" in files or "conda-meta" in folders
        folders[:] = [
            name
            for name in folders
            if not is_installed and name != "node_modules" and (name == ".ipynb_checkpoints" or name[0] != ".")
        ]
        yield from (Path(here, name) for name in files)


def _files_in(path: Path) -> list[Path]:
    """A link counts as a file, and is not followed."""
    if path.is_file() or path.is_symlink():
        return [path]
    return [inner for child in (path.iterdir() if path.is_dir() else ()) for inner in _files_in(child)]


def _match(folder: Path, path: Path, pattern: str) -> re.Match[str] | None:
    return re.fullmatch(pattern, path.relative_to(folder).as_posix())


def _named(folder: Path, pattern: str) -> list[Path]:
    return [path for path in _files_in(folder) if _match(folder, path, pattern)]


def _manifest_digests(output: Path) -> list[str]:
    manifests = [*output.glob("runs/*/manifest.json"), output / "baselines/manifest.json"]
    return [digest for digest in map(_digest_in, manifests) if digest]


def _digest_in(manifest: Path) -> str | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads(manifest.read_bytes())["hashes"]["data"])
    return None


def _shown_in(path: Path) -> str:
    """The text of a page, or of a notebook's cells and outputs, without its pictures."""
    text = path.read_text("utf-8", "replace")
    if path.suffix.lower() == ".ipynb":
        cells = json.loads(text)["cells"]
        outputs = [output for cell in cells for output in cell.get("outputs", [])]
        parts = [cell["source"] for cell in cells] + [output.get("text", "") for output in outputs]
        parts += [own for output in outputs for kind, own in output.get("data", {}).items() if kind.startswith("text/")]
        text = " ".join("".join(part) for part in parts)
    return html.unescape(re.sub(r"base64,[\w+/=\s]+|\\n", " ", text))


def _letters(text: str) -> str:
    """What is left of a diary however it was quoted or wrapped."""
    return re.sub(r"[\W_]+", "", text)
