"""The one way to read times. What could mean two moments is refused, with the setting that settles it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype
from pydantic import BaseModel, field_validator

UTC = "datetime64[us, UTC]"
NAIVE = "datetime64[us]"
ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
OFFSET = r" ?(?:Z|[+-]\d\d(?::?\d\d)?)"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
PART = r"\d{1,4}|[a-z]{3,9}"
SPELT = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?(?P<a>{PART})(?:st|nd|rd|th)?[-/., ]+(?P<b>{PART})"
    r"(?:st|nd|rd|th)?[-/., ]+(?P<c>\d{1,4})(?:t|,? +(?:at +)?)(?P<hour>\d\d?)[:_](?P<minute>\d\d)"
    r"(?:[:_](?P<second>\d\d(?:[.,]\d+)?))? *(?P<half>[ap])?(?:\.?m\.?)? *(?P<utc>z|utc|gmt)?"
    r"(?P<offset>[+-]\d\d(?:[:_]?\d\d)?)?$"
)
COMPACT = r"^(20\d\d)([01]\d)([0-3]\d)[t ]?([0-2]\d)([0-5]\d)([0-5]\d)?(z?)$"
UNIX_S = (1e9, 4.1e9)  # 2001 to 2099, which also tells seconds from milliseconds
EXCEL_DAYS = (30_000, 80_000)
EXCEL_ORIGINS = {"1900": "1899-12-30", "1904": "1904-01-01"}
Refuse = Callable[[pd.Series, Callable[[int], str]], None]
Days = tuple[pd.Timestamp, pd.Timestamp]  # the first and the last


class Spelling(BaseModel):
    """What a file cannot show by itself. These are settings of `study.yaml` and of a mapping."""

    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    repeated_hour: Literal["first", "second"] | None = None
    excel_dates: Literal["1900", "1904"] | None = None
    decimal_mark: Literal[".", ","] | None = None
    encoding: str | None = None

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is not an encoding. Use a name such as cp932, gbk, cp949 or cp1251.") from None
        return name

    @field_validator("excel_dates", mode="before")
    @classmethod
    def _as_text(cls, year: object) -> object:
        return str(year) if isinstance(year, int) else year


def on_the_wall(times: pd.Series, zones: pd.Series) -> pd.Series:
    """Each time as a clock in its row's zone showed it."""
    local = times.dt.tz_localize(None)
    for zone in zones.unique():
        local[zones == zone] = times[zones == zone].dt.tz_convert(zone).dt.tz_localize(None)
    return local


@dataclass(frozen=True)
class TimeColumn:
    """`values` is text, with an empty string for no time, or else already times."""

    name: str
    values: pd.Series
    spelling: Spelling
    refuse: Refuse
    on_skipped: Refuse  # for times that a clock change skips or repeats
    local: set[str]  # It gains the name if a time has no zone of its own.
    days: Days | None = None

    def read(self, zones: pd.Series, strict: bool) -> pd.Series:
        """UTC times. Unless `strict`, a number that is no plausible time is NaT."""
        if isinstance(self.values.dtype, pd.DatetimeTZDtype):
            return self._near_the_days(self.values.dt.tz_convert("UTC").astype(UTC))
        if is_datetime64_any_dtype(self.values):
            return self._localised(self.values, zones)
        text = self.values[self.values != ""]
        is_number = text.str.fullmatch(r"-?\d+([.,]\d+)?([eE]\+?\d+)?") & ~text.str.fullmatch(COMPACT)
        unix, serial = self._numbers(text[is_number].str.replace(",", "."), strict)
        text = text[~is_number]
        is_iso = text.str.fullmatch(f"{ISO_TIME}(?:{OFFSET})?")
        if not is_iso.all():
            self._refuse_odd_spellings(text, is_iso)
            text = text.where(is_iso, self._as_iso(text[~is_iso]))
        is_naive = text.str.fullmatch(ISO_TIME)
        aware = pd.to_datetime(text[~is_naive], format="ISO8601", utc=True, errors="coerce").astype(UTC)
        naive = pd.to_datetime(text[is_naive], format="ISO8601", errors="coerce").astype(NAIVE)
        self._no(
            pd.concat([aware.isna(), naive.isna()]).sort_index(),
            "not a date with a time. Write it as 2024-03-05 14:30, or 2024-03-05T14:30:00-05:00.",
        )
        times = pd.concat([unix, aware, self._localised(pd.concat([naive, serial]), zones)])
        return self._near_the_days(times.reindex(self.values.index))

    def _near_the_days(self, times: pd.Series) -> pd.Series:
        """The others become NaT. A day to either side is kept, since the zone may not have been applied yet."""
        if self.days is None:
            return times
        first, last = self.days[0] - pd.Timedelta(days=1), self.days[1] + pd.Timedelta(days=2)
        return times.where(times.dt.tz_localize(None).between(first, last))

    def _no(self, wrong: pd.Series, problem: str) -> None:
        self.refuse(wrong, lambda row: f"{self.name} is {self.values[row]!r:.60}, {problem}")

    def _refuse_odd_spellings(self, text: pd.Series, is_iso: pd.Series) -> None:
        self._no(
            text.str.contains(r"\d:\d\d.* (?!UTC$|GMT$)[A-Z]{3,4}$"),
            "and such a zone's letters mean several zones. Write its offset, as in -05:00, or take the letters out.",
        )
        # Excel makes a date of what its own order can read, with day and month swapped, and leaves the rest as text.
        parts = text[~is_iso].str.extract(r"^(\d\d?)[/.-](\d\d?)[/.-]\d").astype(float).max(axis="columns")
        if is_iso.any() and (text[is_iso].str[8:10] <= "12").all() and (parts > 12).all():
            self._no(
                ~is_iso, "among dates that a spreadsheet may have swapped day and month in. Use the original export."
            )

    def _numbers(self, text: pd.Series, strict: bool) -> tuple[pd.Series, pd.Series]:
        """Unix times of any unit, and Excel's counts of days."""
        numbers = text.astype("float64")
        per_second = 1000.0 ** np.floor(np.log10(numbers.clip(lower=1) / UNIX_S[0]) / 3).clip(0, 3)
        is_unix = (numbers / per_second).between(*UNIX_S)
        is_serial = numbers.between(*EXCEL_DAYS) & (self.days is None or not is_unix.any())  # or it is in 1970
        self._no(
            ~is_unix & ~is_serial & strict,
            "which as a Unix time is before 2001 or after 2099, and so outside the study. Fix the value, or its unit.",
        )
        # Excel keeps six digits, which moves a time by up to an hour and a half. Java writes no plus, and loses none.
        has_lost_digits = text.str.fullmatch(r"\d(\.\d{0,7})?[eE]\+\d+") & is_unix
        is_round = is_unix & (numbers / per_second % 10_000 == 0)
        self._no(
            has_lost_digits & (has_lost_digits.mean() > 0.5) | is_round & (is_round.sum() > max(1, is_unix.sum() / 2)),
            "a Unix time that a spreadsheet has rounded. No setting can restore it: use the original export.",
        )
        self._no(is_serial & (numbers % 1 == 0).all(), "a date with no time. Add the time of day.")
        origin = EXCEL_ORIGINS.get(self.spelling.excel_dates or "")
        self._no(
            is_serial & (origin is None),
            "which looks like Excel's count of days. Set `excel_dates: 1900`, or 1904 for an old Mac workbook.",
        )
        microseconds = (numbers * (1e6 / per_second))[is_unix].round().astype("int64")
        days = pd.to_timedelta((numbers[is_serial] * 86_400).round(), unit="s")
        serial = (pd.Timestamp(origin or 0) + days).astype(NAIVE)
        return pd.to_datetime(microseconds, unit="us", utc=True).astype(UTC), serial

    def _as_iso(self, text: pd.Series) -> pd.Series:
        """Other spellings as ISO 8601, and as the empty string where they are none."""
        text = text.str.lower().str.replace("[\\s\u00a0\u202f]+", " ", regex=True)
        parts = text.str.replace(COMPACT, r"\1-\2-\3 \4:\5:\6\7", regex=True).str.replace(r":(z?)$", r"\1", regex=True)
        parts = parts.str.extract(SPELT).dropna(subset="a").fillna("")
        year, month, day = self._date(parts[["a", "b", "c"]])
        hour = parts["hour"].astype(int)
        on_the_dial = (hour % 12 + 12 * (parts["half"] == "p")).where(hour <= 12, hour.where(parts["half"] == "p", 99))
        hour = hour.where(parts["half"] == "", on_the_dial).astype(str).str.zfill(2)
        second = parts["second"].replace("", "00").str.replace(",", ".")
        offset = parts["offset"].str.replace("_", ":").mask((parts["utc"] != "") & (parts["offset"] == ""), "Z")
        iso = year + "-" + month + "-" + day + " " + hour + ":" + parts["minute"] + ":" + second + offset
        return iso.reindex(text.index, fill_value="")

    def _date(self, parts: pd.DataFrame) -> tuple[pd.Series, pd.Series, pd.Series]:
        a, b, c = (parts[name] for name in parts)
        months = {name: f"{number}" for number, name in enumerate(MONTHS, start=1)}
        month_a, month_b = (own.str[:3].map(months) for own in (a, b))
        order = pd.Series(None, a.index, "str").mask(month_b.notna(), "dmy").mask(month_a.notna(), "mdy")
        order = order.mask(a.str.fullmatch(r"\d{4}"), "ymd")
        a, b = a.mask(month_a.notna(), month_a), b.mask(month_b.notna(), month_b)
        # One day past the 12th settles a column, unless its years are too short to tell from days.
        first, second = (pd.to_numeric(own.where(order.isna()), errors="coerce") for own in (a, b))
        shown = [name for name, own in {"dmy": first, "mdy": second}.items() if (own > 12).any()]
        is_settled = len(shown) == 1 and (c[order.isna()].str.len() == 4).all()
        if (settled := self.spelling.date_order or (shown[0] if is_settled else None)) is None:
            self._no(order.isna(), "where day, month and year cannot be told apart. Set `date_order`: dmy, mdy or ymd.")
        order = order.fillna(settled or "ymd")
        year = a.where(order == "ymd", c)
        day = c.where(order == "ymd", a.where(order == "dmy", b))
        return year.mask(year.str.len() == 2, "20" + year), a.where(order == "mdy", b).str.zfill(2), day.str.zfill(2)

    def _localised(self, naive: pd.Series, zones: pd.Series) -> pd.Series:
        times, naive = pd.Series(pd.NaT, index=naive.index, dtype=UTC), self._near_the_days(naive)
        choice, is_skipped = self.spelling.repeated_hour, pd.Series(False, naive.index)
        for zone, local in naive.dropna().groupby(zones):
            self.local.add(self.name)
            which = "NaT" if choice is None else np.full(len(local), choice == "first")
            placed = local.dt.tz_localize(zone, ambiguous=which, nonexistent="NaT")
            times.loc[local.index] = placed.dt.tz_convert("UTC").astype(UTC)
            if len(unplaced := local[placed.isna()]):
                is_skipped[unplaced.index] = unplaced.dt.tz_localize(zone, ambiguous=True, nonexistent="NaT").isna()

        def problem(row: int) -> str:
            fix = "Correct the time, or add its UTC offset."
            if not is_skipped[row]:
                fix = "Add its UTC offset, as in 2024-11-03T01:30:00-04:00, or set `repeated_hour`: first or second."
            return f"{self.name} is {naive[row]}, which a clock change skips or repeats in {zones[row]}. {fix}"

        self.on_skipped(times.isna() & naive.notna(), problem)
        return times
