"""Showing tables and figures, and saving them as files."""

from functools import partial
from itertools import pairwise
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import Image, display
from matplotlib.figure import Figure

from pulse_utils.files import no_formula
from pulse_utils.notebook.figures import drawable, png_of, relabel, texts_in, width_on_screen
from pulse_utils.notebook.groups import NOT_GROUPS, OF_SINGLE_PEOPLE, WITHHELD, fit_to_share, names_anyone
from pulse_utils.notebook.names import names_of, readable
from pulse_utils.notebook.text import NO_MATHS, NO_MODEL, Models, given, models_of
from pulse_utils.runs import Experiment
from pulse_utils.runs.predictions import baseline_names
from pulse_utils.scoring import intervals, scoreboard
from pulse_utils.scoring.resampling import Metric
from pulse_utils.study.items import PAPER_NAMES

DASH = "\N{EN DASH}"
MARKS = {
    WITHHELD: "A figure is withheld if it could show fewer than {} people. ",
    DASH: "A dash is a figure that does not apply, or that fewer than {} people have.",
}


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


def save(
    experiment: Experiment,
    name: str,
    result: pd.DataFrame | Figure,
    model: Models = None,
    data: str | None = None,
    of: pd.DataFrame | None = None,
) -> None:
    """Write a `result` as `tables/NAME.csv` or `figures/NAME.png`. Both name their `data` and `model`.

    Those are the experiment's, unless others are given. A table that has a `data` or `model` column keeps it, and a
    baseline's row has no model.

    A shareable table loses any row of too few people. If its rows are groups of your own making, give it a column
    `people`, or pass the rows that it is `of`, with `participant_id` and the columns that you grouped by.
    """
    result, why = _as_shared(experiment, result, of)
    if result is None:
        given(False, f"{name} is withheld: {why}.")
    else:
        _write(experiment, name, result, model, data)


def show(
    experiment: Experiment,
    name: str,
    result: pd.DataFrame | Figure,
    model: Models = None,
    digits: int = 3,
    otherwise: str = "",
    data: str | None = None,
    caption: str = "",
    of: pd.DataFrame | None = None,
) -> None:
    """Save a result, and display it with readable names. A table is shown to `digits` places, and p-values to four.

    An empty table is left out with the sentence `otherwise`, if there is one. The supplement's pages number each
    result, and give it its `caption`.

    `name`, `model`, `data` and `of` are as in `save`.
    """
    if otherwise and isinstance(result, pd.DataFrame) and not given(len(result), otherwise):
        return
    result, why = _as_shared(experiment, result, of)
    caption = readable(experiment, caption)
    if result is None:
        given(False, f"{caption or name} This is withheld: {why}.")
        return
    about = {"result": {"file": (file := _write(experiment, name, result, model, data)), "caption": caption}}
    if isinstance(result, Figure):
        picture = experiment.output_dir / file
        display(Image(picture.read_bytes(), width=width_on_screen(result, picture)), metadata=about)
        plt.close(result)
        return
    shown = _readable_table(experiment, result, digits)
    note = f"Some rows are withheld: {why}. " if why else ""
    for mark, meaning in MARKS.items() if experiment.settings.shareable else ():
        note += meaning.format(experiment.smallest_group) if shown.isin([mark]).any(axis=None) else ""
    is_indexed = any(result.index.names)
    page = shown.to_html(index=is_indexed, border=0, classes=NO_MATHS) + (f'<p class="note">{note}</p>' if note else "")
    display({"text/html": page, "text/plain": shown.to_string(index=is_indexed)}, metadata=about, raw=True)


def _as_shared(experiment: Experiment, result: Any, of: pd.DataFrame | None) -> tuple[Any, str]:
    """What may be shown of a `result`, which is None for nothing, and why anything is withheld."""
    result = result.to_frame() if isinstance(result, pd.Series) else result
    if not experiment.settings.shareable:
        return result, ""
    if isinstance(result, pd.DataFrame):
        table, why = fit_to_share(experiment, result, of)
        return None if why and table.empty else table, why
    is_of_few = of is not None and of["participant_id"].nunique() < experiment.smallest_group
    if is_of_few or names_anyone(experiment, (text.get_text() for text in texts_in(result))):
        plt.close(result)
        return None, OF_SINGLE_PEOPLE
    return result, ""


def _write(experiment: Experiment, name: str, result: pd.DataFrame | Figure, model: Models, data: str | None) -> str:
    data, about = data or experiment.study.config.source, models_of(experiment, model)
    if isinstance(result, Figure):
        relabel(result, partial(readable, experiment))
        names = "; ".join(f"{name} (not a language model)" if about[name] else name for name in about)
        source = drawable(f"Data: {data}. Model: {names}.")
        result.text(0.01, 0, source, va="top", size="small", color="0.35", parse_math=False)
        experiment.write(f"figures/{name}.png", png_of(result))
        return f"figures/{name}.png"
    table = result.set_axis(_labels(result), axis="columns").reset_index(
        drop=not any(result.index.names), allow_duplicates=True
    )
    models = pd.Series(", ".join(about), table.index, "str")
    systems = [column for column in table if str(column).partition(",")[0] == "system"]
    if systems and NO_MODEL not in about:
        models = models.mask(table[systems[0]].isin(baseline_names(experiment.output_dir / "baselines")), NO_MODEL)
    sources = {"data": table.get("data", data), "model": table.get("model", models)}
    table = table.drop(columns=list(sources), errors="ignore").assign(**sources).astype(object)
    table = table.mask(table.isin([WITHHELD])).map(no_formula).rename(columns=no_formula)
    experiment.write(f"tables/{name}.csv", table.to_csv(index=False))
    return f"tables/{name}.csv"


def _labels(table: pd.DataFrame) -> list[str]:
    return [" ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label) for label in table.columns]


def _readable_table(experiment: Experiment, table: pd.DataFrame, digits: int) -> pd.DataFrame:
    """Of text. Each row has one name, which stays in view while the table scrolls. Any other labels head their rows."""
    names, plain = names_of(experiment), partial(readable, experiment)
    labels = _labels(table)
    has_bounds = ("low", "high") in pairwise(label.rpartition(" ")[2] for label in labels)
    headings = {code: words for code, words in names.headings.items() if has_bounds or code not in ("low", "high")}

    def written(value: object, label: str) -> str:
        if pd.isna(value):
            return DASH
        if isinstance(value, float) and "p" in label.split():
            return f"{value:.4f}" if round(value, 4) else "<0.0001"
        if isinstance(value, float):
            return f"{round(value, digits) + 0:,.{digits}f}"
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{value:,}" if isinstance(value, int) else plain(value) if "_" in str(value) else str(value)

    rows, cells, heading = [], [], None
    for label, *row in table.astype(object).itertuples():
        parts = zip(table.index.names, label if table.index.nlevels > 1 else [label], strict=True)
        *above, name = (plain(part) if level in NOT_GROUPS else str(part) for level, part in parts)
        if above and above != heading:
            rows.append(": ".join(heading := above))
            cells.append([""] * len(row))
        rows.append(names.words.get(f"{above[0]}: {name}", name).removeprefix(f"{above[0]}: ") if above else name)
        cells.append(list(map(written, row, labels)))
    if NOT_GROUPS.issuperset(filter(None, table.columns.names)):  # The names of groups are the study's own.
        table = table.rename(columns=lambda label: headings.get(label) or plain(label))
    return pd.DataFrame(cells, rows, table.columns.set_names([None] * table.columns.nlevels))
