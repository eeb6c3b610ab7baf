"""Writing a study folder, whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import yaml

from pulse_utils.errors import PulseError
from pulse_utils.study.folder import load_study, read_config, table_files
from pulse_utils.study.sensing import ROWS_IN_A_GROUP
from pulse_utils.study.study import Study

ORIGINALS = "originals"


def save_study(study: Study, folder: str | Path) -> None:
    """Write a study as Parquet. A folder that holds anything else is never overwritten."""
    folder = Path(folder).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        if (folder / "study.yaml").is_file() and load_study(folder).digest == study.digest:
            return
        raise PulseError(f"{folder}: this already holds something else. Name a new folder, or delete that one.")
    update_study(study, folder, {})


def tables_of(study: Study) -> dict[str, pd.DataFrame]:
    streams = {f"sensing/{name}": events for name, events in study.sensing.items()}
    zones = study.participants["timezone"]  # Left empty, a zone follows study.yaml.
    people = study.participants.assign(timezone=zones.mask(zones == study.config.timezone, ""))
    return {"participants": people, "surveys": study.surveys} | streams


def update_study(
    study: Study, folder: Path, before: dict[str, pd.DataFrame], texts: dict[str, str] | None = None
) -> list[str]:
    """Write the tables that differ from `before`, and any other `texts` by their file names.

    A file that was written by hand may hold more than was loaded from it, so it moves to `originals/`.
    This returns the names of those.
    """
    files, settings_file = table_files(folder), folder / "study.yaml"
    with changing(folder) as draft:
        replaced = []
        for name, table in tables_of(study).items():
            if name not in files or name not in before or not table.equals(before[name]):
                (draft / name).parent.mkdir(exist_ok=True)
                table.to_parquet(draft / f"{name}.parquet", index=False, row_group_size=ROWS_IN_A_GROUP)
                replaced += [files[name]] if name in files and _is_hand_made(files[name], table) else []
        if not settings_file.is_file() or read_config(folder).model_dump() != study.config.model_dump():
            settings = study.config.model_dump(mode="json", exclude_unset=True)
            settings = {name: settings.pop(name) for name in ("format", "name")} | settings
            (draft / "study.yaml").write_text(yaml.safe_dump(settings, sort_keys=False, allow_unicode=True), "utf-8")
            replaced += [settings_file] if settings_file.is_file() and b"#" in settings_file.read_bytes() else []
        for name, text in (texts or {}).items():
            if not (folder / name).is_file() or (folder / name).read_bytes() != text.encode():
                (draft / name).write_bytes(text.encode())
        for path in replaced:
            names = (f"{path.stem}{f'_{number}' if number > 1 else ''}{path.suffix}" for number in count(1))
            (draft / ORIGINALS).mkdir(exist_ok=True)
            shutil.copyfile(path, draft / ORIGINALS / next(n for n in names if not (folder / ORIGINALS / n).exists()))
    for path in replaced:
        if path.suffix.lower() == ".csv":
            path.unlink()
    return [path.name for path in replaced]


def _is_hand_made(path: Path, table: pd.DataFrame) -> bool:
    return path.suffix.lower() == ".csv" or not set(pq.read_schema(path).names) <= set(table.columns)


@contextmanager
def changing(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files then take the place of the folder's own: all of them, or after an error none."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    moves: list[tuple[Path, Path]] = []
    try:
        with tempfile.TemporaryDirectory(prefix=".draft", dir=folder) as scratch:
            draft = Path(scratch, "new")
            draft.mkdir()
            yield draft
            try:
                for number, path in enumerate([path for path in draft.rglob("*") if path.is_file()]):
                    target = folder / path.relative_to(draft)
                    target.parent.mkdir(exist_ok=True)
                    for move in [(target, Path(scratch, str(number)))] * target.exists() + [(path, target)]:
                        move[0].replace(move[1])
                        moves.append(move)
            except BaseException:
                for source, target in reversed(moves):
                    target.replace(source)
                raise
    except BaseException:
        if is_new:
            shutil.rmtree(folder)
        raise
