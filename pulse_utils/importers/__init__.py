"""Importers turn an export into a study. Each also returns notes on what it left out."""

from pathlib import Path

from pulse_utils.errors import PulseError, suggest
from pulse_utils.importers.semeval import read_semeval
from pulse_utils.importers.studentlife import read_studentlife
from pulse_utils.study import save_study

__all__ = ["import_study"]

IMPORTERS = {"studentlife": read_studentlife, "semeval": read_semeval}


def import_study(kind: str, source: str | Path, folder: str | Path) -> str:
    """Write the export at `source` as a study folder, and return a report. A failed import writes nothing."""
    if kind not in IMPORTERS:
        raise PulseError(f"There is no importer named {kind}. {suggest(kind, IMPORTERS)}")
    source = Path(source).expanduser()
    if not source.is_dir():
        raise PulseError(f"{source}: this is not a folder. Unpack the download, and name its folder.")
    study, notes = IMPORTERS[kind](source)
    save_study(study, folder)
    return "\n".join([*notes, f"Wrote {folder}. {study!r}"])
