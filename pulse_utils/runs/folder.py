"""What is stored under `OUTPUT_DIR`: each run's folder, with its records. `docs/runs.md` gives the format."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from pulse_utils.agent.agent import Record
from pulse_utils.agent.conversation import Usage
from pulse_utils.errors import PulseError, warn
from pulse_utils.files import append_line, drop_half_line, locking, read_cache, replace_file, whole_lines
from pulse_utils.provenance import text_digest
from pulse_utils.runs.manifest import FORMAT, OF_THE_RELEASE, PEERS, Manifest
from pulse_utils.runs.predictions import read_baselines, read_predictions

DECISIONS = "decisions"  # the folder for the records of `pulse decide`
SPENT = "spent.json"  # a running total, for the other runs under `total_cost_usd`
DATES = "dates.txt"  # the days on which records were made, which a paper must report


class Run:
    """One condition's results under one model, at `OUTPUT_DIR/runs/RUN_NAME`."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._manifest = self.folder / "manifest.json"

    def __repr__(self) -> str:
        return f"Run({self.folder.name})"

    @property
    def manifest(self) -> Manifest:
        try:
            stored = json.loads(self._manifest.read_bytes())
            if stored["format"] == FORMAT:
                return Manifest.model_validate(stored)
        except (OSError, ValueError, KeyError, TypeError):
            raise PulseError(f"{self._manifest}: missing or damaged. Restore it, or use another run_name.") from None
        raise PulseError(f"{self._manifest}: this PULSE reads format {FORMAT}, not {stored['format']}. Upgrade PULSE.")

    @property
    def dates(self) -> list[str]:
        """The days (UTC) on which its records were made, in order. Runs of the first release do not say."""
        text = b"\n".join(whole_lines(self.folder / DATES)).decode(errors="replace")
        return sorted(set(re.findall(r"\d{4}-\d\d-\d\d", text)))

    def records(self, participant: str | None = None) -> Iterator[Record]:
        """One participant's records in order, or everyone's."""
        return self._read("records", participant)

    def decisions(self, participant: str | None = None) -> Iterator[Record]:
        """The predictions that `pulse decide` made, apart from those of surveys."""
        return self._read(DECISIONS, participant)

    def _read(self, folder: str, participant: str | None) -> Iterator[Record]:
        paths = self.folder.glob(f"{folder}/*.jsonl") if participant is None else [self.path_of(participant, folder)]
        for path in sorted(paths):
            for number, line in enumerate(whole_lines(path), start=1):
                try:
                    yield Record.model_validate_json(line)
                except ValidationError:
                    raise PulseError(
                        f"{path}, line {number}: not a valid record. Delete it and the lines after it, and run again."
                    ) from None

    def predictions(self) -> pd.DataFrame:
        return read_predictions(self.folder)

    def warn_if_mixed(self, names_hosts: bool) -> None:
        """A gateway, or a new `base_url`, may have put another model behind the same name."""
        sources: Counter[tuple[str | None, str | None]] = Counter()
        for record in self.records() if self.manifest.is_remote else ():
            replies = [*record.steps, *filter(None, [record.reflection])]
            sources.update((reply.model, reply.host) for reply in replies if reply.host)
        if len(sources) > 1:
            told = [
                f"{n:,} from {model} at {host if names_hosts else f'server {number}'}"
                for number, ((model, host), n) in enumerate(sources.items(), start=1)
            ]
            warn(f"{self.folder.name} holds replies from more than one model or host: {'; '.join(told)}.")

    def path_of(self, participant: str, folder: str = "records") -> Path:
        """Any id makes a safe file name, and one of its own even where letter case is ignored."""
        readable = re.sub(r"[^A-Za-z0-9_]", "_", participant)[:40]
        return self.folder / folder / f"{readable}-{text_digest(participant)[:8]}.jsonl"


def runs_in(output_dir: str | Path, model: str) -> list[Run]:
    """A model's run of each condition, and then the baselines as a run, without loading the study.

    Of several runs of a condition, it is the one with the default name. They must be of one data set and one split.
    """
    folder, found = Path(output_dir).expanduser(), dict[str, Run]()
    for path in sorted(folder.glob("runs/*/predictions.csv"), key=lambda path: path.parent.name):
        run, name = Run(path.parent), path.parent.name
        condition = run.manifest.condition.name
        is_default = name.startswith(f"{condition}-") and run.manifest.model in (model, Path(model).name)
        if is_default and not re.search(r"-repeat_\d+$", name):
            found.setdefault(condition, run)
    if not found:
        return []
    latest = max(found.values(), key=lambda run: (run.folder / "predictions.csv").stat().st_mtime).manifest
    runs = []
    for run in found.values():
        if run.manifest.changes(latest).keys() & {"data", "split", PEERS}:
            raise PulseError(f"{folder}: its runs are of different data or splits. Move the odd ones away.")
        if run.manifest.has_the_data_of(latest):
            runs.append(run)
        else:
            warn(f"{run.folder.name} is left out, since it has not been run since the last import.")
    made_from = {name: latest.hashes[name] for name in ("data", "split")}
    has_baselines = read_baselines(folder / "baselines", made_from) is not None
    return [*runs, *([Run(folder / "baselines")] if has_baselines else [])]


class RunWriter(Run):
    """The side of a run that only an experiment uses."""

    def has_records(self) -> bool:
        return any(self.folder.glob("records/*.jsonl"))

    def n_records(self, participant: str) -> int:
        path = self.path_of(participant)
        return path.read_bytes().count(b"\n") if path.is_file() else 0

    def check(self, wanted: Manifest, ignoring: Collection[str] = ()) -> None:
        changes = {name: text for name, text in self.manifest.changes(wanted).items() if name not in ignoring}
        if changes:
            fix = "Finish it with the PULSE that began it" if changes.keys() & OF_THE_RELEASE else "Restore them"
            is_growing = changes.keys() & {PEERS, "data"} and not wanted.peer_data
            raise PulseError(
                f"{self.folder} holds a run with other settings: {'; '.join(changes.values())}. "
                f"{fix}, or choose a new run_name or output_dir."
                + (" A study that is still growing needs peers that are not: see peer_study." if is_growing else "")
                + (" peer_study must be a finished study." if PEERS in changes and wanted.peer_data else "")
            )

    def locked(self) -> AbstractContextManager[None]:
        """Hold the folder for one process."""
        return locking(
            self.folder / ".lock", f"{self.folder}: another process is running this. Wait for it, or stop it."
        )

    def is_in_use(self) -> bool:
        if not (self.folder / ".lock").exists():
            return False
        try:
            with self.locked():
                return False
        except PulseError:
            return True

    def begin(self, wanted: Manifest, has_work: bool) -> None:
        """The run must be new, or have the same settings. One that needs no work may be an earlier release's."""
        if self.has_records():
            # Masking is on by default, and a run from before it could not ask for it.
            excused = OF_THE_RELEASE if "mask" in self.manifest.settings else (*OF_THE_RELEASE, "mask")
            self.check(wanted, () if has_work else excused)
        else:  # Nothing can be mixed with a run that never got to its first record.
            self.describe(wanted)
        self.drop_half_lines()

    def is_begun(self) -> bool:
        return self._manifest.is_file()

    def drop_half_lines(self) -> None:
        for path in self.folder.glob("*/*.jsonl"):
            drop_half_line(path)

    def describe(self, manifest: Manifest) -> None:
        replace_file(self._manifest, manifest.model_dump_json(indent=2))

    def seen(self, participant: str) -> pd.DataFrame | None:
        return read_cache(self.path_of(participant, "seen").with_suffix(".parquet"))

    def keep_seen(self, participant: str, rows: pd.DataFrame) -> None:
        replace_file(self.path_of(participant, "seen").with_suffix(".parquet"), rows.to_parquet())

    def files_of(self, participant: str) -> list[Path]:
        return list(self.folder.glob(f"*/{self.path_of(participant).stem}.*"))

    def last_decision(self, participant: str) -> Record | None:
        lines = whole_lines(self.path_of(participant, DECISIONS))
        with suppress(ValidationError, IndexError):
            return Record.model_validate_json(lines[-1])
        return None

    def append(self, record: Record, folder: str = "records") -> None:
        today = pd.Timestamp.now("UTC").date().isoformat()
        if today not in self.dates:
            append_line(self.folder / DATES, today)
        append_line(self.path_of(record.participant_id, folder), record.model_dump_json())
        path = self.path_of(record.participant_id, "pending")
        # A survey that is tried again comes before one that was under way.
        if later := [json.dumps(one) + "\n" for one in _entries(path) if _time_of(one) > record.time]:
            replace_file(path, "".join(later))
        else:
            path.unlink(missing_ok=True)

    def add_pending(self, participant: str, time: datetime, entry: dict[str, Any]) -> None:
        append_line(self.path_of(participant, "pending"), json.dumps({"time": time.isoformat()} | entry))

    def pending(self, participant: str, time: datetime) -> list[dict[str, Any]]:
        return [entry for entry in _entries(self.path_of(participant, "pending")) if _time_of(entry) == time]

    def paid_for(self) -> Iterator[tuple[Usage, Record | None]]:
        """Its records, then those set aside, and replies that have no record yet."""
        set_aside, last = {}, dict[Path, datetime]()
        for record in self.superseded():
            if record.status == "ok":
                set_aside[record.model_dump_json()] = record.usage
            else:  # A failure is never used again, even if it repeats to the letter.
                yield record.usage, None
        for record in chain(self.records(), self.decisions()):
            if set_aside:
                set_aside.pop(record.model_dump_json(), None)  # It was used again.
            path = self.path_of(record.participant_id, "pending")
            last[path] = max(record.time, last.get(path, record.time))
            yield record.usage, record
        yield from ((usage, None) for usage in set_aside.values())
        for path in self.folder.glob("pending/*.jsonl"):
            # A survey may have got its record just before the run stopped.
            waiting = [entry for entry in _entries(path) if path not in last or _time_of(entry) > last[path]]
            yield from ((Usage(**entry["step"]["usage"]), None) for entry in waiting)

    def supersede(self, participant: str, n_standing: int) -> None:
        """Set aside a participant's records after their first `n_standing`. They were paid for, so none is deleted."""
        lines = [line + b"\n" for line in whole_lines(self.path_of(participant))]
        aside = self.path_of(participant, "superseded")
        replace_file(aside, b"".join([*(line + b"\n" for line in whole_lines(aside)), *lines[n_standing:]]))
        replace_file(self.path_of(participant), b"".join(lines[:n_standing]))

    def superseded(self, participant: str | None = None) -> Iterator[Record]:
        return self._read("superseded", participant)


def _entries(path: Path) -> list[dict[str, Any]]:
    found = []
    with suppress(ValueError):  # What is damaged is asked for again.
        for line in whole_lines(path):
            found.append(json.loads(line))
    return found


def _time_of(entry: dict[str, Any]) -> datetime:
    return datetime.fromisoformat(entry["time"])
