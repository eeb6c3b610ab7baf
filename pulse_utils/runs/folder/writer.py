"""Adding to a run folder, so that nothing which was paid for is lost."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pulse_utils.errors import PulseError
from pulse_utils.files import append_line, drop_half_line, replace_file, whole_lines
from pulse_utils.runs.folder.manifest import Manifest
from pulse_utils.runs.folder.records import Record
from pulse_utils.runs.folder.run import Run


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
            self.check(wanted, () if has_work else self.manifest.of_its_release)
        else:  # Nothing can be mixed with a run that never got to its first record.
            replace_file(self._manifest, wanted.model_dump_json(indent=2))
        for path in self.folder.glob("*/*.jsonl"):
            drop_half_line(path)

    def append(self, record: Record) -> None:
        append_line(self._path_of(record.participant_id), record.model_dump_json())
        path = self._path_of(record.participant_id, "pending")
        # A survey that is tried again comes before one that was under way.
        if later := [json.dumps(one) + "\n" for one in _entries(path) if _time_of(one) > record.time]:
            replace_file(path, "".join(later))
        else:
            path.unlink(missing_ok=True)

    def add_pending(self, participant: str, time: datetime, entry: dict[str, Any]) -> None:
        append_line(self._path_of(participant, "pending"), json.dumps({"time": time.isoformat()} | entry))

    def pending(self, participant: str, time: datetime) -> list[dict[str, Any]]:
        return [entry for entry in _entries(self._path_of(participant, "pending")) if _time_of(entry) == time]

    def unrecorded(self, last_recorded: dict[str, datetime]) -> Iterator[dict[str, Any]]:
        """Everyone's pending replies, but for those whose survey got its record just before the run stopped."""
        last = {self._path_of(person, "pending"): time for person, time in last_recorded.items()}
        for path in self.folder.glob("pending/*.jsonl"):
            yield from (entry for entry in _entries(path) if path not in last or _time_of(entry) > last[path])

    def supersede(self, participant: str, n_standing: int) -> None:
        """Set aside a participant's records after their first `n_standing`. They were paid for, so none is deleted."""
        lines = [line + b"\n" for line in whole_lines(self._path_of(participant))]
        aside = self._path_of(participant, "superseded")
        replace_file(aside, b"".join([*(line + b"\n" for line in whole_lines(aside)), *lines[n_standing:]]))
        replace_file(self._path_of(participant), b"".join(lines[:n_standing]))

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
