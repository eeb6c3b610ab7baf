"""The one reader of users' files, for study folders and importers alike."""

from pulse_utils.study.reading.columns import Columns
from pulse_utils.study.reading.sheets import column_name, read_pieces, read_table
from pulse_utils.study.reading.text import File, read_text, read_yaml
from pulse_utils.study.reading.times import UTC, Spelling

__all__ = ["UTC", "Columns", "File", "Spelling", "column_name", "read_pieces", "read_table", "read_text", "read_yaml"]
