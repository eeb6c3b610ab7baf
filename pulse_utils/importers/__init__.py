"""Importers add an export to a study folder, and report what they did with every row."""

from pathlib import Path

import pandas as pd

from pulse_utils.errors import PulseError, suggest
from pulse_utils.importers.adding import combined, open_folder
from pulse_utils.importers.aware import import_aware
from pulse_utils.importers.beiwe import import_beiwe
from pulse_utils.importers.job import Job
from pulse_utils.importers.mapping import Mapping, load_mapping, presets
from pulse_utils.importers.roster import Roster
from pulse_utils.importers.studentlife import import_studentlife
from pulse_utils.importers.table import import_table
from pulse_utils.importers.table.draft import write_draft
from pulse_utils.study.coverage import coverage
from pulse_utils.study.folder import withdrawn_from
from pulse_utils.study.reading import read_yaml
from pulse_utils.study.saving import VERSIONS, locked, tables_of, update_study, with_versions
from pulse_utils.workers import Workers

__all__ = ["import_study"]

# Each kind's code, and the column of a participants file that has its ids.
IMPORTERS = {
    "table": (import_table, "survey_id"),
    "aware": (import_aware, "device_id"),
    "beiwe": (import_beiwe, "beiwe_id"),
    "studentlife": (import_studentlife, "survey_id"),
}


def import_study(
    kind: str,
    source: str | Path,
    folder: str | Path,
    mapping: str | Path | None = None,
    *,
    workers: int = 1,
    scheduler: str | None = None,
) -> str:
    """Add the export at `source` to a study folder, and return a report. A failed import changes nothing."""
    # A preset that has a name describes a whole public study, and is a kind of its own.
    studies = [name for name, path in presets().items() if "name" in read_yaml(path)]
    if kind not in (*IMPORTERS, *studies):
        raise PulseError(f"There is no importer named {kind}. {suggest(kind, [*IMPORTERS, *studies])}")
    source, folder = Path(source).expanduser(), Path(folder).expanduser()
    if workers < 1:
        raise PulseError(f"workers is {workers}. Make it at least 1.")
    if not source.exists():
        raise PulseError(f"{source}: there is no such file or folder. Check the path.")
    given = load_mapping(Path(mapping) if mapping else None, **({} if kind in IMPORTERS else {"preset": kind}))
    with locked(folder):
        return _add(kind, source, folder, given, Workers(workers, scheduler), is_draft=kind == "table" and not mapping)


def _add(kind: str, source: Path, folder: Path, given: Mapping, workers: Workers, is_draft: bool) -> str:
    read, id_column = IMPORTERS.get(kind, IMPORTERS["table"])
    settings, before = open_folder(folder)
    known = tables_of(before)["participants"] if before else pd.DataFrame(columns=["participant_id"])
    job = Job(source, folder, given, Roster(given, id_column, known, settings.get("timezone"), withdrawn_from(folder)))
    job.workers = workers
    job.report.notes += job.roster.notes
    if is_draft:
        draft = write_draft(job)
        job.report.notes.append(f"Nothing was imported yet. Finish the draft {draft}, then add: --mapping {draft}")
        return job.report.text()
    read(job)
    if not job.sensing and not any(map(len, job.surveys)):
        raise PulseError(f"{source}: no row could be used, so nothing was imported.\n{job.report.text()}")
    study = combined(job, settings, before)
    if before and before.digest != study.digest:
        job.texts |= with_versions(folder, before.config.name, {before.digest})
    if not before and (folder / VERSIONS).exists():  # Its tables were removed, so this is a new study.
        job.texts[VERSIONS] = ""
    moved = update_study(study, folder, tables_of(before) if before else {}, job.texts)
    job.report.notes += [f"{name} was written anew. What it was is kept in originals/." for name in moved]
    return "\n".join([job.report.text(), *coverage(study), f"Wrote {folder}. {study!r}"])
