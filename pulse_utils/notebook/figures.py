"""The parts that most figures share."""

import io
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.text import Text
from PIL import Image

from pulse_utils.agent import CONDITIONS

# Okabe and Ito's colours, which colour-blind readers can tell apart: light for structured, dark for agentic.
PALETTE = dict(zip(CONDITIONS, ["#56B4E9", "#E69F00", "#0072B2", "#D55E00", "#777777"], strict=True))
GREEN = "#009E73"  # for the baselines
DASHED: dict[str, Any] = {"color": "0.2", "linestyle": "--", "linewidth": 1}  # for chance, or no difference
SHUFFLED = "chance (shuffled)"
SAVED_DPI = 150


def png_of(figure: Figure) -> bytes:
    """With 256 colours, which is plenty for a chart, it takes a third of the room."""
    full, small = io.BytesIO(), io.BytesIO()
    figure.savefig(full, format="png", dpi=SAVED_DPI, bbox_inches="tight")
    Image.open(full).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE).save(small, "png")
    return small.getvalue()


def width_on_screen(figure: Figure, saved: Path) -> int:
    """In pixels. The saved picture has more, so it stays sharp on a phone and in print."""
    with Image.open(saved) as picture:
        return round(picture.width * figure.dpi / SAVED_DPI)


def drawable(text: str) -> str:
    """With a question mark for each character that none of the figures' fonts has."""
    fonts = [get_font(findfont(FontProperties(family=[name]))) for name in plt.rcParams["font.family"]]
    return "".join(mark if any(font.get_char_index(ord(mark)) for font in fonts) else "?" for mark in text)


def texts_in(figure: Figure) -> list[Text]:
    """Every title, label and legend entry of a `figure`."""
    ticks = [label for ax in figure.axes for label in [*ax.get_xticklabels(), *ax.get_yticklabels()]]
    return [*ticks, *figure.findobj(Text)]


def relabel(figure: Figure, plain: Callable[[str], str]) -> None:
    """Put each text of a `figure` in `plain` words. A title that grows long is wrapped."""
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        labels = [label.get_text() for label in axis.get_ticklabels()]
        codes = [label for label in labels if plain(label) != label]
        if codes and (codes == labels or "_" in "".join(codes)):  # Among other words, one may be a group's name.
            axis.set_ticks(axis.get_ticklocs(), list(map(plain, labels)))
    for ax in figure.axes:
        if (title := plain(ax.get_title())) != ax.get_title():
            ax.title.set_text(textwrap.fill(title, max(12, round(11 * ax.bbox.width / figure.dpi))))
    for legend in () if figure.get_constrained_layout() else figure.legends:  # Seaborn made room for the code names.
        if any(plain(text.get_text()) != text.get_text() for text in legend.texts):
            legend.set_loc("center left")
            legend.set_bbox_to_anchor((figure.subplotpars.right, 0.5))
    for text in figure.findobj(Text):
        text.set_text(plain(text.get_text()))


def panels(n: int, width: float, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    """A row of `n` panels with one y axis, `width` by `height` inches. `options` go to `plt.subplots`."""
    figure, axes = plt.subplots(
        1, n, figsize=(width, height), sharey=True, squeeze=False, layout="constrained", **options
    )
    return figure, list(axes.flat)


def draw_intervals(ax: Axes, table: pd.DataFrame, value: str, color: Any, offset: float = 0, **style: Any) -> None:
    """For each row, from the top, a point at `value` and a bar from `low` to `high`. The index labels the rows.

    A cross marks its `shuffled` level, where the table has one that is not the usual 0.5 or 0.

    It draws on `ax` in one `color`, moved down by `offset` rows. `style` is for the points.
    """
    rows = np.arange(len(table))
    ax.hlines(rows + offset, table["low"], table["high"], colors=color)
    ax.scatter(table[value], rows + offset, **{"facecolors": color, "edgecolors": color, "s": 28, "zorder": 3} | style)
    if "shuffled" in table and not table["shuffled"].dropna().round(9).isin([0, 0.5]).all():
        label = None if SHUFFLED in ax.get_legend_handles_labels()[1] else SHUFFLED
        size = 0.8 * style.get("s", 28)
        ax.scatter(table["shuffled"], rows + offset, size, "0.2", marker="x", linewidths=0.9, zorder=4, label=label)
    ax.set(yticks=rows, yticklabels=table.index, ylim=(len(table) - 0.4, -0.6))


def draw_ways(ax: Axes, ways: Mapping[str, pd.DataFrame], value: str, color: Any = "0.1", **style: Any) -> None:
    """`draw_intervals` for the tables `per person` and `pooled`, as far as there are both, with a dashed line.

    `ways` holds the tables by those names. The other arguments are passed on.
    """
    for way, offset, fill in [("per person", -0.18, color), ("pooled", 0.18, "white")]:
        if way in ways:
            draw_intervals(ax, ways[way], value, color, offset, facecolors=fill, label=way, **style)
    ax.axvline(0.5 if value == "ba" else 0, **DASHED)


def draw_curve(ax: Axes, table: pd.DataFrame, x: str, y: str, color: str, label: str) -> None:
    """On `ax`, a `table`'s `y` against its `x`, in a band from `low` to `high`, with any `shuffled` level dashed.

    The line has a `color`, and a `label` for the legend.
    """
    ax.plot(table[x], table[y], "o-", color=color, markersize=4, label=label)
    ax.fill_between(table[x], table["low"], table["high"], color=color, alpha=0.1, linewidth=0)
    if "shuffled" in table:
        ax.plot(table[x], table["shuffled"], "--", color=color, linewidth=1)
