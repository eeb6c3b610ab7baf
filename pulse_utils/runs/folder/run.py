"""The run folder: a manifest, a file of records for each participant, and the predictions table."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout
from pydantic import ValidationError

from pulse_utils.errors import PulseError
from pulse_utils.files import append_line, drop_half_line, replace_file, whole_lines
from pulse_utils.runs.folder.manifest import FORMAT, Manifest
from pulse_utils.runs.folder.records import Record
from pulse_utils.runs.folder.table import read_predictions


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

    def records(self, participant: str | None = None) -> Iterator[Record]:
        """One participant's records in order, or everyone's."""
        return self._read("records", participant)

    def _read(self, folder: str, participant: str | None) -> Iterator[Record]:
        paths = self.folder.glob(f"{folder}/*.jsonl") if participant is None else [self._path_of(participant, folder)]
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

    def _path_of(self, participant: str, folder: str = "records") -> Path:
        """Any id makes a safe file name, and one of its own even where letter case is ignored."""
        readable = re.sub(r"[^A-Za-z0-9_]", "_", participant)[:40]
        return self.folder / folder / f"{readable}-{hashlib.sha256(participant.encode()).hexdigest()[:8]}.jsonl"


class RunWriter(Run):
    """The side of a run that only an experiment uses."""

    def has_records(self) -> bool:
        return any(self.folder.glob("records/*.jsonl"))

    def n_records(self, participant: str) -> int:
        path = self._path_of(participant)
        return path.read_bytes().count(b"\n") if path.is_file() else 0

    def check(self, wanted: Manifest, ignoring: tuple[str, ...] = ()) -> None:
        if differences := self.manifest.differences(wanted, ignoring):
            raise PulseError(
                f"{self.folder} holds a run with other settings: {'; '.join(differences)}. "
                "Restore them, or choose another run_name or output_dir."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder for one process."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise PulseError(f"{self.folder}: another process is running this. Wait for it, or stop it.") from None
        with lock:
            yield

    def begin(self, wanted: Manifest, has_work: bool) -> None:
        """The run must be new, or have the same settings. One that needs no work may be an earlier release's."""
        if self.has_records():
            self.check(wanted, () if has_work else self.manifest.of_its_release)
        else:  # Nothing can be mixed with a run that never got to its first record.
            replace_file(self._manifest, wanted.model_dump_json(indent=2))
        for path in self.folder.glob("*/*.jsonl"):
            drop_half_line(path)

    def append(self, record: Record) -> None:
        append_line(self._path_of(record.participant_id), record.model_dump_json())
        self.journal_of(record.participant_id).unlink(missing_ok=True)

    def journal_of(self, participant: str) -> Path:
        return self._path_of(participant, "pending")

    def journals(self) -> list[Path]:
        return sorted(self.folder.glob("pending/*.jsonl"))

    def supersede(self, participant: str, n_kept: int) -> None:
        """Set aside a participant's records after their first `n_kept`. They were paid for, so none is deleted."""
        lines = [line + b"\n" for line in whole_lines(self._path_of(participant))]
        aside = self._path_of(participant, "superseded")
        replace_file(aside, b"".join([*(line + b"\n" for line in whole_lines(aside)), *lines[n_kept:]]))
        replace_file(self._path_of(participant), b"".join(lines[:n_kept]))

    def superseded(self, participant: str | None = None) -> Iterator[Record]:
        return self._read("superseded", participant)
