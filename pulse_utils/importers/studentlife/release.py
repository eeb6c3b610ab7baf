"""What all of the release's files have in common."""

from pathlib import Path

import pandas as pd

ZONE = "America/New_York"
TERM_START, TERM_END = pd.Timestamp("2013-03-27", tz=ZONE), pd.Timestamp("2013-06-01", tz=ZONE)
# 2001 to 2033: wide enough for the calls already on a phone, and narrow enough to catch a wrong unit.
PLAUSIBLE_S = (1e9, 2e9)


def files_by_person(folder: Path, suffix: str) -> dict[str, Path]:
    """Files are named as in `gps_u07.csv`."""
    return {path.stem.rpartition("_")[2]: path for path in sorted(folder.glob(f"[!.]*_u[0-9][0-9]{suffix}"))}


def in_term(times: pd.Series) -> pd.Series:
    return times.between(TERM_START, TERM_END, inclusive="left")
