"""Clipping events to many windows at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pulse_utils.measures.clock import MINUTE, Bools, Floats, Ints


@dataclass(frozen=True)
class Windows:
    """Spans of time, each from its start up to but not including its end.

    With `as_then`, each is measured only from what was known at its own end, as a window that ends now must be.
    That makes earlier days comparable with today.
    """

    start: Ints
    end: Ints
    as_then: bool = False

    @classmethod
    def of(cls, spans: Iterable[tuple[int, int]], as_then: bool = False) -> Self:
        start, end = np.array(list(spans), dtype=np.int64).reshape(-1, 2).T
        return cls(start, end, as_then)

    def __len__(self) -> int:
        return len(self.start)

    @cached_property
    def minutes(self) -> Floats:
        return (self.end - self.start) / MINUTE


@dataclass(frozen=True)
class Pieces:
    """One piece for each event (`row`) in each window that it touches, ordered by window and then by start."""

    n_windows: int
    window: Ints
    row: Ints
    start: Ints
    end: Ints

    def where(self, keep: Bools) -> "Pieces":
        return Pieces(self.n_windows, self.window[keep], self.row[keep], self.start[keep], self.end[keep])

    def count(self) -> Floats:
        return np.bincount(self.window, minlength=self.n_windows).astype(float)

    def total(self, amounts: Floats | Ints) -> Floats:
        return np.bincount(self.window, amounts, minlength=self.n_windows).astype(float)

    def mean(self, values: Floats, weights: Floats | Ints) -> Floats:
        """Weighted means, and NaN for a window with no weight."""
        weight = self.total(weights)
        return self.total(values * weights) / np.where(weight > 0, weight, np.nan)

    def minutes(self) -> Floats:
        """The time that the pieces cover in each window. Where they overlap, it counts once."""
        if not len(self.row):
            return np.zeros(self.n_windows)
        # Moving each window clear of the one before lets one running maximum serve them all.
        shift = self.window * (self.end.max() - self.start.min())
        reach = np.maximum.accumulate(self.end + shift)
        start = self.start + shift
        start[1:] = np.maximum(start[1:], reach[:-1])
        return self.total(reach - start) / MINUTE


def merge(parts: list[Pieces]) -> Pieces:
    """Several streams' pieces of the same windows, in order."""
    columns = np.concatenate([(part.window, part.row, part.start, part.end) for part in parts], axis=1)
    return Pieces(parts[0].n_windows, *columns[:, np.lexsort((columns[2], columns[0]))])


def clip(start: Ints, end: Ints, windows: Windows) -> Pieces:
    """Cut events, in order of start, to the windows. An event of no length belongs to the window that it falls in."""
    first = np.maximum.accumulate(end).searchsorted(windows.start)
    sizes = np.maximum(start.searchsorted(windows.end) - first, 0)
    window = np.arange(len(windows)).repeat(sizes)
    row = np.arange(len(window)) + (first - sizes.cumsum() + sizes)[window]
    opens, began = windows.start[window], start[row]
    pieces = Pieces(len(windows), window, row, np.maximum(began, opens), np.minimum(end[row], windows.end[window]))
    return pieces.where((pieces.end > pieces.start) | (began >= opens))
