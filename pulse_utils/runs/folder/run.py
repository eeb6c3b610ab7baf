"""The run folder: a manifest, a file of records for each participant, and the predictions table."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from pydantic import ValidationError

from pulse_utils.errors import PulseError
from pulse_utils.files import whole_lines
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
