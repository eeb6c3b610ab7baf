"""Loading and saving a study folder."""

import tempfile
from pathlib import Path

import yaml

from pulse_utils.errors import PulseError
from pulse_utils.study.columns import Columns
from pulse_utils.study.config import parse_config
from pulse_utils.study.files import read_table, read_yaml
from pulse_utils.study.study import Study
from pulse_utils.study.synthetic import SIZES, simulate
from pulse_utils.study.tables import check_study

SUFFIXES = (".csv", ".parquet")


def load_study(study: str | Path, *, seed: int = 0, signal: float = 1.0) -> Study:
    """Load and validate a study folder. `demo` and `paper_size` are synthetic, from `seed` and `signal`."""
    if isinstance(study, str) and study in SIZES:
        return simulate(study, seed=seed, signal=signal).study
    folder = Path(study).expanduser()
    if not (folder / "study.yaml").is_file():
        raise PulseError(
            f"{folder}: there is no study.yaml here. Name a study folder, make one with `pulse import`, "
            f"or use {' or '.join(SIZES)}."
        )
    config = parse_config(read_yaml(folder / "study.yaml"), str(folder / "study.yaml"))
    tables, streams = _tables_in(folder), _tables_in(folder / "sensing", only_tables=True)
    for name in ("participants", "surveys"):
        if name not in tables:
            raise PulseError(f"{folder}: there is no {name}.csv or {name}.parquet. Add it.")
    sensing = {name: _read(path) for name, path in streams.items()}
    return check_study(config, _read(tables["participants"]), _read(tables["surveys"]), sensing)


def _tables_in(folder: Path, only_tables: bool = False) -> dict[str, Path]:
    tables: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.~]*")):
        if path.suffix.lower() in SUFFIXES:
            if other := tables.get(path.stem.lower()):
                raise PulseError(f"{path}: {other.name} holds the same table. Keep one of the two.")
            tables[path.stem.lower()] = path
        elif only_tables and path.suffix.lower() not in (".md", ".txt", ".db", ".ini"):
            raise PulseError(f"{path}: a stream must be one .csv or .parquet file. Convert it, or move it elsewhere.")
    return tables


def _read(path: Path) -> Columns:
    return Columns(str(path), read_table(path, ["participant_id"]))


def save_study(study: Study, folder: str | Path) -> None:
    """Write a study as Parquet, whole or not at all. A folder that holds anything else is never overwritten."""
    folder = Path(folder).expanduser().resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        if (folder / "study.yaml").is_file() and load_study(folder).digest == study.digest:
            return
        raise PulseError(f"{folder}: this already holds something else. Name a new folder, or delete that one.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "study")
        (draft / "sensing").mkdir(parents=True)
        settings = study.config.model_dump(mode="json", exclude_unset=True)
        (draft / "study.yaml").write_text(yaml.safe_dump(settings, sort_keys=False, allow_unicode=True), "utf-8")
        study.participants.to_parquet(draft / "participants.parquet", index=False)
        study.surveys.to_parquet(draft / "surveys.parquet", index=False)
        for name, events in study.sensing.items():
            events.to_parquet(draft / "sensing" / f"{name}.parquet", index=False)
        if folder.exists():  # Kept, not replaced: it may be the user's working directory.
            for path in sorted(draft.iterdir(), key=lambda path: path.name == "study.yaml"):
                path.rename(folder / path.name)
        else:
            draft.rename(folder)
