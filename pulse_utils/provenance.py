"""A list of the tables, figures and pages that PULSE wrote, so that it can tell them from the user's own."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pulse_utils.files import append_line, whole_lines

WRITTEN = ".written.jsonl"
PARAMETERS = "parameters.yaml"


def note_written(output_dir: Path, paths: Iterable[Path], study_digest: str) -> None:
    lines = [
        json.dumps({"path": path.relative_to(output_dir).as_posix(), "sha256": file_digest(path), "data": study_digest})
        for path in paths
    ]
    if lines:
        append_line(output_dir / WRITTEN, "\n".join(lines))


def written_in(output_dir: Path) -> dict[tuple[str, str], str]:
    """The digest of the study that each file was made from, by the file's path and its own digest."""
    found = {}
    for line in whole_lines(output_dir / WRITTEN):
        with suppress(ValueError, KeyError, TypeError):  # A file whose line was cut off is no longer known.
            entry = json.loads(line)
            found[entry["path"], entry["sha256"]] = entry["data"]
    return found


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
