"""Showing tables and figures, and saving them as files."""

from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

from pulse_utils.agent.offline import OFFLINE
from pulse_utils.notebook.text import NO_MATHS
from pulse_utils.runs import Experiment
from pulse_utils.runs.folder.table import no_formula


def of_enough(experiment: Experiment, rows: pd.DataFrame, *group: str, n: int | None = None) -> pd.DataFrame:
    """Only the groups of rows that hold `n` people: by default, as many as it takes to be shown."""
    return rows[rows.groupby(list(group))["participant_id"].transform("nunique") >= (n or experiment.smallest_group)]


def save(experiment: Experiment, name: str, result: pd.DataFrame | Figure, model: str | None = None) -> None:
    """Write `tables/NAME.csv` or `figures/NAME.png`. Both name their data and model, since files travel alone.

    A table that has a `model` column keeps it.
    """
    data, model = experiment.study.config.source, model or experiment.settings.model
    if isinstance(result, Figure):
        source = f"Data: {data}. Model: {model}{' (not a language model)' if model == OFFLINE else ''}."
        result.text(0.01, 0, source, va="top", size="small", color="0.35", parse_math=False)
        result.savefig(_path(experiment, "figures", f"{name}.png"), dpi=150, bbox_inches="tight")
    else:
        table = result.drop(columns="model", errors="ignore").assign(data=data, model=result.get("model", model))
        table.map(no_formula).rename(columns=no_formula).to_csv(_path(experiment, "tables", f"{name}.csv"), index=False)


def show(
    experiment: Experiment, name: str, result: pd.DataFrame | Figure, model: str | None = None, digits: int = 3
) -> None:
    """Save a result and display it. A table keeps its index, is shown to `digits` places, and its p-values to four."""
    if isinstance(result, Figure):
        save(experiment, name, result, model)
        display(result)
        plt.close(result)
        return
    labels = [" ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label) for label in result.columns]
    is_indexed = any(result.index.names)
    save(experiment, name, result.set_axis(labels, axis="columns").reset_index(drop=not is_indexed), model)
    is_p = ["p" in label.split() for label in labels]
    cells = [list(map(partial(_written, digits), row, is_p)) for row in result.itertuples(index=False)]
    # The index's names go in the corner of the header, which saves a row.
    corner = [None] * (result.columns.nlevels - 1) + [", ".join(filter(None, result.index.names)) or None]
    shown = pd.DataFrame(cells, result.index.set_names([None] * result.index.nlevels), result.columns.set_names(corner))
    page = shown.to_html(index=is_indexed, border=0, classes=NO_MATHS)
    display({"text/html": page, "text/plain": shown.to_string(index=is_indexed)}, raw=True)


def _written(digits: int, value: object, is_p: bool) -> str:
    if pd.isna(value):
        return "\N{EN DASH}"
    if not isinstance(value, float):
        return str(value)
    if is_p:
        return f"{value:.4f}" if round(value, 4) else "<0.0001"
    return f"{round(value, digits) + 0:,.{digits}f}"


def _path(experiment: Experiment, folder: str, name: str) -> Path:
    (experiment.output_dir / folder).mkdir(parents=True, exist_ok=True)
    return experiment.output_dir / folder / name
