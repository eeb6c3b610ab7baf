"""Momentary answers, gathered into surveys."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.importers.report import Report
from pulse_utils.importers.studentlife.release import PLAUSIBLE_S, files_by_person, in_term
from pulse_utils.study.reading import read_text

# Survey times run ahead of the sensing clock. Left so, every window "before the survey" would hold the future.
CLOCK_AHEAD_S = 4 * 3600
# The photo meter opens the other instruments. As separate surveys, each would give away the next one's label.
ONE_SURVEY_WITHIN_S = 600
# The photo meter's score for each grid position, and the stress levels from least to most stressed.
PAM_SCORES = dict(enumerate([6, 8, 14, 16, 5, 7, 13, 15, 2, 4, 10, 12, 1, 3, 9, 11], start=1))
STRESS_SCORES = {5: 0, 4: 1, 1: 2, 2: 3, 3: 4}
INSTRUMENTS = {"PAM": ("picture_idx", "pa"), "Stress": ("level", "na"), "Comment": ("comment", "diary")}


def read_surveys(root: Path, report: Report) -> pd.DataFrame:
    answers = [
        (person, *answer)
        for instrument in INSTRUMENTS
        for person, path in files_by_person(root / "EMA" / "response" / instrument, ".json").items()
        for answer in _answers(path, instrument)
    ]
    surveys: list[dict[str, Any]] = []
    for person, seconds, column, value in sorted(answers, key=lambda answer: answer[:2]):
        if (
            not surveys
            or surveys[-1]["participant_id"] != person
            or seconds - surveys[-1]["time"] > ONE_SURVEY_WITHIN_S
        ):
            surveys.append({"participant_id": person, "time": seconds})
        surveys[-1].setdefault(column, value)
    table = pd.DataFrame(surveys, columns=["participant_id", "time", "diary", "pa", "na"])
    table["time"] = pd.to_datetime(table["time"], unit="s", utc=True)
    report.notes.append(
        f"{len(answers):,} answers make {len(table):,} rows of surveys. Times were moved back four hours."
    )
    report.read("surveys", len(table))
    table = report.drop("surveys", "outside 27 March to 31 May", table, ~in_term(table["time"]))
    return report.drop("surveys", "with neither mood nor stress", table, table["pa"].isna() & table["na"].isna())


def _answers(path: Path, instrument: str) -> Iterator[tuple[int, str, Any]]:
    key, column = INSTRUMENTS[instrument]
    try:
        entries = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise PulseError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Download it again.") from None
    if not isinstance(entries, list):
        raise PulseError(f"{path}: expected a list of answers. Download it again.")
    for number, entry in enumerate(entries, start=1):
        try:
            # Early rows have only the key "null", which mixes answers with coordinates.
            if entry.get(key) is None or not (text := str(entry[key]).strip()):
                continue
            value = text if column == "diary" else (PAM_SCORES if column == "pa" else STRESS_SCORES)[int(text)]
            if not PLAUSIBLE_S[0] <= (seconds := int(entry["resp_time"])) <= PLAUSIBLE_S[1]:
                raise ValueError
            yield seconds - CLOCK_AHEAD_S, column, value
        except (AttributeError, KeyError, TypeError, ValueError):
            raise PulseError(
                f"{path}, answer {number}: no valid {key} with a resp_time in Unix seconds. Fix or remove it."
            ) from None
