"""A study's events. Large streams stay on disk, so that a replay holds only the people that it works on."""

import hashlib
import os
import threading
import weakref
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pulse_utils.errors import PulseError

ROWS_IN_A_GROUP = 65_536  # of a Parquet file, which is read a group at a time


def spans_of(ids: pd.Series) -> dict[str, slice]:
    """Where each participant's rows lie in a sorted table."""
    if ids.empty:
        return {}
    own = ids.array
    starts = [0, *(np.flatnonzero(own[1:] != own[:-1]) + 1).tolist()] if own[0] != own[-1] else [0]
    return {own[start]: slice(start, stop) for start, stop in pairwise([*starts, len(own)])}


class StoredStream:
    """A Parquet file that is held open, so that it stays as it was loaded when an import replaces it."""

    def __init__(self, path: Path) -> None:
        self._path, self._raw, self._one_at_a_time = path, path.open("rb"), threading.Lock()
        weakref.finalize(self, self._raw.close)
        self._file, self._stamp, self._digest = pq.ParquetFile(self._raw, pre_buffer=False), self._stamp_now(), b""
        sizes = [self._file.metadata.row_group(number).num_rows for number in range(self._file.num_row_groups)]
        self._starts = np.cumsum([0, *sizes])
        self._last: tuple[int, pa.Table] | None = None
        self.spans: dict[str, slice] = {}

    @classmethod
    def if_fit(cls, path: Path, check: Callable[[pd.DataFrame], pd.DataFrame]) -> Self | None:
        """None unless the file has several groups of rows and `check` changes nothing in it, as after an import."""
        if path.suffix.lower() != ".parquet" or os.name == "nt":  # Windows cannot replace a file that is open.
            return None
        try:
            stream = cls(path)
            return stream if len(stream._starts) > 2 and stream._passes(check) else None
        except (OSError, ValueError):  # Reading it whole will name the fault.
            return None

    def _passes(self, check: Callable[[pd.DataFrame], pd.DataFrame]) -> bool:
        for start, stop in pairwise(self._starts):
            start = max(0, int(start) - 1)  # With the row before, so that order and repeats are checked throughout.
            piece = self.rows(slice(start, stop)).reset_index(drop=True)
            if piece.columns.has_duplicates or not check(piece).equals(piece):
                return False
            for person, span in spans_of(piece["participant_id"]).items():
                first = self.spans[person].start if person in self.spans else start + span.start
                self.spans[person] = slice(first, start + span.stop)
        self._digest = self._digest_now()
        return True

    def __len__(self) -> int:
        return int(self._starts[-1])

    def rows(self, span: slice) -> pd.DataFrame:
        first, last = self._starts[1:-1].searchsorted([span.start, max(span.start, span.stop - 1)], side="right")
        groups = pa.concat_tables(map(self._group, range(first, last + 1)))
        rows = groups.take(np.arange(span.start, span.stop) - self._starts[first]).to_pandas(use_threads=False)
        return rows.set_axis(pd.RangeIndex(span.start, span.stop))

    def _group(self, number: int) -> pa.Table:
        with self._one_at_a_time:
            if self._last is None or self._last[0] != number:  # Participants mostly come in order.
                if (stamp := self._stamp_now()) != self._stamp and self._digest_now() != self._digest:
                    raise PulseError(f"{self._path}: it was written over while in use. Load the study again.")
                self._stamp, self._last = stamp, (number, self._file.read_row_group(number, use_threads=False))
            return self._last[1]

    def _digest_now(self) -> bytes:
        self._raw.seek(0)
        return hashlib.file_digest(self._raw, "sha256").digest()

    def _stamp_now(self) -> tuple[int, int]:
        found = os.fstat(self._raw.fileno())
        return found.st_size, found.st_mtime_ns

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of {self._path.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return pd.DataFrame, (self.rows(slice(0, len(self))),)


class Sensing(UserDict[str, Any]):
    """Each stream's table, by its name. Asking for a stored one reads it whole, which the methods never do."""

    def __init__(self, streams: Mapping[str, pd.DataFrame | StoredStream] | None = None) -> None:
        super().__init__(streams.data if isinstance(streams, Sensing) else streams)
        self._spans: dict[str, dict[str, slice]] = {}

    def __getitem__(self, name: str) -> pd.DataFrame:
        if isinstance(stream := self.data[name], StoredStream):
            self.data[name] = stream.rows(slice(0, len(stream)))
        return self.data[name]

    def __reversed__(self) -> Iterator[str]:
        return reversed(self.data)

    def spans(self, name: str) -> dict[str, slice]:
        if name not in self._spans:
            stream = self.data[name]
            self._spans[name] = stream.spans if isinstance(stream, StoredStream) else spans_of(stream["participant_id"])
        return self._spans[name]

    def rows(self, name: str, span: slice) -> pd.DataFrame:
        stream = self.data[name]
        return stream.rows(span) if isinstance(stream, StoredStream) else stream.iloc[span]

    def pieces(self, name: str) -> Iterator[pd.DataFrame]:
        n = len(self.data[name])
        return (self.rows(name, slice(at, min(n, at + ROWS_IN_A_GROUP))) for at in range(0, n, ROWS_IN_A_GROUP))
