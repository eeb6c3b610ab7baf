"""Columns that say how long a survey or an episode lasted."""

import re

import pandas as pd

from pulse_utils.importers.answers import cleaned
from pulse_utils.importers.mapping import Mapping
from pulse_utils.study.reading import Columns

SECONDS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600}
SPELT = {"ms": r"ms|msecs?|millis\w*", "s": r"s|secs?|seconds?", "min": r"m|mins?|minutes?", "h": r"h|hrs?|hours?"}
A_WEEK_S, LONGEST_S = 7 * 86_400, 365 * 86_400
FIX = "Set `duration_unit` to ms, s, min or h."


def durations(table: Columns, mapping: Mapping, usually_under_s: int) -> pd.Series:
    """Numbers are seconds, unless the mapping says otherwise. A file that speaks against their unit is refused."""
    name, unit = str(mapping.duration), mapping.duration_unit or "s"
    text = cleaned(table, name, mapping)
    is_clock = text.str.fullmatch(r"\d+:[0-5]\d(:[0-5]\d)?(\.\d+)?")
    is_short = is_clock & (text.str.count(":") == 1)
    table.refuse(
        is_short & (unit not in ("min", "h")),
        lambda row: f"{name} is {text[row]}. Set `duration_unit: min` if that is minutes and seconds, or h for hours.",
    )
    in_full = text.mask(is_short, text + ":00" if unit == "h" else "0:" + text)
    numbers = table.with_columns({name: text.mask(is_clock, "")}).number(name, 0, LONGEST_S / SECONDS[unit], fix=FIX)

    others = "|".join(spelt for other, spelt in SPELT.items() if other != unit)
    for column in table.frame.filter(regex=rf"^({re.escape(name)}_?|duration_?|time_?)?units?$"):
        says_otherwise = table.text(column).str.lower().replace("m", "").str.fullmatch(others) & numbers.notna()
        table.refuse(says_otherwise, f"its column of units says that {name} is not in {unit}. {FIX}")
    if not mapping.duration_unit:
        is_named = re.search(rf"(^|[\W_]|duration|time|in)({others})\W*$|minutes|hours|millis", name) and len(name) > 1
        table.refuse(numbers.notna() & bool(is_named), f"by its name, {name} is not in seconds. {FIX}")
        typical = numbers.median()
        is_too_long = typical > A_WEEK_S or (typical > usually_under_s and numbers.count() > 2)
        table.refuse(numbers.notna() & is_too_long, f"as seconds, {name} is mostly far too long. {FIX}")
    lengths = pd.to_timedelta((numbers * SECONDS[unit]).round(3), unit="s")
    return lengths.fillna(pd.to_timedelta(in_full.where(is_clock))).dt.as_unit("us")
