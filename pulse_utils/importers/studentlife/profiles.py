"""Questionnaires from before the term, scored into a profile. The `post` rows are the future, and are never read."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.study.reading import Columns, read_table

ANSWERED_AT_LEAST = 0.8


@dataclass(frozen=True)
class Scale:
    """Items count from 1, and a negative one is reversed. Answers run from `lowest` upwards."""

    file: str
    answers: tuple[str, ...]
    lowest: int
    items: tuple[int, ...]
    summed: bool = False


PHQ = ("not at all", "several days", "more than half the days", "nearly every day")
PSS = ("never", "almost never", "sometime", "fairly often", "very often")
UCLA = ("never", "rarely", "sometimes", "often")
BFI = ("disagree strongly", "disagree a little", "neither agree nor disagree", "agree a little", "agree strongly")
UCLA_ITEMS = tuple(-item if item in (1, 4, 5, 6, 9, 10, 15, 16, 19, 20) else item for item in range(1, 21))
SCALES = {
    "depression_phq9": Scale("PHQ-9", PHQ, 0, tuple(range(1, 10)), summed=True),
    "stress_pss10": Scale("PerceivedStressScale", PSS, 0, (1, 2, 3, -4, -5, 6, -7, -8, 9, 10), summed=True),
    "loneliness_ucla20": Scale("LonelinessScale", UCLA, 1, UCLA_ITEMS, summed=True),
    "flourishing_8_to_56": Scale("FlourishingScale", tuple("1234567"), 1, tuple(range(1, 9)), summed=True),
    "positive_affect_1_to_5": Scale("panas", tuple("12345"), 1, (1, 4, 8, 9, 11, 12, 14, 15, 17)),
    "negative_affect_1_to_5": Scale("panas", tuple("12345"), 1, (2, 3, 5, 6, 7, 10, 13, 16, 18)),
    "extraversion_1_to_5": Scale("BigFive", BFI, 1, (1, -6, 11, 16, -21, 26, -31, 36)),
    "neuroticism_1_to_5": Scale("BigFive", BFI, 1, (4, -9, 14, 19, -24, 29, -34, 39)),
}


def read_profiles(root: Path) -> pd.DataFrame:
    paths = {name: root / "survey" / f"{scale.file}.csv" for name, scale in SCALES.items()}
    return pd.DataFrame({name: _score(path, SCALES[name]) for name, path in paths.items() if path.is_file()})


def _score(path: Path, scale: Scale) -> pd.Series:
    table = Columns(str(path), read_table(path, ["uid"]))
    table = Columns(
        table.place, table.frame[table.choice("type", ("pre", "post"), required=True) == "pre"].drop_duplicates()
    )
    ids, questions = table.text("uid", required=True), table.frame.columns.drop(["uid", "type"])
    table.refuse(ids.duplicated(), lambda row: f"{ids[row]} has two pre rows. Keep one.")
    if len(questions) < max(map(abs, scale.items)):
        raise PulseError(f"{path}, header row: some questions are missing. Use the release's own file.")
    steps = {answer: step for step, answer in enumerate(scale.answers)}
    points = {}
    for item in scale.items:
        step = table.choice(questions[abs(item) - 1], scale.answers).map(steps).astype(float)
        points[item] = scale.lowest + (step if item > 0 else len(steps) - 1 - step)
    answered = pd.DataFrame(points).set_axis(ids)
    mean = answered.mean(axis="columns").where(answered.notna().mean(axis="columns") >= ANSWERED_AT_LEAST)
    return (mean * len(scale.items) if scale.summed else mean).round(1)
