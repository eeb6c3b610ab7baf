"""SemEval-2026 Task 2: diary entries with the writer's own valence and arousal, and no sensing."""

from pathlib import Path

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.study.columns import Columns
from pulse_utils.study.config import FORMAT
from pulse_utils.study.files import read_table
from pulse_utils.study.study import Study
from pulse_utils.study.tables import build_study

FILES = ("train_subtask1.csv", "test_labels_subtask1.csv")
SETTINGS = {
    "format": FORMAT,
    "name": "semeval",
    "population": "adults who describe how they feel, in a short essay or a list of words",
    "timezone": "UTC",  # The release names no zone. UTC keeps its clock times as written.
    "items": {
        "pa": {"range": [-2, 2], "description": "valence, how pleasant they feel"},
        "arousal": {"range": [0, 2], "description": "arousal, how energised they feel, whether pleasantly or not"},
    },
    "feedback": ["pa_state"],
}


def read_semeval(source: Path) -> tuple[Study, list[str]]:
    found = {name: path for name in FILES if (path := min(source.rglob(name), default=None))}
    if not found:
        raise PulseError(f"{source}: there is no {' or '.join(FILES)} under it. Name the release's datasets folder.")
    surveys = pd.concat(map(_entries, found.values()))
    study = build_study(SETTINGS, surveys[["participant_id"]], surveys, {})
    notes = [f"{name} was not found, so the study lacks its entries." for name in FILES if name not in found]
    return study, [*notes, f"Entries: {len(surveys):,} read, {len(surveys) - len(study.surveys):,} repeats left out."]


def _entries(path: Path) -> pd.DataFrame:
    table = Columns(str(path), read_table(path, ["user_id"]))
    return pd.DataFrame(
        {
            "participant_id": table.text("user_id", required=True),
            "time": table.time("timestamp", pd.Series("UTC", table.frame.index)),
            "diary": table.text("text"),
            "pa": table.number("valence", -2, 2),
            "arousal": table.number("arousal", 0, 2),
        }
    )
