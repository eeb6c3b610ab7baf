"""Showing tables and figures, and saving them as files."""

from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import Image, display
from matplotlib.figure import Figure

from pulse_utils.files import no_formula
from pulse_utils.notebook.figures import drawable, png_of, width_on_screen
from pulse_utils.notebook.text import NO_MATHS, NO_MODEL, Models, given, models_of
from pulse_utils.runs import Experiment
from pulse_utils.runs.predictions import baseline_names
from pulse_utils.scoring import intervals, scoreboard
from pulse_utils.scoring.resampling import Metric
from pulse_utils.study.items import PAPER_NAMES


def focus_of(experiment: Experiment, predictions: pd.DataFrame) -> pd.DataFrame:
    """The `predictions` of the focus targets, under the paper's names for them."""
    is_focus = predictions["target"].isin(experiment.study.config.focus_targets)
    return experiment.with_chance(predictions[is_focus]).replace({"target": PAPER_NAMES})


def accuracy_of(experiment: Experiment, predictions: pd.DataFrame) -> pd.DataFrame:
    """The `scoreboard` of some `predictions`, without any mean over too few people to be shown."""
    board = scoreboard(experiment.with_chance(predictions))
    board.loc[board["n_people"] < experiment.smallest_group, board.columns.str.contains("per_person")] = np.nan
    return board


def by_way(board: pd.DataFrame, rows: str, columns: str, measure: str = "ba") -> pd.DataFrame:
    """A `board`'s `measure`, by `rows` and `columns`: per person, and then pooled, with their `shuffled` levels."""
    order, tables = {"index": board[rows].unique(), "columns": board[columns].unique()}, {}
    for name in sorted(board.filter(regex=f"^{measure}_p")):
        way = name.removeprefix(f"{measure}_").replace("_shuffled", ", shuffled").replace("_", " ")
        tables[way] = board.pivot(index=rows, columns=columns, values=name).reindex(**order)
    return pd.concat(tables, axis="columns")


def metrics_for(experiment: Experiment, predictions: pd.DataFrame) -> dict[str, Metric]:
    """The ways to score `predictions`, by label. A shareable notebook drops per person if that is of too few."""
    if experiment.settings.shareable and accuracy_of(experiment, predictions)["ba_per_person"].isna().any():
        return {"pooled": "pooled"}
    return {"pooled": "pooled", "per person": "per_person"}


def overall(predictions: pd.DataFrame, metric: Metric, seed: int = 0) -> pd.DataFrame:
    """Each system's `ba` by a `metric` over all targets in `predictions`, with its interval and `shuffled` level.

    The interval is by person, so the `seed` does not change it.
    """
    spans = intervals(predictions, by="person", metric=metric, seed=seed)
    return spans.drop_duplicates("system", keep="last").set_index("system")[["ba", "low", "high", "shuffled"]]


def of_enough(
    experiment: Experiment, rows: pd.DataFrame, *group: str, n: int | None = None, parts: bool = False
) -> pd.DataFrame:
    """Only the `rows` whose `group`, by those columns, holds `n` people: by default, as many as may be shown.

    With `parts`, the last column divides a whole that is shown too. A small part could be found by subtraction, so
    the next smallest is left out with it, unless the parts left out hold enough people together.
    """
    n = n or experiment.smallest_group
    sizes = rows.groupby(list(group))["participant_id"].transform("nunique")
    is_shown = (sizes >= n).to_numpy(copy=True)
    wholes = rows.groupby(list(group[:-1]) or np.zeros(len(rows))).indices.values() if parts else ()
    for whole in wholes:
        hidden, shown = whole[~is_shown[whole]], whole[is_shown[whole]]
        if 0 < rows["participant_id"].iloc[hidden].nunique() < n and len(shown):
            part = rows[group[-1]].to_numpy()[shown]
            is_shown[shown[part == part[sizes.to_numpy()[shown].argmin()]]] = False
    return rows[is_shown]


def too_few(experiment: Experiment, count: Any, of: Any = None) -> Any:
    """Whether a count of people is too small to show, or leaves too few `of` a larger number. Zero is safe."""
    is_small = (count > 0) & (count < experiment.smallest_group)
    return is_small if of is None else is_small | too_few(experiment, of - count)


def save(
    experiment: Experiment, name: str, result: pd.DataFrame | Figure, model: Models = None, data: str | None = None
) -> None:
    """Write a `result` as `tables/NAME.csv` or `figures/NAME.png`. Both name their `data` and `model`.

    Those are the experiment's, unless others are given. A table that has a `data` or `model` column keeps it, and a
    baseline's row has no model.
    """
    data, about = data or experiment.study.config.source, models_of(experiment, model)
    if isinstance(result, Figure):
        names = "; ".join(f"{name} (not a language model)" if about[name] else name for name in about)
        source = drawable(f"Data: {data}. Model: {names}.")
        result.text(0.01, 0, source, va="top", size="small", color="0.35", parse_math=False)
        experiment.write(f"figures/{name}.png", png_of(result))
        return
    models = pd.Series(", ".join(about), result.index, "str")
    systems = [column for column in result if str(column).partition(",")[0] == "system"]
    if systems and NO_MODEL not in about:
        models = models.mask(result[systems[0]].isin(baseline_names(experiment.output_dir / "baselines")), NO_MODEL)
    table = _without_small_counts(experiment, result).drop(columns=["data", "model"], errors="ignore")
    table = table.assign(data=result.get("data", data), model=result.get("model", models))
    experiment.write(f"tables/{name}.csv", table.map(no_formula).rename(columns=no_formula).to_csv(index=False))


def _without_small_counts(experiment: Experiment, table: pd.DataFrame) -> pd.DataFrame:
    """`people` and `n_people` count some of the evaluated people."""
    columns = [name for name in table if name in ("people", "n_people") and experiment.settings.shareable]
    n_evaluated = experiment.surveys["participant_id"].nunique() if columns else 0
    hidden = {name: too_few(experiment, table[name].astype(float), n_evaluated) for name in columns}
    return table.assign(**{name: table[name].astype("Int64").mask(hidden[name]) for name in columns})


def show(
    experiment: Experiment,
    name: str,
    result: pd.DataFrame | Figure,
    model: Models = None,
    digits: int = 3,
    otherwise: str = "",
    data: str | None = None,
    caption: str = "",
) -> None:
    """Save a result and display it. A table keeps its index, is shown to `digits` places, and its p-values to four.

    An empty table is left out with the sentence `otherwise`, if there is one. The supplement's pages number each
    result, and give it its `caption`.

    `name`, `model` and `data` are as in `save`.
    """
    if isinstance(result, Figure):
        save(experiment, name, result, model, data)
        picture = experiment.output_dir / "figures" / f"{name}.png"
        about = {"result": {"file": f"figures/{name}.png", "caption": caption}}
        display(Image(picture.read_bytes(), width=width_on_screen(result, picture)), metadata=about)
        plt.close(result)
        return
    if otherwise and not given(len(result), otherwise):
        return
    result = _without_small_counts(experiment, result)
    labels = [" ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label) for label in result.columns]
    is_indexed = any(result.index.names)
    save(experiment, name, result.set_axis(labels, axis="columns").reset_index(drop=not is_indexed), model, data)
    is_p = ["p" in label.split() for label in labels]
    cells = [list(map(partial(_written, digits), row, is_p)) for row in result.itertuples(index=False)]
    # The index's names go in the corner of the header, which saves a row.
    corner = [None] * (result.columns.nlevels - 1) + [", ".join(filter(None, result.index.names)) or None]
    shown = pd.DataFrame(cells, result.index.set_names([None] * result.index.nlevels), result.columns.set_names(corner))
    page = shown.to_html(index=is_indexed, border=0, classes=NO_MATHS)
    about = {"result": {"file": f"tables/{name}.csv", "caption": caption}}
    display({"text/html": page, "text/plain": shown.to_string(index=is_indexed)}, metadata=about, raw=True)


def _written(digits: int, value: object, is_p: bool) -> str:
    if pd.isna(value):
        return "\N{EN DASH}"
    if not isinstance(value, float):
        return str(value)
    if is_p:
        return f"{value:.4f}" if round(value, 4) else "<0.0001"
    return f"{round(value, digits) + 0:,.{digits}f}"
