"""Writing a study folder: whole or not at all, and one writer at a time."""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow.parquet as pq
import yaml
from filelock import FileLock, Timeout

from pulse_utils.errors import PulseError
from pulse_utils.files import GITIGNORE, IGNORE_ALL
from pulse_utils.study.folder import CHECKED, PENDING, SET_ASIDE, load_study, read_config, table_files
from pulse_utils.study.sensing import ROWS_IN_A_GROUP, Sensing, StreamFile
from pulse_utils.study.study import Study

ORIGINALS = "originals"
LOCK = ".lock"
Table: TypeAlias = pd.DataFrame | StreamFile


def save_study(study: Study, folder: str | Path) -> None:
    """Write a study as Parquet. A folder that holds anything else is never overwritten."""
    folder = Path(folder).expanduser()
    with locked(folder):
        if any(path.name not in (LOCK, GITIGNORE) for path in folder.iterdir()):
            if (folder / "study.yaml").is_file() and load_study(folder).digest == study.digest:
                return
            raise PulseError(f"{folder}: this already holds something else. Name a new folder, or delete that one.")
        update_study(study, folder, {})


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Every writer holds this from its first read to its last write. A new folder that stays empty is removed."""
    if folder.is_file():
        raise PulseError(f"{folder}: this holds something other than a study. Name a study folder, or a new one.")
    is_new, lock = not folder.exists(), FileLock(folder / LOCK)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another command that is changing {folder}.", file=sys.stderr, flush=True)
        lock.acquire()
    try:
        _clear_drafts(folder)
        yield
    finally:
        with suppress(OSError):  # Whoever waits sees that the file has gone, and makes a new one.
            (folder / LOCK).unlink()
        lock.release()
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def _clear_drafts(folder: Path) -> None:
    """A writer that was killed leaves a change to finish, or a scratch folder that holds personal data."""
    _finish_change(folder)
    for scratch in folder.glob(".draft*"):
        is_ours = re.fullmatch(r"\.draft\w{8}", scratch.name) and scratch.is_dir() and not scratch.is_symlink()
        if is_ours and all(re.fullmatch(r"new|\d+", path.name) for path in scratch.iterdir()):
            if any(scratch.glob("[0-9]*")):  # Release 2587889 was swapping files, so a table may be nowhere but here.
                _commit(scratch / "new", folder)
            shutil.rmtree(scratch)


def with_checksums(study: Study) -> dict[str, str]:
    """The file that spares loading the check of each large stream, by its name. The streams must have been checked."""
    lines = [
        stream.checksum(name, study.config.all_streams[name]) + "\n"
        for name, stream in Sensing(study.sensing).data.items()
        if isinstance(stream, StreamFile)
    ]
    return {CHECKED: "".join(lines)} if lines else {}


def tables_of(study: Study) -> dict[str, Table]:
    streams = {f"sensing/{name}": events for name, events in Sensing(study.sensing).data.items()}
    zones = study.participants["timezone"]  # Left empty, a zone follows study.yaml.
    people = study.participants.assign(timezone=zones.mask(zones == study.config.timezone, ""))
    worked_out = [name for name in study.config.variables if name not in study.config.items]
    return {"participants": people, "surveys": study.surveys.drop(columns=worked_out)} | streams


def update_study(
    study: Study, folder: Path, before: dict[str, Table], others: dict[str, str | bytes] | None = None
) -> list[str]:
    """Write the tables that differ from `before`, and any `others` by their file names.

    A file that was written by hand may hold more than was loaded from it, so it moves to `originals/`.
    This returns the names of those.
    """
    files, settings_file = table_files(folder), folder / "study.yaml"
    is_new = all(path.name in (LOCK, "study.yaml") or path.name.startswith(".draft") for path in folder.iterdir())
    others = ({GITIGNORE: IGNORE_ALL} if is_new else {}) | (others or {})
    with changing(folder) as draft:
        replaced = []
        for name, table in tables_of(study).items():
            if name in files and is_same(table, before.get(name)):
                continue
            (draft / name).parent.mkdir(exist_ok=True)
            if isinstance(table, StreamFile):
                table.copy_to(draft / f"{name}.parquet")
            else:
                table.to_parquet(draft / f"{name}.parquet", index=False, row_group_size=ROWS_IN_A_GROUP)
            replaced += [files[name]] if name in files and _is_hand_made(files[name], table) else []
        if not settings_file.is_file() or read_config(folder).model_dump() != study.config.model_dump():
            settings = study.config.model_dump(mode="json", exclude_unset=True)
            settings = {name: settings.pop(name) for name in ("format", "name")} | settings
            (draft / "study.yaml").write_text(yaml.safe_dump(settings, sort_keys=False, allow_unicode=True), "utf-8")
            replaced += [settings_file] if settings_file.is_file() and b"#" in settings_file.read_bytes() else []
        for name, given in others.items():
            content = given.encode() if isinstance(given, str) else given
            if not (folder / name).is_file() or (folder / name).read_bytes() != content:
                (draft / name).write_bytes(content)
        for path in replaced:
            (draft / f"{path.relative_to(folder)}{SET_ASIDE}").touch()
    return [path.name for path in replaced]


def is_same(table: Table, before: Table | None) -> bool:
    return table is before or (isinstance(table, pd.DataFrame) and table.equals(before))


def _is_hand_made(path: Path, table: Table) -> bool:
    has_our_name = path.suffix == ".parquet" and path.name.islower()
    return not has_our_name or not set(pq.read_schema(path).names) <= set(table.columns)


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """An empty folder inside a locked one. Should it be left behind, the next writer removes it."""
    # A cluster may still be writing there after an error, and a network disk cannot remove a file that is open.
    with tempfile.TemporaryDirectory(prefix=".draft", dir=folder, ignore_cleanup_errors=True) as outer:
        scratch = Path(outer, "new")
        scratch.mkdir()
        yield scratch


@contextmanager
def changing(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files then take the place of the folder's own: all of them, or none."""
    with scratch_in(folder) as draft:
        yield draft
        _commit(draft, folder)


def _commit(draft: Path, folder: Path) -> None:
    """This one rename is the change. From then on, readers prefer what is pending, and any writer finishes the move."""
    draft.replace(folder / PENDING)
    _finish_change(folder)


def _finish_change(folder: Path) -> None:
    pending = folder / PENDING
    if pending.is_symlink() or not pending.is_dir():
        return
    files = [path for path in pending.rglob("*") if path.is_file()]
    for path in sorted(files, key=lambda path: path.suffix != SET_ASIDE):
        target = folder / path.relative_to(pending)
        if path.suffix != SET_ASIDE:
            target.parent.mkdir(exist_ok=True)
            path.replace(target)
            continue
        if (old := target.with_suffix("")).exists():
            names = (f"{old.stem}{f'_{number}' if number > 1 else ''}{old.suffix}" for number in count(1))
            (folder / ORIGINALS).mkdir(exist_ok=True)
            old.replace(next(place for name in names if not (place := folder / ORIGINALS / name).exists()))
        path.unlink()
    shutil.rmtree(pending)
