"""A study's events. Large streams stay on disk, so that a replay holds only the people that it works on."""

import hashlib
import os
import shutil
import threading
import weakref
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pulse_utils.errors import PulseError
from pulse_utils.study.streams import Stream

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
        self._file, self._stamp = pq.ParquetFile(self._raw, pre_buffer=False), self._stamp_now()
        self._digest, self.columns = self._digest_now(), self._file.schema_arrow.names
        sizes = [self._file.metadata.row_group(number).num_rows for number in range(self._file.num_row_groups)]
        self._starts = np.cumsum([0, *sizes])
        self._last: tuple[int, pa.Table] | None = None

    @classmethod
    def if_large(cls, path: Path) -> Self | None:
        """None unless the file has several groups of rows."""
        if path.suffix.lower() != ".parquet" or os.name == "nt":  # Windows cannot replace a file that is open.
            return None
        try:
            return cls(path) if pq.read_metadata(path).num_row_groups > 1 else None
        except (OSError, ValueError):  # Reading it whole will name the fault.
            return None

    def passes(self, check: Callable[[pd.DataFrame], pd.DataFrame]) -> bool:
        """Whether `check` changes nothing in it, as after an import."""
        try:
            for start, stop in pairwise(self._starts):
                # With the row before, so that order and repeats are checked throughout.
                piece = self.rows(slice(max(0, int(start) - 1), stop)).reset_index(drop=True)
                if piece.columns.has_duplicates or not check(piece).equals(piece):
                    return False
        except (OSError, ValueError):
            return False
        return True

    def checksum(self, name: str, stream: Stream) -> str:
        """Of the file, and of the settings that checking it depends on."""
        return hashlib.sha256(self._digest + repr((name, stream.column_types(name))).encode()).hexdigest()

    @cached_property
    def spans(self) -> dict[str, slice]:
        spans: dict[str, slice] = {}
        with self._reading():
            file = pq.ParquetFile(self._raw, pre_buffer=False, read_dictionary=["participant_id"])
            for number, start in enumerate(self._starts[:-1].tolist()):
                ids = file.read_row_group(number, ["participant_id"], use_threads=False).column(0)
                for person, span in spans_of(ids.to_pandas()).items():
                    first = spans[person].start if person in spans else start + span.start
                    spans[person] = slice(first, start + span.stop)
        return spans

    def copy_to(self, path: Path) -> None:
        with self._reading(), path.open("wb") as copy:
            self._raw.seek(0)
            shutil.copyfileobj(self._raw, copy)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def rows(self, span: slice) -> pd.DataFrame:
        first, last = self._starts[1:-1].searchsorted([span.start, max(span.start, span.stop - 1)], side="right")
        groups = pa.concat_tables(map(self._group, range(first, last + 1)))
        part = groups.slice(span.start - self._starts[first], span.stop - span.start)
        # A slice would hold on to its whole groups, also when it is sent to a worker.
        copy = pa.table([pa.concat_arrays(column.chunks) for column in part.columns], schema=part.schema)
        return copy.to_pandas(use_threads=False).set_axis(pd.RangeIndex(span.start, span.stop))

    def _group(self, number: int) -> pa.Table:
        last = self._last
        if last is None or last[0] != number:  # Participants mostly come in order.
            with self._reading():
                self._last = last = number, self._file.read_row_group(number, use_threads=False)
        return last[1]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self._one_at_a_time:
            stamp = self._stamp_now()
            if stamp != self._stamp and self._digest_now() != self._digest:
                raise PulseError(f"{self._path}: it was written over while in use. Load the study again.")
            self._stamp = stamp
            yield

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
