"""CSV, Excel and Parquet files as tables, whose rows keep the numbers that a spreadsheet shows."""

import codecs
import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from pulse_utils.errors import PulseError, suggest
from pulse_utils.study.reading.excel import read_sheets
from pulse_utils.study.reading.text import File, decode, first_bytes, lines_of, open_bytes

DELIMITERS = ",;\t|"
HEADER_WITHIN_ROWS = 20
ROWS_AT_ONCE = 100_000
A_MOMENT = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[ T]\d\d?:[\d:.+ APMZ-]+|\d{10,13}"
NOT_TABLES = {
    "XML or HTML": r"<(\?xml|!|html|[A-Za-z][\w:.-]*(\s[^<>]*)?>\s*<)",
    "JSON": r'[\[\s]*\{\s*["}]|\[\s*([\["]|-?[\d.]+\s*,|\]\s*$)',
}

# A phone's `log` may be damaged, and may escape quotes with a backslash. In a `line_log`, no cell holds a delimiter or
# a line break, so quotes mean nothing. In an `unquoted` file they are part of the text.
Dialect = Literal["plain", "log", "line_log", "unquoted"]
LOGS = ("log", "line_log")


@dataclass(frozen=True)
class Sheet:
    """The header, the rows below it, and those `above` it. A row that cannot be parsed is None."""

    header: list[str]
    rows: Iterator[list[str] | None]
    above: list[list[str]]
    delimiter: str = ","
    encoding: str = "utf-8"


def column_name(header: object) -> str:
    """`Participant ID` and `participant_id` name the same column."""
    return re.sub(r"[\s-]+", "_", str(header).replace("\ufeff", "").strip().lower())


def read_table(
    path: File,
    key_columns: Collection[str],
    dialect: Dialect = "plain",
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    pieces = list(read_pieces(path, key_columns, dialect, sheet, encoding))
    return pd.concat(pieces) if len(pieces) > 1 else pieces[0]


def read_pieces(
    path: File,
    key_columns: Collection[str],
    dialect: Dialect = "plain",
    sheet: str | None = None,
    encoding: str | None = None,
) -> Iterator[pd.DataFrame]:
    """One piece at least, as text unless it is Parquet. In a log, a cell that was lost or cannot be trusted is NaN.

    The header is the first row with one of `key_columns`. Without any, it is the fullest of the first rows.
    """
    name, keys = path.name.lower(), set(map(column_name, key_columns))
    refuse_other_content(path)
    if name.endswith(".parquet"):
        yield _named(_read_parquet(path), ",")
        return
    if name.endswith((".xls", ".ods", ".sav", ".dta", ".numbers")):
        raise PulseError(f"{path}: this kind of file cannot be read. Save it as .xlsx or .csv.")
    is_excel = name.endswith((".xlsx", ".xlsm"))
    opened = _open_excel(path, keys, sheet) if is_excel else _open_csv(path, keys, dialect, encoding)
    while not opened.header[-1].strip():
        opened.header.pop()
    rows = _log_rows(opened) if dialect in LOGS else _table_rows(path, opened, is_excel)
    piece = dict(islice(rows, ROWS_AT_ONCE))
    while True:
        frame = pd.DataFrame(list(piece.values()), list(piece), opened.header, "str")
        yield _named(frame, opened.delimiter, opened.encoding, has_gaps=dialect in LOGS)
        piece = dict(islice(rows, ROWS_AT_ONCE))
        if not piece:
            return


def copy_without_rows(path: Path, unwanted: Collection[int], copy: Path, encoding: str | None) -> None:
    """Copy a study's CSV. Its title, its header and every other cell stay as they were written."""
    opened = _open_csv(path, {"participant_id"}, "plain", encoding)
    with copy.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=opened.delimiter)
        writer.writerows([*opened.above, opened.header])
        for number, row in enumerate(opened.rows, start=len(opened.above) + 2):
            if number not in unwanted:
                writer.writerow(row or [])


def refuse_other_content(path: File) -> None:
    beginning = first_bytes(path).replace(b"\0", b"").decode("ascii", "ignore").strip()
    for kind, pattern in NOT_TABLES.items():
        if re.match(pattern, beginning):
            raise PulseError(
                f"{path}: this is {kind}, and not a table. Export the data as CSV, or convert it to a table that has "
                "a header row."
            )


def _table_rows(path: File, sheet: Sheet, is_excel: bool) -> Iterator[tuple[int, list[Any]]]:
    width, number = len(sheet.header), len(sheet.above) + 1
    try:
        for number, cells in enumerate(sheet.rows, start=len(sheet.above) + 2):
            row = cells or []
            if len(row) > width and "".join(row[width:]).strip():
                fix = "Name every column." if is_excel else f"Put quotes around text that holds {sheet.delimiter!r}."
                raise PulseError(f"{path}, row {number}: {len(row)} values under {width} column names. {fix}")
            whole = "".join(row)
            if "\n" in whole and not is_excel and _holds_more_rows(row, sheet.delimiter):
                raise PulseError(
                    f"{path}, row {number}: a quote is left open, so one cell holds what look like further rows. "
                    'Close it, and write a quote inside text twice (""). If it is all one text, put it on one line.'
                )
            # Joined files repeat their header, and text that was pasted may end in a fence.
            if whole.strip() not in ("", "```") and row[:width] != sheet.header:
                yield number, row[:width] + [""] * (width - len(row))
    except csv.Error as error:
        raise _unparsed(path, number + 1, error) from None


def _log_rows(sheet: Sheet) -> Iterator[tuple[int, list[Any]]]:
    """Some loggers leave out a row's last columns. But a short row that ends the file may stop inside a value."""
    width = len(sheet.header)
    filled = (
        (number, row)
        for number, row in enumerate(sheet.rows, start=len(sheet.above) + 2)
        if row is None or ("".join(row).strip() and row[:width] != sheet.header)
    )
    for (number, row), (following, _) in pairwise(chain(filled, [(0, None)])):
        if row is None or "".join(row[width:]).strip():
            row = []
        elif not following and len(row) < width:
            row = row[:-1]
        yield number, row[:width] + [None] * (width - len(row))


def _unparsed(path: File, number: int, error: csv.Error) -> PulseError:
    if "field limit" in str(error):
        return PulseError(
            f"{path}, row {number}: a cell has over {csv.field_size_limit():,} characters. "
            "Shorten it, or close its quote."
        )
    return PulseError(f'{path}, row {number}: {error}. Close each quote, and write a quote inside text twice ("").')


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


def _named(frame: pd.DataFrame, delimiter: str, encoding: str = "utf-8", has_gaps: bool = False) -> pd.DataFrame:
    """A repeated name is an error only for whoever reads that column."""
    names = frame.columns.map(column_name)
    frame = frame.set_axis(names, axis="columns").loc[:, (names != "") & ~names.duplicated()]
    repeated = list(names[names.duplicated()])
    frame.attrs = {"delimiter": delimiter, "encoding": encoding, "has_gaps": has_gaps, "repeated": repeated}
    return frame


def _read_parquet(path: File) -> pd.DataFrame:
    with open_bytes(path) as raw:
        try:
            frame = pd.read_parquet(raw)
        except (OSError, ValueError) as error:
            raise PulseError(f"{path}: not a readable Parquet file ({error}). Write it again.") from None
    frame = frame.reset_index(drop=not any(frame.index.names))
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _open_csv(path: File, keys: set[str], dialect: Dialect, encoding: str | None) -> Sheet:
    is_a_phones = dialect != "plain" and not first_bytes(path).startswith(codecs.BOM_UTF16_LE)  # as Excel saves it
    text, encoding = (None, "utf-8") if is_a_phones else decode(path, encoding)
    lines = lines_of(path, text)
    if dialect == "line_log":
        lines = (line.replace('"', "") for line in lines)
    head = list(islice(lines, HEADER_WITHIN_ROWS))
    if not "".join(head).strip():
        raise PulseError(f"{path}: the file is empty. Export it again, or remove it.")
    # Without keys, names are counted, and the delimiters in a quoted cell must not add to them.
    counted = head if keys else [re.sub(r'"[^"]*"', "x", line) for line in head]
    splits = [(skipped, mark, line.split(mark)) for skipped, line in enumerate(counted) for mark in DELIMITERS]
    best = _header_among([cells for *_, cells in splits], keys)
    if best is None:
        raise _no_header(path, keys)
    skipped, delimiter, _ = splits[best]

    options: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": True}
    if dialect == "unquoted":
        options["quoting"] = csv.QUOTE_NONE
    if dialect == "log" and _escapes_with_backslashes(path):
        options["escapechar"] = "\\"
    try:
        joined = _joined_header(list(csv.reader(head, **options)), skipped) if dialect == "plain" else None
    except csv.Error:
        joined = None  # Reading the rows will name the fault.
    try:
        if joined:
            skipped, header = joined
            reader = csv.reader(chain(head, lines), strict=True, **options)
            *above, _ = islice(reader, skipped + 1)
        else:
            above = [line.rstrip("\n").split(delimiter) for line in head[:skipped]]
            reader = csv.reader(chain(head[skipped:], lines), strict=True, **options)
            header = next(reader)
    except csv.Error as error:
        raise _unparsed(path, skipped + 1, error) from None
    return Sheet(header, _despite_errors(reader, delimiter) if dialect in LOGS else reader, above, delimiter, encoding)


def _despite_errors(reader: Any, delimiter: str) -> Iterator[list[str] | None]:
    """None for each line that a broken quote has made useless."""
    while True:
        before = reader.line_num
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error:
            row = None
        n_lines = reader.line_num - before
        if row is None or (n_lines > 1 and _holds_more_rows(row, delimiter)):
            yield from [None] * n_lines
        else:
            yield row


def _escapes_with_backslashes(path: File) -> bool:
    with open_bytes(path) as raw:  # Most logs have no backslash, which is quick to see.
        if not any(b"\\" in part for part in iter(lambda: raw.read(2**20), b"")):
            return False
    lead = 0
    for line in lines_of(path):
        if '"' in line:
            lead += len(re.findall(r'\\"(?!")', line)) - len(re.findall(r'(?<!\\)""\w', line))
    return lead > 0


def _open_excel(path: File, keys: set[str], sheet: str | None) -> Sheet:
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
    rows = sheets[name]
    skipped, header = _joined_header(rows[:HEADER_WITHIN_ROWS], skipped) or (skipped, rows[skipped])
    return Sheet(header, iter(rows[skipped + 1 :]), rows[:skipped])


def _joined_header(rows: list[list[str]], found_at: int) -> tuple[int, list[str]] | None:
    """ExpiWell names its questions in one row, and the columns to their left some rows lower.

    This gives the lower row's position and all the names, if the header that was found is part of such a one.
    """
    filled = [{column for column, cell in enumerate(row) if cell.strip()} for row in rows]
    for upper, right in enumerate(filled[: found_at + 1]):
        lower = next((position for position in range(upper, len(rows)) if 0 in filled[position]), None)
        if not right or lower is None or filled[lower] != set(range(min(right))):
            continue
        names = rows[lower][: min(right)] + rows[upper][min(right) :]
        has_answers = any(right & own and 0 in own for own in filled[lower + 1 :])
        if has_answers and len(filled[lower]) > 1 and all(re.match(r"[^\W\d]", names[one]) for one in filled[lower]):
            return lower, names
    return None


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
