"""A workbook's cells, as the text that they stand for."""

import re
import warnings
import zipfile
from datetime import datetime, timedelta
from typing import Any

from pulse_utils.errors import PulseError
from pulse_utils.study.reading.text import File, check_archive, open_bytes

LARGEST_BYTES = 10**9  # unpacked, since a workbook is read whole


def read_sheets(path: File) -> dict[str, list[list[str]]]:
    from openpyxl import load_workbook

    with open_bytes(path) as raw, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # They are about styles and validation, which are not read.
        try:
            check_archive(path, zipfile.ZipFile(raw).infolist(), LARGEST_BYTES)
            sheets = load_workbook(raw, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # Some programs state a size that leaves out rows.
            return {sheet.title: [list(map(_text, row)) for row in sheet.iter_rows()] for sheet in sheets}
        except (zipfile.BadZipFile, KeyError, SyntaxError):
            raise PulseError(f"{path}: not a readable workbook. Save it again as .xlsx, with no password.") from None


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        # A date without a time must not pass for midnight.
        is_date = value.time() == datetime.min.time() and "h" not in cell.number_format.lower()
        return str(value.date() if is_date else value)
    if isinstance(value, timedelta) and value < timedelta(days=1):
        return str((datetime.min + value).time())
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    return "" if value is None else str(value)
