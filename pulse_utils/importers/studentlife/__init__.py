"""StudentLife (Wang et al., UbiComp 2014): phone sensing and momentary surveys of 49 students in spring 2013."""

from pathlib import Path

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.importers.studentlife.profiles import read_profiles
from pulse_utils.importers.studentlife.release import ZONE
from pulse_utils.importers.studentlife.sensing import read_sensing
from pulse_utils.importers.studentlife.surveys import read_surveys
from pulse_utils.study.config import FORMAT
from pulse_utils.study.study import Study
from pulse_utils.study.tables import build_study

# These three loggers wrote only episodes of one to ten hours.
LONG_EPISODES = {"shape": "episodes", "known_after": "1h"}
SETTINGS = {
    "format": FORMAT,
    "name": "studentlife",
    "population": "university students during a ten-week spring term",
    "timezone": ZONE,
    "items": {
        "pa": {"range": [1, 16], "description": "positive affect, from the photo they pick to match their mood"},
        "na": {"range": [0, 4], "description": "stress (0 feeling great, 1 good, 2 a little stressed, 4 stressed out)"},
    },
    "feedback": ["pa_state"],
    "streams": {
        "phonelock": LONG_EPISODES | {"description": "phone left locked", "rest": True},
        "dark": LONG_EPISODES | {"description": "phone in the dark", "rest": True},
        "phonecharge": LONG_EPISODES | {"description": "phone charging"},
    },
}


def read_studentlife(source: Path) -> tuple[Study, list[str]]:
    root = next((root for root in (source, source / "dataset") if (root / "EMA" / "response").is_dir()), None)
    if root is None:
        raise PulseError(f"{source}: there is no EMA/response folder here. Name the release's dataset folder.")
    surveys, notes = read_surveys(root)
    sensing = read_sensing(root)
    ids = sorted({person for table in (surveys, *sensing.values()) for person in table["participant_id"].unique()})
    profiles = read_profiles(root).reindex(pd.Index(ids, name="participant_id"))
    participants = profiles.reset_index().assign(platform="android")
    study = build_study(SETTINGS | {"profile": list(profiles.columns)}, participants, surveys, sensing)
    notes += [
        f"{name}: {len(t):,} rows of {t['participant_id'].nunique()} people." for name, t in study.sensing.items()
    ]
    return study, notes
