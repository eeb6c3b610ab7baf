"""Importers add an export to a study folder, and report what they did with every row."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pulse_utils.errors import PulseError, suggest
from pulse_utils.importers.aware import import_aware
from pulse_utils.importers.beiwe import import_beiwe
from pulse_utils.importers.history import History
from pulse_utils.importers.job import CORRECTED, Job
from pulse_utils.importers.mapping import Mapping, load_mapping, presets
from pulse_utils.importers.matching import matched
from pulse_utils.importers.merging import merged_streams
from pulse_utils.importers.roster import Roster
from pulse_utils.importers.studentlife import import_studentlife
from pulse_utils.importers.table import import_table
from pulse_utils.importers.table.draft import write_draft
from pulse_utils.study import Study
from pulse_utils.study.config import FORMAT, StudyConfig, parse_config
from pulse_utils.study.coverage import coverage
from pulse_utils.study.folder import load_tables, read_config, table_files, withdrawn_from
from pulse_utils.study.reading import read_yaml
from pulse_utils.study.saving import is_same, locked, scratch_in, tables_of, update_study, with_checksums
from pulse_utils.study.sensing import Sensing
from pulse_utils.study.study import SURVEY
from pulse_utils.study.summaries import refuse_undeclared_summaries
from pulse_utils.study.tables import build_study
from pulse_utils.study.twins import merge_twins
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


def open_folder(folder: Path) -> tuple[dict[str, Any], Study | None]:
    """The settings and the study so far. A folder may be new, or hold only a `study.yaml`."""
    if not (folder / "study.yaml").is_file():
        if table_files(folder):
            raise PulseError(f"{folder}: this holds something other than a study. Name a study folder, or a new one.")
        return {"format": FORMAT}, None
    config, files = read_config(folder), table_files(folder)
    study = load_tables(files, config) if "participants" in files else None
    return (study.config if study else config).model_dump(exclude_unset=True), study


def combined(job: Job, history: History, settings: dict[str, Any], before: Study | None) -> Study:
    settings = _settings(job, settings)
    config = parse_config(settings, "The mapping")
    _refuse_other_rows(job, config, before)
    people, stored = job.people(), set(before.participants["participant_id"] if before else ())
    job.roster.refuse_doubles(people, stored)
    history.add_files(job.files_read)
    history.refuse_new_zones(job.roster)
    history.refuse_new_clocks(added := job.all_spans())
    surveys = _surveys(job, before, config)
    sensing = merged_streams(job, history, added, config, Sensing(before.sensing if before else {}), surveys)
    participants = job.roster.table(people | stored)
    for setting, holder in {"profile": "the profile lacks", "groups": "the groups lack"}.items():
        if lacking := [name for name in getattr(job.mapping, setting) if name not in participants]:
            job.note(f"No value was found for {', '.join(lacking)}, so {holder} it for now.")
            settings[setting] = [name for name in settings[setting] if name not in lacking]
    if not config.variables:
        settings.pop("feedback", None)
    return replace(build_study(settings, participants, surveys, {}), sensing=Sensing(sensing))


def _refuse_other_rows(job: Job, config: StudyConfig, before: Study | None) -> None:
    """Rows that mean something else cannot join those that are there."""
    tables = [*job.surveys, *([before.surveys] if before and len(before.surveys) else [])]
    if len({"opened_at" in table.columns.difference(config.items) for table in tables}) > 1:
        raise PulseError(
            f"{job.folder}: some surveys would be timed by when they were sent, and others by when they were opened. "
            "Give every table `sent` and `responsive_within`, and import into a new folder."
        )
    for name in before.sensing if before else ():
        old, new = before.config.all_streams[name], config.all_streams[name]  # type: ignore[union-attr]
        if old.column_types(name) != new.column_types(name):
            raise PulseError(f"stream: {name} has other columns in {job.folder}. Give it those, or another name.")


def _settings(job: Job, old: dict[str, Any]) -> dict[str, Any]:
    """What an import says of items and the zone must agree with the study, since stored rows depend on those."""
    new = job.settings | job.mapping.model_dump(
        include={"name", "population", "timezone", "state_rule", "clocks_checked"}, exclude_none=True
    )
    if old.get("timezone") not in (None, new.get("timezone", old.get("timezone"))):
        raise PulseError(
            f"timezone is {new['timezone']}, but {old['timezone']} in {job.folder}. "
            "Give people their own in `participants`."
        )
    for name in ("name", "population", "state_rule"):
        if name in old and new.get(name, old[name]) != old[name]:
            job.note(f"The study's {name} was '{old[name]}', and is now '{new[name]}'.")
    items = dict(old.get("items", {}))
    for name, item in new.get("items", {}).items():
        scales = [(*(own.get("range") or ()), bool(own.get("categories"))) for own in (items.get(name, item), item)]
        if scales[0] != scales[1]:
            raise PulseError(f"items: {name} has another scale in {job.folder}. Give it that, or another name.")
        items[name] = items.get(name, {}) | item
    streams = dict(old.get("streams", {}))
    for name, stream in job.streams.items():  # What was added by hand stays, such as `covers`.
        earlier = streams.get(name, {})
        streams[name] = (
            earlier | stream if earlier.get("shape") == stream.get("shape", earlier.get("shape")) else stream
        )
    profile = job.mapping.profile if "profile" in job.mapping.model_fields_set else (old | new).get("profile", ())
    if gone := [name for name in old.get("profile", ()) if name not in profile]:
        job.note(f"The profile no longer has {', '.join(gone)}.")
    if "items" in new:
        new |= job.mapping.model_dump(include={"focus", "feedback"}, exclude_none=True)
    if "groups" in job.mapping.model_fields_set:
        new["groups"] = list(job.mapping.groups)
    return (
        {"name": job.folder.resolve().name} | old | new | {"items": items, "streams": streams, "profile": list(profile)}
    )


def _surveys(job: Job, before: Study | None, config: StudyConfig) -> pd.DataFrame:
    answers = ["diary", *config.items]
    within = pd.Timedelta(min(one.twins_within for one in job.mapping.tables or [job.mapping]))

    def as_one(tables: list[pd.DataFrame]) -> pd.DataFrame:
        rows = pd.concat(tables, ignore_index=True)
        return merge_twins(rows, list(rows.filter(answers)), within) if len(tables) > 1 else rows

    tables, stored = list(filter(len, job.surveys)), before.surveys if before else pd.DataFrame()
    if len(tables) > 1:
        n_rows, tables = sum(map(len, tables)), [as_one(tables)]
        job.report.count("surveys", "with another file's row of the same survey", n_rows - len(tables[0]), "joined")
    if len(stored):
        tables = matched(stored, tables[0], answers, within) if tables else [stored]
    surveys = as_one(tables) if tables else pd.DataFrame(columns=[*SURVEY, "opened_at"])
    surveys = surveys.reindex(columns=surveys.columns.union(answers, sort=False))
    if (clash := surveys.duplicated(SURVEY)).any():
        person, time = surveys.loc[clash, SURVEY].iloc[0]
        raise PulseError(
            f"{job.source}: {person} has two surveys at {time}, with different answers. If the mapping or the export "
            "has changed since an earlier import, import into a new folder."
        )
    if len(stored) and any(map(len, job.surveys)):
        n_stored, columns = len(stored), list(stored.filter([*SURVEY, *answers, "opened_at"]))
        both = pd.concat([surveys.filter(columns), stored[columns]]).replace("", None)
        job.report.count("surveys", CORRECTED, n_stored - both.duplicated().sum(), "changed")
        job.report.count("surveys", "with a stored survey", len(tables[0]) + n_stored - len(surveys), "joined")
        job.note(f"Surveys: {len(surveys) - n_stored:,} are new, and {n_stored:,} were there.")
    return surveys
