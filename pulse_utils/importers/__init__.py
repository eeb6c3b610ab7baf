"""Importers add an export to a study folder, and report what they did with every row."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from pulse_utils.errors import PulseError, suggest
from pulse_utils.importers.adding import combined, open_folder
from pulse_utils.importers.aware import import_aware
from pulse_utils.importers.beiwe import import_beiwe
from pulse_utils.importers.history import History
from pulse_utils.importers.job import Job
from pulse_utils.importers.mapping import Mapping, load_mapping, presets
from pulse_utils.importers.roster import Roster
from pulse_utils.importers.studentlife import import_studentlife
from pulse_utils.importers.table import import_table
from pulse_utils.importers.table.draft import write_draft
from pulse_utils.study import Study
from pulse_utils.study.coverage import coverage
from pulse_utils.study.folder import withdrawn_from
from pulse_utils.study.reading import read_yaml
from pulse_utils.study.saving import (
    is_same,
    locked,
    scratch_in,
    tables_of,
    update_study,
    with_checksums,
)
from pulse_utils.study.summaries import refuse_undeclared_summaries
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
    encoding: str | None = None,
    workers: int = 1,
    scheduler: str | None = None,
) -> str:
    """Add the export at `source` to a study folder, and return a report. A failed import changes nothing.

    `kind` is as for `pulse import`. The `mapping` is a file of columns, ids and zones. `encoding` is for a draft, which
    has no mapping yet. `workers` or a Dask `scheduler` spread the reading.
    """
    # A preset that has a name describes a whole public study, and is a kind of its own.
    studies = [name for name, path in presets().items() if "name" in read_yaml(path)]
    if kind not in (*IMPORTERS, *studies):
        raise PulseError(f"There is no importer named {kind}. {suggest(kind, [*IMPORTERS, *studies])}")
    source, folder = Path(source).expanduser(), Path(folder).expanduser()
    if workers < 1:
        raise PulseError(f"workers is {workers}. Make it at least 1.")
    if not source.exists():
        raise PulseError(f"{source}: there is no such file or folder. Check the path.")
    if encoding and (mapping or kind != "table"):
        raise PulseError(f"--encoding is for the draft of a table. Write `encoding: {encoding}` in the mapping.")
    preset = None if kind in IMPORTERS else kind
    given = load_mapping(Path(mapping) if mapping else None, preset=preset, encoding=encoding)
    is_draft = kind == "table" and not mapping
    with locked(folder), scratch_in(folder.absolute()) as scratch:
        return _add(kind, source, folder, given, scratch, Workers(workers, scheduler), is_draft)


def _add(kind: str, source: Path, folder: Path, given: Mapping, scratch: Path, workers: Workers, is_draft: bool) -> str:
    read, id_column = IMPORTERS.get(kind, IMPORTERS["table"])
    settings, before = open_folder(folder)
    tables = tables_of(before) if before else {}
    known = tables.get("participants", pd.DataFrame(columns=["participant_id"]))
    roster = Roster(given, id_column, known, settings.get("timezone"), withdrawn_from(folder))
    job = Job(source, folder, given, roster, scratch, workers)
    job.report.notes += job.roster.notes
    if is_draft:
        draft = write_draft(job)
        job.note(f"Nothing was imported yet. Finish the draft {draft}, then add: --mapping {draft}")
        return job.report.text()
    read(job)
    if not job.sensing and not (before and job.spans.keys() & before.sensing.keys()) and not any(map(len, job.surveys)):
        raise PulseError(f"{source}: no row could be used, so nothing was imported.\n{job.report.text()}")
    study = combined(job, history := History(folder, before), settings, before)
    refuse_undeclared_summaries(study)
    has_changed = not before or _has_changed(before, study)
    others = history.contents(job.report, has_changed) | with_checksums(study)
    summary = [*coverage(study), f"Wrote {folder}. {study!r}"]
    moved = update_study(study, folder, tables, others)
    job.report.notes += [f"{name} was written anew. What it was is kept in originals/." for name in moved]
    return "\n".join([job.report.text(), *summary])


def _has_changed(before: Study, study: Study) -> bool:
    """Whether their digests differ, without reading the streams."""
    old, new = tables_of(before), tables_of(study)
    if not all(is_same(new[name], old.get(name)) for name in new if name.startswith("sensing/")):
        return True
    return replace(before, sensing={}).digest != replace(study, sensing={}).digest
