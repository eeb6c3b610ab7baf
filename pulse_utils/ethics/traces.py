"""Finding what was made from a participant's data: what PULSE can show it wrote, and what only the user can judge."""

import html
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pulse_utils.errors import PulseError
from pulse_utils.ethics.forget import study_in
from pulse_utils.files import append_line, json_lines, replace_file
from pulse_utils.runs.folder import REPLIES, RunWriter
from pulse_utils.runs.output import MARK, PARAMETERS, WRITTEN, Fingerprint, Mark, OutputFolder
from pulse_utils.study.borrowing import PEER

FOLDERS = ("baselines", "cache", "dry_run", "earlier", "figures", "manuscript", "notebooks", "tables")
RESULTS = (*FOLDERS, "index.html", PARAMETERS, WRITTEN)
# The names that PULSE gives its files in a run's folder, in `baselines/` and in `cache/`. A `.draft` was being written.
IN_A_RUN = (
    r"(manifest|spent|predictions)\.(json|csv|\d+\.draft)|dates\.txt|\.lock"
    r"|(records|replies|decisions|seen|pending|superseded)/\w*-[0-9a-f]{8}\.(jsonl|parquet|\d+\.draft)"
)
IN_THE_CACHE = (
    r"((findings|calls)-\d+-[0-9a-f]{16}/|embeddings-|fit-)[0-9a-f]{16,32}\.(parquet|jsonl|pickle|\d+\.draft)"
    r"|\.gitignore"
    r"|(.+/)?(cross_validate|fit_and_predict)/(func_code\.py|[0-9a-f]{32}/(output\.pkl|metadata\.json)[^/]*)"
)
SPENT = "forgotten.jsonl"  # among a run's logs: what deleted ones cost, and nothing else
TEXTS, PAGES = (".csv", ".tsv", ".txt", ".md", ".json", ".jsonl", ".log"), (".ipynb", ".html")
LARGEST_SEARCHED_BYTES = 200_000_000


def traces_of(folder: str | Path, participant: str, roots: Iterable[str | Path] = (".",)) -> dict[Path, str]:
    """What PULSE made under `roots` from a `participant` of the study in a `folder`, each with how."""
    return Traces(Path(folder), participant, roots).ours


class Traces:
    """What there is under `roots` of a `participant` of the study in a `folder`.

    `ours` is what PULSE wrote in that study's output folders, and `doubtful` is the rest. Each path has its reason.
    """

    def __init__(self, folder: Path, participant: str, roots: Iterable[str | Path]) -> None:
        self._folder, self._participant = folder.expanduser().resolve(), participant
        self._study = study_in(self._folder)
        diaries = self._study.surveys_of(participant)["diary"] if self._study else []
        self._phrases = {letters[:30] for letters in map(_letters, diaries) if len(letters) >= 8}
        self.ours, self.doubtful = dict[Path, str](), dict[Path, str]()
        self._files, self._marks, self._unsearched = set[Path](), dict[Path, tuple[Mark, bool]](), set[str]()

        files = sorted({path for root in roots for path in _files_under(Path(root).expanduser())})
        outputs = {path.parent for path in files if path.name in (MARK, WRITTEN)}
        outputs |= {path.parents[2] for path in files if path.match("runs/*/manifest.json")}
        for output in sorted(outputs):
            self._look_in(OutputFolder(output))
        for path in files:
            is_told = path in self._files or path in self.doubtful or path.is_relative_to(self._folder)
            if not is_told and (sign := self._sign_in(path)):
                self.doubtful[path] = sign

    def __str__(self) -> str:
        lines = [f"PULSE made {len(self.ours)} files and folders from their data."]
        lines += [f"  {path}: {how}" for path, how in sorted(self.ours.items())]
        if self.doubtful:
            lines.append("These may hold their data too, and will not be deleted. Check them yourself:")
            lines += [f"  {path}: {why}" for path, why in sorted(self.doubtful.items())]
        if self._unsearched:
            lines.append(f"These kinds of file were not searched: {', '.join(sorted(self._unsearched))}.")
        return "\n".join(lines)

    def _look_in(self, output: OutputFolder) -> None:
        mark, study = None, self._study
        with suppress(PulseError):
            mark = output.mark()
        if not mark or not study:
            self.doubtful[output.path] = (
                "an output folder that does not say whose it is. If it is this study's, run the study into it once, "
                "and then this command again"
            )
            return
        lender = mark.lenders.get(study.config.name)
        is_own, has_lent = mark.study.is_of(study), bool(lender and lender.is_of(study))
        if not is_own and not has_lent:
            if mark.study.name == study.config.name:
                self.doubtful[output.path] = "the results of a study with this name, but with other surveys"
            return
        self._marks[output.path] = mark, is_own
        for path in output.path.glob("runs/*/manifest.json"):
            with suppress(PulseError):  # The files of a run with a damaged manifest are searched like any others.
                self._look_at(RunWriter(path.parent), study.config.name if has_lent else None)

        cache = output.path / "cache"
        own = output.written() | _named(cache, IN_THE_CACHE) | _named(output.path / "baselines", IN_A_RUN)
        # What was learnt from another study's people alone stays, since a trial would have to wait for it.
        others = [one.digest[:16] for one in mark.lenders.values() if not has_lent]
        lent = {path for digest in others for path in cache.glob(f"findings-*-{digest}/*")}
        for name in RESULTS:
            self._add(output.path / name, own | {output.path / WRITTEN}, "made from everyone's data", but=lent)

    def _look_at(self, run: RunWriter, lender: str | None) -> None:
        manifest, person, files = run.manifest, self._participant, _named(run.folder, IN_A_RUN)
        theirs = {path for path in files if path.name.startswith(f"{run.path_of(person).stem}.")}
        evaluated, peers = (
            {one for fold in manifest.split for one in fold[part]} for part in ("evaluated", "training")
        )
        if lender:
            is_borrowed = manifest.settings["peer_study"] == lender and PEER + person in peers
            how = f"a run of {manifest.study} that borrowed them as a peer" if is_borrowed else ""
        elif manifest.peer_data:  # They were nobody's peer, so the others' records stand.
            how = "their part of a run, which can go on without them" if theirs else ""
        elif person in evaluated or theirs:
            how = "a run that evaluated them"
        else:
            how = "a run that had them as a peer" if person in peers else ""
        if manifest.log and not lender and (log := (run.folder.parents[1] / manifest.log).resolve()).is_file():
            self.doubtful[log] = "a trial's log. It is primary data, so your consent form says whether their rows go"
        if how and run.is_in_use():
            self.doubtful[run.folder] = f"{how}, and that is running. Stop it, and run this command again"
        elif how and manifest.peer_data and not lender:
            theirs |= _named(run.folder, r"predictions\.(csv|\d+\.draft)")
            self._files |= theirs
            self.ours |= dict.fromkeys(theirs, how)
        elif how:
            self._add(run.folder, files, how, but={run.folder / REPLIES / SPENT})

    def _add(self, place: Path, own: set[Path], how: str, but: set[Path]) -> None:
        """A folder is listed whole only if everything in it is ours."""
        everything = set(_files_in(place)) - but
        self._files |= everything & own
        self.ours |= dict.fromkeys([place] if everything and everything <= own else everything & own, how)
        self.doubtful |= dict.fromkeys(everything - own, "among this study's results, but not known to be PULSE's")

    def _sign_in(self, path: Path) -> str | None:
        """Why a file that PULSE cannot vouch for may hold their data."""
        kind = path.suffix.lower()
        try:
            if kind not in (*TEXTS, *PAGES) or path.stat().st_size > LARGEST_SEARCHED_BYTES:
                self._unsearched.add(f"{kind} over 200 MB" if kind in (*TEXTS, *PAGES) else kind or "no extension")
                return None
            text = path.read_text("utf-8", "replace").replace("\0", "")  # With UTF-16, that leaves the letters.
        except OSError:
            return "it could not be read"
        edge = r"[\s,;|\"'<>]" if kind in PAGES else r"[\t\n,;|\"']"
        if kind in PAGES:  # What a reader sees, without the pictures.
            text = html.unescape(re.sub(r"[\w+/=]{200,}|\\n", " ", text))
        if re.search(rf"{edge} ?{re.escape(self._participant)} ?{edge}", f"\n{text}\n"):
            return "it holds their id"
        letters = _letters(re.sub(r"\\u[0-9a-f]{4}|\\n", lambda escape: json.loads(f'"{escape[0]}"'), text))
        return "it holds words from their diary" if any(phrase in letters for phrase in self._phrases) else None

    def delete(self) -> None:
        """Delete what is `ours`, file by file, so that what was put there meanwhile stays. It can be resumed."""
        for run in {path.parents[1] for path in self._files if path.match("runs/*/*/*.jsonl")}:
            self._keep_spending(RunWriter(run))
        for path in sorted(self._files, key=lambda path: path.name in ("manifest.json", WRITTEN)):
            path.unlink(missing_ok=True)
        for folder in filter(Path.is_dir, self.ours):
            for here, _, _ in os.walk(folder, topdown=False):
                with suppress(OSError):
                    Path(here).rmdir()
        if study := study_in(self._folder):  # A mark has hashes of their id and their surveys.
            for output, (mark, is_own) in self._marks.items():
                if is_own:
                    mark.study = Fingerprint.of(study)
                else:
                    mark.lenders[study.config.name] = Fingerprint.of(study)
                replace_file(output / MARK, mark.model_dump_json())

    def _keep_spending(self, run: RunWriter) -> None:
        """A budget still counts what their replies cost."""
        logs = {path.name: json_lines(path) for path in self._files if path.parent == run.folder / REPLIES}
        going = {path.name for path in self._files if path.parents[1] == run.folder}
        logs |= {name: log for name, log in run.old_logs().items() if name in going}
        spent = [json.dumps({"usage": one["usage"], "usd": one.get("usd")}) for log in logs.values() for one in log]
        if spent:
            append_line(run.folder / REPLIES / SPENT, "\n".join(spent))


def _files_under(root: Path) -> Iterator[Path]:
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


def _named(folder: Path, pattern: str) -> set[Path]:
    return {path for path in _files_in(folder) if re.fullmatch(pattern, path.relative_to(folder).as_posix())}


def _letters(text: str) -> str:
    """What is left of a diary however it was quoted or wrapped."""
    return re.sub(r"[\W_]+", "", text)
