"""The table of predictions, which runs and baselines share. It is all that scoring knows of them."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from pulse_utils.agent.agent import Record
from pulse_utils.errors import PulseError
from pulse_utils.files import as_written, no_formula, replace_file
from pulse_utils.study import Study
from pulse_utils.study.labels import running_chance
from pulse_utils.study.reading import UTC
from pulse_utils.study.study import SURVEY

COLUMNS = ["system", *SURVEY, "target", "prediction", "probability", "truth", "confidence", "status"]
NUMBERS = ["prediction", "probability", "truth", "confidence"]
CSV_TYPES = dict.fromkeys(COLUMNS, "str") | dict.fromkeys(NUMBERS, "float")
BASELINES_FORMAT = 1
USERS_TEXT = ("system", "participant_id")


def predictions_table(system: str, records: Iterable[Record], labels: pd.DataFrame) -> pd.DataFrame:
    """A row for each answered target of a `system`'s `records`, failed or not, with its truth from `labels`."""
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
    table = table[(table["status"] != "ok") | table["prediction"].notna()]  # A predictor need give no scores.
    return table.astype(CSV_TYPES | {"time": UTC}).sort_values(SURVEY, kind="stable", ignore_index=True)


def with_chance(predictions: pd.DataFrame, study: Study, opportunity: tuple[str, ...]) -> pd.DataFrame:
    """Under `running_mean`, the `predictions` with each survey's `chance` of a yes. A target may be `opportunity`."""
    config, chances = study.config, study.surveys[SURVEY].copy()
    if config.state_rule != "running_mean" or "truth" not in predictions:
        return predictions
    parts = {"opportunity": opportunity} | {target: (target,) for target in config.targets}
    for target in parts.keys() & set(predictions["target"]):
        if any(config.variables[config.targets[part]].is_personal for part in parts[target]):
            chances[target] = running_chance(study.surveys, config, parts[target])
    chances = chances.melt(SURVEY, var_name="target", value_name="_chance").astype({"target": "str"})
    chance = predictions[[*SURVEY, "target"]].merge(chances, how="left")["_chance"].set_axis(predictions.index)
    return predictions.assign(chance=chance.astype(float).where(chance.notna(), predictions.get("chance")))


def write_predictions(folder: Path, table: pd.DataFrame) -> None:
    """Store a `table` as the `folder`'s predictions.csv."""
    iso = {time: time.isoformat().replace("+00:00", "Z") for time in table["time"].unique()}
    table = table.assign(time=table["time"].map(iso), **{name: _each(table[name], no_formula) for name in USERS_TEXT})
    replace_file(folder / "predictions.csv", table.to_csv(index=False, float_format="%.12g", lineterminator="\n"))


def read_predictions(folder: Path) -> pd.DataFrame:
    """The table in a `folder`, as it was before it was stored."""
    empty = dict.fromkeys([*NUMBERS, "chance"], "")
    table = pd.read_csv(folder / "predictions.csv", dtype=CSV_TYPES, keep_default_na=False, na_values=empty)
    table = table.assign(**{name: _each(table[name], as_written) for name in USERS_TEXT})
    return table.assign(time=pd.to_datetime(table["time"], format="ISO8601", utc=True).astype(UTC))


def _each(column: pd.Series, change: Callable[[str], object]) -> pd.Series:
    return column.map({text: change(text) for text in column.unique()}).astype("str")


def write_baselines(folder: Path, predictions: pd.DataFrame, made_from: dict[str, str]) -> None:
    """Store their `predictions` in a `folder`, with the hashes of the data and split that they were `made_from`."""
    (folder / "manifest.json").unlink(missing_ok=True)  # so that it never vouches for another table
    write_predictions(folder, predictions.reindex(columns=[*COLUMNS, *predictions.filter(["chance"])]))
    replace_file(folder / "manifest.json", json.dumps({"format": BASELINES_FORMAT, "hashes": made_from}, indent=2))


def read_baselines(folder: Path, made_from: dict[str, str]) -> pd.DataFrame | None:
    """The predictions in a `folder`, or None unless they were `made_from` this very data and split."""
    try:
        manifest = json.loads((folder / "manifest.json").read_bytes())
        return read_predictions(folder) if manifest == {"format": BASELINES_FORMAT, "hashes": made_from} else None
    except FileNotFoundError:
        return None
    except (ValueError, KeyError):
        raise PulseError(f"{folder}: its files are damaged. Run 02_baselines again.") from None


def baseline_names(folder: Path) -> set[str]:
    """The systems that have predictions in a `folder`."""
    path = folder / "predictions.csv"
    return set(pd.read_csv(path, usecols=["system"])["system"].unique()) if path.is_file() else set()
