"""The predictions table, which every system gives, and its CSV file."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from pulse_utils.files import replace_file
from pulse_utils.runs.folder.records import Record
from pulse_utils.study.reading import UTC
from pulse_utils.study.study import SURVEY

COLUMNS = ["system", *SURVEY, "target", "prediction", "probability", "truth", "confidence", "status"]
NUMBERS = ["prediction", "probability", "truth", "confidence"]
CSV_TYPES = dict.fromkeys(COLUMNS, "str") | dict.fromkeys(NUMBERS, "float")
USERS_TEXT = ("system", "participant_id")
# A spreadsheet would run text that starts like this. An apostrophe in front makes it show the text.
FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"


def predictions_table(system: str, records: Iterable[Record], labels: pd.DataFrame) -> pd.DataFrame:
    """A row for each answered target of each record. A failure keeps its rows, with no prediction."""
    surveys, predicted, chances = [], [], []
    for record in records:
        answer = record.answer
        surveys.append((system, record.participant_id, record.time, answer and answer.confidence, record.status))
        predicted.append(answer.binary | answer.scores if answer else {})
        chances.append(answer.probabilities if answer else {})
    table = pd.DataFrame(surveys, columns=["system", *SURVEY, "confidence", "status"]).astype({"time": UTC})
    truths = labels.set_index(SURVEY).reindex(pd.MultiIndex.from_frame(table[SURVEY]))
    row, column = np.nonzero(truths.notna().to_numpy())
    numbers = {
        name: pd.DataFrame(own, columns=truths.columns).to_numpy(float)[row, column]
        for name, own in {"prediction": predicted, "probability": chances, "truth": truths}.items()
    }
    table = table.iloc[row].assign(target=truths.columns[column], **numbers)[COLUMNS]
    return table.astype(CSV_TYPES | {"time": UTC}).sort_values(SURVEY, kind="stable", ignore_index=True)


def write_predictions(folder: Path, table: pd.DataFrame) -> None:
    iso = {time: time.isoformat().replace("+00:00", "Z") for time in table["time"].unique()}
    table = table.assign(time=table["time"].map(iso), **{name: _each(table[name], no_formula) for name in USERS_TEXT})
    replace_file(folder / "predictions.csv", table.to_csv(index=False, float_format="%.12g", lineterminator="\n"))


def read_predictions(folder: Path) -> pd.DataFrame:
    empty = dict.fromkeys(NUMBERS, "")
    table = pd.read_csv(folder / "predictions.csv", dtype=CSV_TYPES, keep_default_na=False, na_values=empty)
    table = table.assign(**{name: _each(table[name], _as_written) for name in USERS_TEXT})
    return table.assign(time=pd.to_datetime(table["time"], format="ISO8601", utc=True).astype(UTC))


def no_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value


def _as_written(text: str) -> str:
    return text[1:] if re.match(f"'{FORMULA}", text) else text


def _each(column: pd.Series, change: Callable[[str], object]) -> pd.Series:
    return column.map({text: change(text) for text in column.unique()}).astype("str")
