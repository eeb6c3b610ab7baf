"""CSV, Excel and Parquet files as tables, whose rows keep the numbers that a spreadsheet shows."""

import csv
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any, Literal

import pandas as pd

from pulse_utils.errors import PulseError, suggest
from pulse_utils.study.reading.excel import read_sheets
from pulse_utils.study.reading.text import File, open_bytes, read_lines

DELIMITERS = ",;\t|"
HEADER_WITHIN_ROWS = 20
ROWS_AT_ONCE = 100_000
A_MOMENT = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[ T]\d\d?:[\d:.+ APMZ-]+|\d{10,13}"
# A `log` is a phone's: it may hold broken characters, and escape quotes with a backslash. `unquoted` has no quoting.
Dialect = Literal["plain", "log", "unquoted"]
Rows = Iterator[list[str]]


def column_name(header: object) -> str:
    """`Participant ID` and `participant_id` name the same column."""
    return re.sub(r"[\s-]+", "_", str(header).replace("\ufeff", "").strip().lower())


def read_table(
    path: File, key_columns: Collection[str], dialect: Dialect = "plain", sheet: str | None = None
) -> pd.DataFrame:
    pieces = list(read_pieces(path, key_columns, dialect, sheet))
    return pd.concat(pieces) if len(pieces) > 1 else pieces[0]


def read_pieces(
    path: File, key_columns: Collection[str], dialect: Dialect = "plain", sheet: str | None = None
) -> Iterator[pd.DataFrame]:
    """One piece at least, as text unless it is Parquet.

    The header is the first row with one of `key_columns`. Without any, it is the fullest of the first rows.
    """
    name, keys = path.name.lower(), set(map(column_name, key_columns))
    if name.endswith(".parquet"):
        yield _named(_read_parquet(path), ",")
        return
    if name.endswith((".xls", ".ods", ".sav", ".dta", ".numbers")):
        raise PulseError(f"{path}: this kind of file cannot be read. Save it as .xlsx or .csv.")
    is_excel = name.endswith((".xlsx", ".xlsm"))
    rows, skipped, delimiter = _excel_rows(path, keys, sheet) if is_excel else _csv_rows(path, keys, dialect)
    number, found, has_yielded = skipped, {}, False
    try:
        header = next(rows)
        number += 1
        while not header[-1].strip():
            header.pop()
        width = len(header)
        for number, row in enumerate(rows, start=skipped + 2):
            if len(row) > width and "".join(row[width:]).strip():
                fix = "Name every column." if is_excel else f"Put quotes around text that holds {delimiter!r}."
                raise PulseError(f"{path}, row {number}: {len(row)} values under {width} column names. {fix}")
            if "\n" in (whole := "".join(row)) and not is_excel and _holds_more_rows(row, delimiter):
                raise PulseError(
                    f"{path}, row {number}: a quote is left open, so one cell holds what look like further rows. "
                    'Close it, and write a quote inside text twice (""). If it is all one text, put it on one line.'
                )
            if whole.strip() and row[:width] != header:  # Joined files repeat their header.
                found[number] = row[:width] + [""] * (width - len(row))
            if len(found) == ROWS_AT_ONCE:
                yield _named(pd.DataFrame(list(found.values()), list(found), header, "str"), delimiter)
                found, has_yielded = {}, True
    except csv.Error as error:
        if "field limit" in str(error):
            raise PulseError(
                f"{path}, row {number + 1}: a cell has over {csv.field_size_limit():,} characters. "
                "Shorten it, or close its quote."
            ) from None
        raise PulseError(
            f'{path}, row {number + 1}: {error}. Close each quote, and write a quote inside text twice ("").'
        ) from None
    if found or not has_yielded:
        yield _named(pd.DataFrame(list(found.values()), list(found), header, "str"), delimiter)


def _holds_more_rows(row: list[str], delimiter: str) -> bool:
    """Whether a cell has a line as wide as the row up to it, with a moment spelt and placed like the row's own."""

    def spelling(text: str) -> str | None:
        return re.sub(r"\d+|[AP]M", "", text) if re.fullmatch(A_MOMENT, text) else None

    timed = {column: own for column, cell in enumerate(row) if (own := spelling(cell)) is not None}
    return any(
        len(cells) > max(column, position, 1) and spelling(cells[column]) == own
        for position, cell in enumerate(row)
        for cells in (line.split(delimiter) for line in cell.split("\n")[1:])
        for column, own in timed.items()
    )


def _named(frame: pd.DataFrame, delimiter: str) -> pd.DataFrame:
    """A repeated name is an error only for whoever reads that column."""
    names = frame.columns.map(column_name)
    frame = frame.set_axis(names, axis="columns").loc[:, (names != "") & ~names.duplicated()]
    frame.attrs = {"delimiter": delimiter, "repeated": list(names[names.duplicated()])}
    return frame


def _read_parquet(path: File) -> pd.DataFrame:
    with open_bytes(path) as raw:
        try:
            frame = pd.read_parquet(raw)
        except (OSError, ValueError) as error:
            raise PulseError(f"{path}: not a readable Parquet file ({error}). Write it again.") from None
    frame = frame.reset_index(drop=not any(frame.index.names))
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _csv_rows(path: File, keys: set[str], dialect: Dialect) -> tuple[Rows, int, str]:
    lines = read_lines(path, repair=dialect != "plain")
    head = list(islice(lines, HEADER_WITHIN_ROWS))
    splits = [
        (skipped, delimiter, line.split(delimiter)) for skipped, line in enumerate(head) for delimiter in DELIMITERS
    ]
    if not "".join(head).strip():
        raise PulseError(f"{path}: the file is empty. Export it again, or remove it.")
    if (best := _header_among([cells for *_, cells in splits], keys)) is None:
        raise _no_header(path, keys)
    skipped, delimiter, _ = splits[best]
    options: dict[str, Any] = {"quoting": csv.QUOTE_NONE} if dialect == "unquoted" else {}
    if dialect == "log" and _escapes_with_backslashes(path):
        options = {"escapechar": "\\"}
    reader = csv.reader(
        chain(head[skipped:], lines), delimiter=delimiter, skipinitialspace=True, strict=True, **options
    )
    return reader, skipped, delimiter


def _escapes_with_backslashes(path: File) -> bool:
    lead = 0
    for line in read_lines(path, repair=True):
        if '"' in line:
            lead += len(re.findall(r'\\"(?!")', line)) - len(re.findall(r'(?<!\\)""\w', line))
    return lead > 0


def _excel_rows(path: File, keys: set[str], sheet: str | None) -> tuple[Rows, int, str]:
    sheets = read_sheets(path)
    if sheet is not None and sheet not in sheets:
        raise PulseError(f"{path}: there is no sheet named {sheet}. {suggest(sheet, sheets)}")
    headers = {
        name: _header_among(rows[:HEADER_WITHIN_ROWS], keys) for name, rows in sheets.items() if sheet in (None, name)
    }
    found = {name: skipped for name, skipped in headers.items() if skipped is not None}
    if not found:
        raise _no_header(path, keys)
    if len(found) > 1 and keys:
        raise PulseError(f"{path}: the sheets {', '.join(found)} all have these columns. Name one in `sheet`.")
    name, skipped = next(iter(found.items()))
    return iter(sheets[name][skipped:]), skipped, ","


def _header_among(rows: list[list[str]], keys: set[str]) -> int | None:
    names = [[name for cell in row if (name := column_name(cell.strip().strip('"')))] for row in rows]
    if keys:
        return next((position for position, own in enumerate(names) if keys & set(own)), None)
    # Text below the header may hold delimiters too, so the first row that is nearly as full as any wins.
    widths = [sum(bool(re.match(r"[^\W\d]", name)) for name in own) for own in names]
    return next((position for position, width in enumerate(widths) if width > max(1, max(widths) / 3)), None)


def _no_header(path: File, keys: set[str]) -> PulseError:
    return PulseError(
        f"{path}, row 1: there is no {' or '.join(sorted(keys)) or 'named'} column. Add a header row that names it."
    )
