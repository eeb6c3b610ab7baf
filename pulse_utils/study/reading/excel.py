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
            values, formulas = (load_workbook(raw, read_only=True, data_only=only).worksheets for only in (True, False))
            for sheet in values + formulas:
                sheet.reset_dimensions()  # Some programs state a size that leaves out rows.
            return {
                sheet.title: [list(map(_text, *rows)) for rows in zip(sheet.iter_rows(), typed.values, strict=True)]
                for sheet, typed in zip(values, formulas, strict=True)
            }
        except (zipfile.BadZipFile, KeyError, SyntaxError):
            raise PulseError(f"{path}: not a readable workbook. Save it again as .xlsx, with no password.") from None


def _text(cell: Any, typed: Any) -> str:
    # A formula that no spreadsheet has worked out is not an empty answer. One that gave empty text is.
    value = getattr(typed, "text", typed) if cell.value is None and cell.data_type == "n" else cell.value
    if isinstance(value, datetime):
        # A date without a time must not pass for midnight.
        is_date = value.time() == datetime.min.time() and "h" not in cell.number_format.lower()
        return str(value.date() if is_date else value)
    if isinstance(value, timedelta) and value < timedelta(days=1):
        return str((datetime.min + value).time())
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    return "" if value is None else str(value)
