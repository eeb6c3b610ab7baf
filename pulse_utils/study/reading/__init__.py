"""The one reader of users' files, for study folders and importers alike."""

from pulse_utils.study.reading.columns import Columns, as_codes
from pulse_utils.study.reading.sheets import column_name, read_pieces, read_table
from pulse_utils.study.reading.text import File, read_text, read_yaml
from pulse_utils.study.reading.times import UTC, Spelling, on_the_wall

__all__ = [
    "UTC",
    "Columns",
    "File",
    "Spelling",
    "as_codes",
    "column_name",
    "on_the_wall",
    "read_pieces",
    "read_table",
    "read_text",
    "read_yaml",
]
