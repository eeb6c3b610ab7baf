"""The baselines' predictions, kept in `OUTPUT_DIR/baselines` with a note of the data and split that they are for."""

import json
from pathlib import Path

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.files import replace_file
from pulse_utils.runs.folder.manifest import FORMAT
from pulse_utils.runs.folder.table import COLUMNS, read_predictions, write_predictions


def write_baselines(folder: Path, predictions: pd.DataFrame, made_from: dict[str, str]) -> None:
    (folder / "manifest.json").unlink(missing_ok=True)  # so that it never vouches for another table
    write_predictions(folder, predictions.reindex(columns=COLUMNS))
    replace_file(folder / "manifest.json", json.dumps({"format": FORMAT, "hashes": made_from}, indent=2))


def read_baselines(folder: Path, made_from: dict[str, str]) -> pd.DataFrame | None:
    """None unless there are predictions for this very data and split."""
    try:
        manifest = json.loads((folder / "manifest.json").read_bytes())
        return read_predictions(folder) if manifest == {"format": FORMAT, "hashes": made_from} else None
    except FileNotFoundError:
        return None
    except (ValueError, KeyError):
        raise PulseError(f"{folder}: its files are damaged. Run 02_baselines again.") from None


def baseline_names(folder: Path) -> set[str]:
    path = folder / "predictions.csv"
    return set(pd.read_csv(path, usecols=["system"])["system"].unique()) if path.is_file() else set()
