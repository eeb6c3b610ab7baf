"""`pulse forget`: removing a participant who withdraws, and finding what was made from their data."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from pulse_utils.errors import PulseError, suggest
from pulse_utils.runs import Run
from pulse_utils.runs.parameters.design import folder_name
from pulse_utils.study import Study, load_study
from pulse_utils.study.folder import WITHDRAWN, read_config, table_files, withdrawn_from
from pulse_utils.study.reading import read_table
from pulse_utils.study.saving import ORIGINALS, changing
from pulse_utils.study.sensing import ROWS_IN_A_GROUP

# These pool everyone's data, so no part of them can be kept.
DERIVED = ("cache", "baselines", "dry_run", "earlier", "tables", "figures", "index.html")


def forget(folder: str | Path, participant: str) -> str:
    """Remove their rows from every table of a study folder, and keep later imports from bringing them back."""
    folder = Path(folder).expanduser()
    read_config(folder)  # Raises for what is no study.
    originals = [path for path in folder.glob(f"{ORIGINALS}/*") if path.suffix.lower() in (".csv", ".parquet")]
    counts, people, withdrawn = {}, set(), withdrawn_from(folder)
    with changing(folder) as draft:
        for path in [*table_files(folder).values(), *originals]:
            table, name = read_table(path, ["participant_id"]), path.relative_to(folder)
            ids = table["participant_id"].astype("str").str.strip()
            people |= set(ids.dropna().unique())
            if (is_theirs := ids == participant).any():
                counts[name.as_posix()] = is_theirs.sum()
                _write(table[~is_theirs], draft / name)
        if not counts and participant not in withdrawn:
            raise PulseError(f"{folder} has no participant {participant!r}. {suggest(participant, sorted(people))}")
        (draft / WITHDRAWN).write_text("".join(f"{one}\n" for one in sorted({*withdrawn, participant})), "utf-8")
    removed = ", ".join(f"{n:,} of {name}" for name, n in counts.items()) or "none were left"
    return f"Removed the rows of {participant}: {removed}. Their id stays in {WITHDRAWN}, so that imports skip it."


def _write(table: pd.DataFrame, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    if path.suffix.lower() == ".parquet":
        table.to_parquet(path, index=False, row_group_size=ROWS_IN_A_GROUP)
    else:
        table.to_csv(path, sep=table.attrs["delimiter"], index=False, encoding="utf-8-sig")


def traces_of(folder: str | Path, participant: str, roots: Iterable[str | Path] = (".",)) -> dict[Path, str]:
    """The runs, caches and results under `roots` that used a participant, each with how."""
    folder, found = Path(folder).expanduser(), {}
    config, study = read_config(folder), None
    with suppress(PulseError):  # With its last participant gone, a study no longer loads.
        study = load_study(folder)
    for output in dict.fromkeys(path for root in roots for path in _output_folders(Path(root).expanduser())):
        runs = {run: run.manifest for run in (Run(path.parent) for path in output.glob("runs/*/manifest.json"))}
        runs = {run: manifest for run, manifest in runs.items() if manifest.study == config.name}
        if not runs and not _has_other_signs(output, config.name, config.source, study):
            continue
        for run, manifest in runs.items():
            if any(participant in fold["evaluated"] for fold in manifest.split):
                found[run.folder] = "a run that evaluated them"
            elif any(participant in fold["training"] for fold in manifest.split):
                found[run.folder] = "a run that had them as a peer"
        found |= {output / name: "made from everyone's data" for name in DERIVED if (output / name).exists()}
        for page in output.glob("notebooks/*.*"):
            if page.suffix == ".html" or b'"papermill"' in page.read_bytes():  # not the user's own sources
                found[page] = "an executed notebook"
    return dict(sorted(found.items()))


def _output_folders(root: Path) -> Iterator[Path]:
    if not root.is_dir():
        raise PulseError(f"{root}: this is not a folder. Name one that holds results.")
    for here, inner, _ in os.walk(root.resolve()):
        if {"runs", *DERIVED} & set(inner):
            yield Path(here)
        inner[:] = sorted(name for name in inner if not name.startswith(".") and name not in ("records", *DERIVED))


def _has_other_signs(output: Path, name: str, source: str, study: Study | None) -> bool:
    """Whether a folder with no run of the study holds its results all the same."""
    notes = [
        *output.glob("baselines/manifest.json"),
        *output.glob("dry_run/*/about.json"),
        *output.glob("tables/*.csv"),
    ]
    signs = [f",{source},", f'"data": {json.dumps(source)}', *([study.digest] if study else [])]
    return (
        (output.parent.name, output.name) == ("outputs", folder_name(name))
        or any(sign in path.read_text("utf-8", "replace") for path in notes for sign in signs)
        or (study is not None and any(output.glob(f"cache/findings-*-{study.digest[:16]}")))
    )
