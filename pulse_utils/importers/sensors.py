"""What is the same on every platform, once its columns have been named."""

import pandas as pd

from pulse_utils.importers.episodes import lasting
from pulse_utils.importers.job import Job
from pulse_utils.study.reading import Columns
from pulse_utils.study.streams import WORST_ACCURACY_M


def position(table: Columns, prefix: str = "") -> dict[str, pd.Series]:
    accuracy = table.with_blank("accuracy").number("accuracy")
    return {name: table.number(prefix + name) for name in ("latitude", "longitude")} | {"accuracy_m": accuracy}


def usable_fixes(job: Job, source: str, fixes: pd.DataFrame) -> pd.DataFrame:
    degrees = fixes[["latitude", "longitude"]].fillna(0).abs()
    reasons = {
        "with no position": (degrees == 0).any(axis="columns") | (fixes["accuracy_m"] < 0),
        "with impossible coordinates": (degrees > [90, 180]).any(axis="columns"),
        f"accurate to {WORST_ACCURACY_M} m or worse": fixes["accuracy_m"] >= WORST_ACCURACY_M,
    }
    people = set(fixes["participant_id"])
    for reason, unwanted in reasons.items():
        fixes = job.report.drop(source, reason, fixes, unwanted[fixes.index])
    for person in sorted(people - set(fixes["participant_id"])):
        job.note(f"Location is unavailable for {person}: no fix is valid and within {WORST_ACCURACY_M} m.")
    return fixes


def add_calls(job: Job, source: str, calls: pd.DataFrame, connected: list[str], missed: list[str]) -> None:
    """Calls with a `code` and `seconds`, one to a row. A missed call is no contact."""
    calls = job.report.drop_unknown(source, calls, calls["code"], [*connected, *missed])
    calls = job.report.drop(source, "missed calls", calls, calls["code"].isin(missed))
    calls = job.report.drop(source, "with no possible duration", calls, ~calls["seconds"].between(0, 86_400))
    job.add("social", lasting(calls, calls["seconds"], "call"))
