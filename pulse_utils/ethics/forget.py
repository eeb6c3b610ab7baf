"""Removing a participant who withdraws from a study folder."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from pulse_utils.errors import PulseError, suggest
from pulse_utils.files import GITIGNORE
from pulse_utils.importers.history import COUNTS, HISTORY, SPANS
from pulse_utils.study import Study
from pulse_utils.study.config import StudyConfig
from pulse_utils.study.folder import CHECKED, PENDING, SUFFIXES, WITHDRAWN, load_tables, read_config, withdrawn_from
from pulse_utils.study.reading import Columns
from pulse_utils.study.reading.sheets import copy_without_rows
from pulse_utils.study.saving import LOCK, ORIGINALS, changing, locked
from pulse_utils.study.sensing import ROWS_IN_A_GROUP


def forget(folder: str | Path, participant: str) -> str:
    """Remove a `participant` from every table of a study `folder`, for later imports too. It returns what it did."""
    folder = Path(folder).expanduser()
    read_config(folder)  # Raises for what is no study.
    with locked(folder), changing(folder) as draft:
        config, withdrawn = read_config(folder), withdrawn_from(folder)
        counts, people, searched = {}, set(), set()
        for path, ids in _ids_in_tables(folder, config):
            name = path.relative_to(folder)
            people |= set(ids.unique())
            searched.add(path)
            if (is_theirs := ids == participant).any():
                counts[name.as_posix()] = is_theirs.sum()
                (draft / name).parent.mkdir(exist_ok=True)
                if path.suffix.lower() == ".parquet":
                    pq.write_table(pq.read_table(path).filter(~is_theirs.to_numpy()), draft / name, ROWS_IN_A_GROUP)
                else:
                    copy_without_rows(path, set(ids.index[is_theirs]), draft / name, config.encoding)
        if not counts and participant not in withdrawn:
            raise PulseError(f"{folder} has no participant {participant!r}. {suggest(participant, sorted(people))}")
        (draft / WITHDRAWN).write_text("".join(f"{one}\n" for one in sorted({*withdrawn, participant})), "utf-8")

    removed = ", ".join(f"{n:,} of {name}" for name, n in counts.items()) or "none were left"
    lines = [f"Removed the rows of {participant}: {removed}. Their id stays in {WITHDRAWN}, so that imports skip it."]
    if strays := _strays(folder, searched):
        lines.append("The study folder also holds these, which were not searched. Check them yourself:")
        lines += [f"  {path}" for path in strays]
    return "\n".join(lines)


def study_in(folder: Path) -> Study | None:
    """The study in a `folder`. None if it does not load, as when its last participant has gone."""
    config = read_config(folder)
    places = [place for place in (folder, folder / PENDING) if place.is_dir()]
    files = {name: path for place in places for path, name in _tables(place, config).items()}
    with suppress(PulseError):
        return load_tables(files, config) if "participants" in files else None
    return None


def _tables(folder: Path, config: StudyConfig) -> dict[Path, str]:
    """The study's own, each with its name. Unlike loading, this is not stopped by a stray file among them."""
    names = {"participants", "surveys", *(f"sensing/{stream}" for stream in config.all_streams)}
    files = sorted(path for path in [*folder.iterdir(), *folder.glob("sensing/*")] if path.suffix.lower() in SUFFIXES)
    found = {path: path.relative_to(folder).with_suffix("").as_posix().lower() for path in files}
    return {path: name for path, name in found.items() if name in names}


def _ids_in_tables(folder: Path, config: StudyConfig) -> Iterator[tuple[Path, pd.Series]]:
    """The study's own tables must be readable. Any other that is not counts as a stray."""
    own = _tables(folder, config)
    others = [*folder.glob(SPANS), *folder.glob("sensing/[!.~]*"), *folder.glob(f"{ORIGINALS}/*")]
    for path in sorted({*own, *(path for path in others if path.suffix.lower() in SUFFIXES)}):
        try:
            yield path, Columns.read(path, ["participant_id"], config.encoding).text("participant_id")
        except PulseError:
            if path in own:
                raise


def _strays(folder: Path, searched: set[Path]) -> list[Path]:
    known = searched | {
        folder / name for name in ("study.yaml", HISTORY, COUNTS, WITHDRAWN, "versions.txt", CHECKED, LOCK, GITIGNORE)
    }
    known |= set(folder.glob(f"{ORIGINALS}/study*.yaml"))
    here = [*folder.iterdir(), *folder.glob("sensing/*"), *folder.glob(f"{ORIGINALS}/*")]
    return sorted(set(here) - known - {folder / "sensing", folder / ORIGINALS})
