"""Turning a table's columns into typed values, with errors that name the file, row, cause and fix."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from pulse_utils.errors import PulseError, suggest

UTC = "datetime64[us, UTC]"
ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
OFFSET = r" ?(?:Z|[+-]\d\d(?::?\d\d)?)"
NO_NUMBER = ("na", "n/a", "nan", "null", "#n/a")
YES_NO = {"1": 1.0, "1.0": 1.0, "yes": 1.0, "true": 1.0, "0": 0.0, "0.0": 0.0, "no": 0.0, "false": 0.0}


@dataclass(frozen=True)
class Columns:
    """A table as it was read, indexed by row number, and the place to name when it is wrong."""

    place: str
    frame: pd.DataFrame

    def __contains__(self, name: str) -> bool:
        return name in self.frame.columns

    def __getitem__(self, name: str) -> pd.Series:
        if name not in self:
            close = get_close_matches(name, list(self.frame.columns), n=1)
            fix = f"Rename {close[0]} if that is it, or add it." if close else "Add it."
            raise PulseError(f"{self.place}, header row: there is no {name} column. {fix}")
        return self.frame[name]

    def has_optional(self, name: str, others: Collection[str] = ()) -> bool:
        """Whether an optional column is there. A misspelt one is an error, since it would be lost unnoticed."""
        unclaimed = [column for column in self.frame.columns if column not in others]
        if name not in self and (close := get_close_matches(name, unclaimed, n=1, cutoff=0.8)):
            raise PulseError(f"{self.place}, header row: {close[0]} looks like {name}. Rename it, or remove it.")
        return name in self

    def refuse(self, wrong: pd.Series, problem: Callable[[int], str]) -> None:
        """Raise for the first row that is `wrong`, if any is."""
        if wrong.any():
            row, others = wrong.idxmax(), wrong.sum() - 1
            more = f" ({others} more like it.)" if others else ""
            raise PulseError(f"{self.place}, row {row}: {problem(row)}{more}")

    def text(self, name: str, required: bool = False) -> pd.Series:
        """Stripped text. An empty cell is the empty string."""
        values = self[name].astype("str").fillna("").str.strip()
        if required:
            self.refuse(values == "", lambda _: f"{name} is empty. Fill it in, or remove the row.")
        return values

    def choice(self, name: str, choices: Collection[str], required: bool = False) -> pd.Series:
        values = self.text(name, required).str.lower()
        self.refuse(
            ~values.isin([*choices, ""]), lambda row: f"{name} is {values[row]!r}. {suggest(values[row], choices)}"
        )
        return values

    def yes_no(self, name: str) -> pd.Series:
        text = self.text(name).str.lower()
        self.refuse(
            ~text.isin([*YES_NO, *NO_NUMBER, ""]),
            lambda row: f"{name} is {text[row]!r}. Write 1/0, yes/no or true/false, or leave it empty.",
        )
        return text.map(YES_NO).astype(float)

    def number(
        self, name: str, low: float = -np.inf, high: float = np.inf, required: bool = False, fix: str = "Fix the value."
    ) -> pd.Series:
        """Numbers within a range. An empty cell is NaN."""
        values = self[name].astype(float) if is_numeric_dtype(self[name]) else self._parse_numbers(name, high)
        if required:
            self.refuse(values.isna(), lambda _: f"{name} is empty. Fill it in, or remove the row.")
        span = f"{low:g}-{high:g}" if low >= 0 and high < np.inf else f"{low:g} to {high:g}"
        self.refuse(
            (values < low) | (values > high) | np.isinf(values),
            lambda row: f"{name} is {values[row]:g}, outside its range {span}. {fix}",
        )
        return values

    def _parse_numbers(self, name: str, high: float) -> pd.Series:
        text = self.text(name)
        text = text.mask(text.str.lower().isin(NO_NUMBER), "")
        if high >= 1000:
            # Where commas separate the columns, a point is a decimal point.
            for mark in "," if self.frame.attrs.get("delimiter", ",") == "," else ",.":
                self._refuse_thousands(name, text, mark)
        values = pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
        self.refuse(
            values.isna() & (text != ""),
            lambda row: f"{name} is {text[row]!r:.60}, not a number. Write a plain number, or leave it empty.",
        )
        return values

    def _refuse_thousands(self, name: str, text: pd.Series, mark: str) -> None:
        """1,200 could be either of two numbers, unless another value shows that its mark is a decimal one."""
        either = text.str.fullmatch(rf"-?[1-9]\d{{0,2}}[{mark}]\d{{3}}")
        if not (text.str.contains(mark, regex=False) & ~either).any():
            self.refuse(
                either,
                lambda row: (
                    f"{name} is {text[row]}, where {mark!r} could mark decimals or thousands. "
                    "Remove thousands marks, or save the file with commas between columns and decimal points."
                ),
            )

    def time(self, name: str, zones: pd.Series, required: bool = True) -> pd.Series:
        """UTC times. One without an offset is in that row's zone."""
        if isinstance(self[name].dtype, pd.DatetimeTZDtype):
            times = self[name].dt.tz_convert("UTC").astype(UTC)
        elif is_datetime64_any_dtype(self[name]):
            times = self._localise(name, self[name], zones)
        else:
            text = self.text(name)
            aware = pd.to_datetime(
                text.where(text.str.fullmatch(ISO_TIME + OFFSET)), format="ISO8601", utc=True, errors="coerce"
            )
            naive = pd.to_datetime(text.where(text.str.fullmatch(ISO_TIME)), format="ISO8601", errors="coerce")
            self.refuse(
                aware.isna() & naive.isna() & (text != ""),
                lambda row: (
                    f"{name} is {text[row]!r:.60}, not an ISO 8601 date and time. "
                    "Write it as 2024-03-05 14:30, or 2024-03-05T14:30:00-05:00."
                ),
            )
            times = aware.astype(UTC).fillna(self._localise(name, naive, zones))
        if required:
            self.refuse(times.isna(), lambda _: f"{name} is empty. Fill it in, or remove the row.")
        self.refuse(
            (times < pd.Timestamp("1990", tz="UTC")) | (times > pd.Timestamp("2200", tz="UTC")),
            lambda row: f"{name} is in the year {times[row].year}, when no phone can have recorded it. Fix the date.",
        )
        return times

    def _localise(self, name: str, naive: pd.Series, zones: pd.Series) -> pd.Series:
        times = pd.Series(pd.NaT, index=naive.index, dtype=UTC)
        for zone, local in naive.dropna().groupby(zones):
            placed = local.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
            times.loc[local.index] = placed.dt.tz_convert("UTC").astype(UTC)
        self.refuse(
            times.isna() & naive.notna(),
            lambda row: (
                f"{name} is {naive[row]}, which a clock change skips or repeats in {zones[row]}. "
                "Add its UTC offset, as in 2024-11-03T01:30:00-04:00."
            ),
        )
        return times
