"""Turning a table's columns into typed values, with errors that name the file, row, cause and fix."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from pulse_utils.errors import PulseError, listed, suggest
from pulse_utils.study.reading.sheets import read_table
from pulse_utils.study.reading.text import WINDOWS, File
from pulse_utils.study.reading.times import Days, Spelling, TimeColumn, on_the_wall

NO_NUMBER = ("na", "n/a", "nan", "null", "#n/a", "\\n")
YES_NO = {"1": 1.0, "1.0": 1.0, "yes": 1.0, "true": 1.0, "0": 0.0, "0.0": 0.0, "no": 0.0, "false": 0.0}


def as_codes(text: pd.Series) -> pd.Series:
    """In lower case, with single spaces, and with 3.0 as 3."""
    return text.str.lower().str.replace(r"\s+", " ", regex=True).str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def as_numbers(text: pd.Series) -> pd.Series:
    """With either decimal mark. What is no number is NaN."""
    return pd.to_numeric(text.str.replace(",", "."), errors="coerce")


@dataclass(frozen=True)
class Columns:
    """A table as it was read, indexed by row number, and the place to name when it is wrong.

    In a phone's log, a few wrong rows are damage. They are not refused, and gather in `left_out`.
    """

    place: str
    frame: pd.DataFrame
    spelling: Spelling = field(default_factory=Spelling)
    is_log: bool = False
    left_out: set[int] = field(default_factory=set)
    local: set[str] = field(default_factory=set)  # the columns whose times were read in a zone that they do not name

    @classmethod
    def read(cls, path: File, key_columns: Collection[str], encoding: str | None = None) -> Self:
        return cls(str(path), read_table(path, key_columns, encoding=encoding))

    @property
    def index(self) -> pd.Index:
        return self.frame.index

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        return name in self.frame.columns

    def __getitem__(self, name: str) -> pd.Series:
        if name not in self:
            close = get_close_matches(name, list(self.frame.columns), n=1)
            fix = (
                f"Rename {close[0]} if that is it, correct the name that asks for it, or add it."
                if close
                else "Add it."
            )
            raise PulseError(f"{self.place}, header row: there is no {name} column. {fix}")
        if name in self.frame.attrs.get("repeated", ()):
            raise PulseError(f"{self.place}: two columns are named {name}. Rename or remove one.")
        if self.frame.attrs.get("has_gaps"):
            self.left_out.update(self.index[self.frame[name].isna()])
        return self.frame[name]

    def usable_names(self) -> list[str]:
        return [name for name in self.frame.columns if name not in self.frame.attrs.get("repeated", ())]

    def where(self, keep: pd.Series) -> Self:
        return replace(self, frame=self.frame[keep])

    def with_columns(self, columns: dict[str, pd.Series]) -> Self:
        return replace(self, frame=self.frame.assign(**columns))

    def with_blank(self, *names: str) -> Self:
        """With an empty column for each of these that it lacks."""
        return self.with_columns({name: "" for name in names if name not in self})

    def filled(self, text: str | None) -> pd.Series:
        """The same text for every row."""
        return pd.Series(text, self.index, "str")

    def has_optional(self, name: str, others: Collection[str] = ()) -> bool:
        """Whether an optional column is there. A misspelt one is an error, since it would be lost unnoticed."""
        unclaimed = [column for column in self.frame.columns if column not in others]
        if name not in self and (close := get_close_matches(name, unclaimed, n=1, cutoff=0.8)):
            raise PulseError(f"{self.place}, header row: {close[0]} looks like {name}. Rename it, or remove it.")
        return name in self

    def refuse(self, wrong: pd.Series, problem: str | Callable[[int], str]) -> None:
        """Raise for the first row that is `wrong`, if any is. The `problem` may be worded from its number."""
        if self.is_log and wrong.sum() < len(self):
            self._leave_out(wrong, problem)
        elif wrong.any():
            row, others = wrong.idxmax(), wrong.sum() - 1
            more = f" ({others} more like it.)" if others else ""
            raise PulseError(f"{self.place}, row {row}: {problem(row) if callable(problem) else problem}{more}")

    def _leave_out(self, wrong: pd.Series, _problem: object) -> None:
        self.left_out.update(wrong.index[wrong])

    def encoding_note(self) -> list[str]:
        """Text in the wrong encoding is no error, and only a reader can tell."""
        encoding = self.frame.attrs.get("encoding", "utf-8")
        if encoding.startswith("utf") and (self.spelling.encoding or "utf").lower().startswith("utf"):
            return []
        cells = chain(self.frame.to_numpy().flat, self.frame.columns)
        for cell in cells:
            if odd := re.search(r".{0,20}[^\x00-\x7f].{0,20}", cell):
                name = "Windows-1252" if encoding == WINDOWS else encoding
                return [
                    f"{self.place} was read as {name}, with text such as {odd[0]!r}. If that is wrong, set `encoding`, "
                    "or for a draft add `--encoding`."
                ]
        return []

    def text(self, name: str, required: bool = False, na_is_empty: bool = False) -> pd.Series:
        """Stripped text. An empty cell is the empty string."""
        values = self[name].astype("str").fillna("").str.strip()
        if na_is_empty:
            values = values.mask(values.str.lower().isin(NO_NUMBER), "")
        if required:
            self.refuse(values == "", f"{name} is empty. Fill it in, or remove the row.")
        return values

    def codes(self, name: str) -> pd.Series:
        return as_codes(self.text(name, na_is_empty=True))

    def choice(self, name: str, choices: Collection[str], required: bool = False) -> pd.Series:
        values = self.text(name, required).str.lower()
        self.refuse(
            ~values.isin([*choices, ""]), lambda row: f"{name} is {values[row]!r}. {suggest(values[row], choices)}"
        )
        return values

    def category(self, name: str, categories: Collection[str], fix: str) -> pd.Series:
        """Each answer as the list spells it, whatever its letter case and spaces. An empty cell is the empty string."""
        spelt = dict.fromkeys(["", *NO_NUMBER], "")
        spelt |= zip(as_codes(pd.Series(list(categories), dtype="str")), categories, strict=True)
        values = as_codes(self.text(name)).map(spelt).astype("str")
        self.refuse(
            values.isna(),
            lambda row: f"{name} is {self.text(name)[row]!r:.60}, and none of {listed(categories)}. {fix}",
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
            self.refuse(values.isna(), f"{name} is empty. Fill it in, or remove the row.")
        span = f"{low:g}-{high:g}" if low >= 0 and high < np.inf else f"{low:g} to {high:g}"
        self.refuse(
            (values < low) | (values > high) | np.isinf(values),
            lambda row: f"{name} is {values[row]:g}, outside its range {span}. {fix}",
        )
        return values

    def _parse_numbers(self, name: str, high: float) -> pd.Series:
        text = self.text(name, na_is_empty=True).str.replace("\N{MINUS SIGN}", "-")
        for grouped, thousands in [(r"(,\d{3})+\.", ","), (r"(\.\d{3})+,", ".")]:  # Of two marks, the last is decimal.
            if (has_both := text.str.fullmatch(rf"-?\d{{1,3}}{grouped}\d+")).any():
                text = text.mask(has_both, text.str.replace(thousands, "", regex=False))
        if decimal := self.spelling.decimal_mark:
            thousands = "," if decimal == "." else "."
            is_grouped = text.str.fullmatch(rf"-?\d{{1,3}}(\{thousands}\d{{3}})+(\{decimal}\d+)?")
            text = text.mask(is_grouped, text.str.replace(thousands, "", regex=False))
        elif high >= 1000:
            # Where commas separate the columns, a point is a decimal point.
            for mark in "," if self.frame.attrs.get("delimiter", ",") == "," else ",.":
                self._refuse_thousands(name, text, mark)
        values = as_numbers(text).astype(float)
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
                    'Set `decimal_mark` to "." or ",".'
                ),
            )

    def time(
        self,
        name: str,
        zones: pd.Series,
        required: bool = True,
        strict: bool = True,
        may_skip: bool = False,
        days: Days | None = None,
    ) -> pd.Series:
        """UTC times. One without an offset is in that row's zone. Unless `strict`, an impossible Unix time is NaT.

        With `may_skip`, so is a time that a clock change skips or repeats, and its row joins `left_out`.
        With the study's `days`, so is any time that is well outside them, and it causes no refusal.
        """
        values = self[name] if is_datetime64_any_dtype(self[name]) else self.text(name, na_is_empty=True)
        on_skipped = self._leave_out if may_skip else self.refuse
        times = TimeColumn(name, values, self.spelling, self.refuse, on_skipped, self.local, days).read(
            zones, strict and not days
        )
        if required:
            is_empty = times.isna() & ~times.index.isin(self.left_out)
            self.refuse(is_empty, f"{name} is empty. Fill it in, or remove the row.")
        self.refuse(
            (times < pd.Timestamp("1990", tz="UTC")) | (times > pd.Timestamp("2200", tz="UTC")),
            lambda row: f"{name} is in the year {times[row].year}, when no phone can have recorded it. Fix the date.",
        )
        return times

    def date(self, name: str, zones: pd.Series, days: Days | None = None) -> pd.Series:
        """Dates as they are written, whatever time of day follows. An empty cell is NaT.

        A Unix time, or one in UTC, has the date of that moment in the row's zone. Midnight in UTC keeps its date.
        """
        text = self.text(name, na_is_empty=True)
        is_utc = text.str.contains(r"(?i)^\d{10}(?:\d{3})*(?:\.0+)?$|\d ?(?:z|utc|\+00:?00)$")
        bare = text.str.replace(r"(?i)(t|,? +(at +)?)\d\d?:\d\d.*$", "", regex=True)
        bare = bare.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
        noon = (bare + " 12:00").str.replace(r"^(\d{5})(?:[.,]\d+)? 12:00$", r"\1.5", regex=True)  # or Excel's days
        table = self.with_columns({name: text.where(is_utc | (text == ""), noon)})
        try:
            times = table.time(name, self.filled("UTC"), required=False, days=days)
        except PulseError as error:
            said = str(error).replace(" 12:00'", "'")
            raise PulseError(
                re.sub(r"not a date with a time.*-05:00\.", "not a date. Write it as 2024-03-05.", said)
            ) from None
        in_utc = times.dt.tz_localize(None)
        return in_utc.where(~is_utc | (in_utc == in_utc.dt.normalize()), on_the_wall(times, zones)).dt.normalize()
