"""Loading a study folder."""

import os
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.study.config import StudyConfig, parse_config
from pulse_utils.study.reading import Columns, read_table, read_text, read_yaml
from pulse_utils.study.sensing import Sensing, StreamFile
from pulse_utils.study.study import Study
from pulse_utils.study.synthetic import SIZES, simulate
from pulse_utils.study.tables import check_stream, check_study, zones_of

SUFFIXES = (".csv", ".parquet")
WITHDRAWN = "withdrawn.txt"
CHECKED = "checked.txt"
SET_ASIDE = ".aside"  # An empty NAME.aside in a change says that NAME moves to originals/.
PENDING = ".pending"  # a change that counts already, and whose files are on their way to their places


def load_study(study: str | Path, *, seed: int = 0, signal: float = 1.0, may_be_new: bool = False) -> Study:
    """Load and validate a study folder. `demo` and `paper_size` are synthetic, from `seed` and `signal`.

    One that `may_be_new` need have no surveys yet.
    """
    if isinstance(study, str) and study in SIZES:
        made = _cohort(study, seed, signal)  # Each caller gets tables of its own, which share memory until changed.
        tables = {name: getattr(made, name).copy(deep=False) for name in ("participants", "surveys", "skipped")}
        return replace(made, sensing={name: rows.copy(deep=False) for name, rows in made.sensing.items()}, **tables)
    folder = Path(study).expanduser()
    while True:  # Another command may change the folder meanwhile. Then the tables may not belong together.
        before = _files_in(folder)
        try:
            loaded = _load(folder, may_be_new)
        except (PulseError, OSError):
            if _files_in(folder) == before:
                raise
        else:
            if _files_in(folder) == before:
                return loaded


@lru_cache(1)
def _cohort(size: str, seed: int, signal: float) -> Study:
    return simulate(size, seed=seed, signal=signal).study


def _files_in(folder: Path) -> set[tuple[str, int]]:
    """A file that was replaced has another number."""
    places = [place for place in (folder, folder / "sensing") if place.is_dir()]
    return {(entry.path, entry.inode()) for place in places for entry in os.scandir(place)}


def _load(folder: Path, may_be_new: bool) -> Study:
    if not settings_file(folder).is_file():
        raise PulseError(
            f"{folder}: there is no study.yaml here. Name a study folder, make one with `pulse import`, "
            f"or use {' or '.join(SIZES)}."
        )
    config, files = read_config(folder), table_files(folder)
    needs_surveys = bool(config.variables) and not may_be_new
    for name in ("participants", "surveys") if needs_surveys else ("participants",):
        if name not in files:
            raise PulseError(f"{folder}: there is no {name}.csv or {name}.parquet. Add it.")
    loaded = load_tables(files, config)
    if loaded.surveys.empty and needs_surveys:
        raise PulseError(f"{files['surveys']}: there are no surveys. Add a row for each.")
    return loaded


def load_tables(files: dict[str, Path], config: StudyConfig) -> Study:
    """The study as far as it has been put together, perhaps with no surveys yet."""

    def read(path: Path) -> Columns:
        return Columns(str(path), read_table(path, ["participant_id"], encoding=config.encoding), config)

    def is_fit(name: str, stream: StreamFile) -> bool:
        spec = config.all_streams[name]
        was_checked = stream.checksum(name, spec) in checked
        is_valid = was_checked or stream.passes(lambda rows: check_stream(Columns(name, rows), name, spec, zones))
        return is_valid and stream.spans.keys() <= set(zones.index)

    files, checked = dict(files), _lines_of(files["participants"].with_name(CHECKED))
    no_surveys = Columns("surveys", pd.DataFrame(columns=["participant_id", "time", "opened_at", *config.items]))
    people, surveys = read(files.pop("participants")), read(files.pop("surveys")) if "surveys" in files else no_surveys
    streams, zones = {name.removeprefix("sensing/"): path for name, path in files.items()}, zones_of(people, config)
    stored = {
        name: stream
        for name, path in streams.items()
        if (spec := config.all_streams.get(name))
        and (spec.values or spec.shape == "episodes")
        and (stream := StreamFile.if_large(path))
        and is_fit(name, stream)
    }
    study = check_study(config, people, surveys, {name: read(streams[name]) for name in streams if name not in stored})
    return replace(study, sensing=Sensing(dict(sorted({**study.sensing, **stored}.items())))) if stored else study


def read_config(folder: Path) -> StudyConfig:
    return parse_config(read_yaml(settings_file(folder)), str(folder / "study.yaml"))


def settings_file(folder: Path) -> Path:
    pending = folder / PENDING / "study.yaml"
    return pending if pending.is_file() else folder / "study.yaml"


def withdrawn_from(folder: Path) -> set[str]:
    """The ids that `pulse forget` removed, which no import may bring back."""
    return _lines_of(folder / WITHDRAWN)


def _lines_of(path: Path) -> set[str]:
    return set(read_text(path).splitlines()) if path.is_file() else set()


def table_files(folder: Path) -> dict[str, Path]:
    """The files of `participants`, `surveys` and each `sensing/STREAM`, as far as they are there."""
    files: dict[str, Path] = {}
    for place in (folder, folder / PENDING):
        files |= {name: path for name, path in _tables_in(place).items() if name in ("participants", "surveys")}
        files |= {f"sensing/{name}": path for name, path in _tables_in(place / "sensing", only_tables=True).items()}
    return files


def _tables_in(folder: Path, only_tables: bool = False) -> dict[str, Path]:
    tables: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.~]*")):
        if path.suffix.lower() in SUFFIXES:
            if other := tables.get(path.stem.lower()):
                raise PulseError(f"{path}: {other.name} holds the same table. Keep one of the two.")
            tables[path.stem.lower()] = path
        elif only_tables and path.suffix.lower() not in (".md", ".txt", ".db", ".ini", SET_ASIDE):
            raise PulseError(f"{path}: a stream must be one .csv or .parquet file. Convert it, or move it elsewhere.")
    return tables
