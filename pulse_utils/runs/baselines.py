"""The baselines' predictions, kept in `OUTPUT_DIR/baselines` with a note of the data and split that they are for."""

import json
from pathlib import Path

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.runs.files import replace_file
from pulse_utils.runs.folder import Run, RunWriter
from pulse_utils.runs.manifest import FORMAT
from pulse_utils.runs.records import COLUMNS


def write_baselines(folder: Path, predictions: pd.DataFrame, made_from: dict[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "manifest.json").unlink(missing_ok=True)  # so that it never vouches for another table
    RunWriter(folder).save_predictions(predictions.reindex(columns=COLUMNS))
    replace_file(folder / "manifest.json", json.dumps({"format": FORMAT, "hashes": made_from}, indent=2))


def read_baselines(folder: Path, made_from: dict[str, str]) -> pd.DataFrame | None:
    """None unless there are predictions for this very data and split."""
    try:
        manifest = json.loads((folder / "manifest.json").read_bytes())
        return Run(folder).predictions() if manifest == {"format": FORMAT, "hashes": made_from} else None
    except FileNotFoundError:
        return None
    except (ValueError, KeyError):
        raise PulseError(f"{folder}: its files are damaged. Run 02_baselines again.") from None
