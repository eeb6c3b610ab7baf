"""Reading users' files: text, YAML, and tables whose rows keep the numbers that a spreadsheet shows."""

import codecs
import csv
import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from pulse_utils.errors import PulseError

DELIMITERS = ",;\t|"
HEADER_WITHIN_ROWS = 20


def column_name(header: object) -> str:
    """`Participant ID` and `participant_id` name the same column."""
    return re.sub(r"[\s-]+", "_", str(header).strip().lower())


def read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise PulseError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if is_utf16 else ["utf-8-sig", "cp1252"]:
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text
    raise PulseError(f"{path}: this is not text in a known encoding. Save it as UTF-8.")


class _NoRepeatsLoader(yaml.SafeLoader):
    """PyYAML would silently keep the last of two equal keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in names[:position]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    try:
        return yaml.load(read_text(path), _NoRepeatsLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise PulseError(f"{path}{line}: {getattr(error, 'problem', error)}. Fix the YAML there.") from None


def read_table(path: Path, key_columns: Collection[str]) -> pd.DataFrame:
    """Read CSV (as text) or Parquet, indexed by row number. The header is the first row with one of `key_columns`."""
    frame = _read_parquet(path) if path.suffix.lower() == ".parquet" else _read_csv(path, key_columns)
    frame.columns = frame.columns.map(column_name)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise PulseError(f"{path}: two columns are named {repeated}. Rename or remove one.")
    return frame


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise PulseError(f"{path}: not a readable Parquet file ({error}). Write it again.") from None
    frame = frame.reset_index(drop=not any(frame.index.names))
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _read_csv(path: Path, key_columns: Collection[str]) -> pd.DataFrame:
    lines = io.StringIO(read_text(path), newline=None).readlines()
    skipped, delimiter = _find_header(path, lines, key_columns)
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, number = {}, skipped
    try:
        header = next(reader)
        number += 1
        while not header[-1].strip():
            header.pop()
        width = len(header)
        for number, row in enumerate(reader, start=skipped + 2):
            if len(row) > width and "".join(row[width:]).strip():
                raise PulseError(
                    f"{path}, row {number}: {len(row)} values under {width} column names. "
                    f"Put quotes around text that holds {delimiter!r}."
                )
            if "".join(row).strip():
                rows[number] = row[:width] + [""] * (width - len(row))
    except csv.Error as error:
        raise PulseError(
            f'{path}, row {number + 1}: {error}. Close each quote, and write a quote inside text twice ("").'
        ) from None
    frame = pd.DataFrame(list(rows.values()), index=list(rows), columns=header, dtype="str")
    frame.attrs["delimiter"] = delimiter
    return frame.loc[:, [bool(name.strip()) for name in header]]


def _find_header(path: Path, lines: list[str], key_columns: Collection[str]) -> tuple[int, str]:
    for skipped, line in enumerate(lines[:HEADER_WITHIN_ROWS]):
        for delimiter in DELIMITERS:
            if any(column_name(cell.strip().strip('"')) in key_columns for cell in line.split(delimiter)):
                return skipped, delimiter
    raise PulseError(f"{path}, row 1: there is no {' or '.join(key_columns)} column. Add a header row that names it.")
