"""A study's events. Large streams stay on disk, so that a replay holds only the people that it works on."""

import hashlib
import os
from collections import Counter, UserDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from pulse_utils.errors import PulseError
from pulse_utils.study.streams import Stream, is_absurd

ROWS_IN_A_GROUP = 65_536  # of a Parquet file, which is read a group at a time


def spans_of(ids: pd.Series) -> dict[str, slice]:
    """Where each participant's rows lie in a sorted table."""
    if ids.empty:
        return {}
    own = ids.array
    starts = [0, *(np.flatnonzero(own[1:] != own[:-1]) + 1).tolist()] if own[0] != own[-1] else [0]
    return {own[start]: slice(start, stop) for start, stop in pairwise([*starts, len(own)])}


def rows_of(source: ds.Dataset | ds.Fragment, people: Sequence[str]) -> pd.DataFrame:
    """Some people's rows of Parquet files. Groups of rows that cannot hold them are not read."""
    person = ds.field("participant_id")
    is_wanted = (person >= min(people)) & (person <= max(people)) & person.isin(people)
    return source.to_table(filter=is_wanted, use_threads=False).to_pandas(use_threads=False)


class StreamFile:
    """A Parquet file that is held open, so that it stays as it was loaded when an import replaces it."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, pa.OSFile(str(path))
        self._stamp, self._rows = self._stamp_now(), ds.ParquetFileFormat().make_fragment(self._file)
        self.columns = self._rows.physical_schema.names

    @classmethod
    def if_large(cls, path: Path) -> Self | None:
        """None unless the file has several groups of rows."""
        if path.suffix.lower() != ".parquet" or os.name == "nt":  # Windows cannot replace a file that is open.
            return None
        try:
            return cls(path) if pq.read_metadata(path).num_row_groups > 1 else None
        except (OSError, ValueError):  # Reading it whole will name the fault.
            return None

    def rows(self, people: Sequence[str]) -> pd.DataFrame:
        return rows_of(self._unchanged(), people)

    def pieces(self) -> Iterator[pd.DataFrame]:
        for number in range(self._rows.num_row_groups):
            group = self._unchanged().subset(row_group_ids=[number])
            yield group.to_table(use_threads=False).to_pandas(use_threads=False)

    def whole(self) -> pd.DataFrame:
        return self._unchanged().to_table().to_pandas()

    @cached_property
    def spans(self) -> dict[str, slice]:
        counts = Counter[str]()
        file = pq.ParquetFile(self._file, read_dictionary=["participant_id"])  # Each id is then decoded only once.
        for number in range(file.num_row_groups):
            ids = file.read_row_group(number, ["participant_id"], use_threads=False).column(0).to_pandas()
            counts.update({person: own.stop - own.start for person, own in spans_of(ids).items()})
        ends = pairwise([0, *accumulate(counts.values())])
        return {person: slice(*own) for person, own in zip(counts, ends, strict=True)}

    def passes(self, check: Callable[[pd.DataFrame], pd.DataFrame]) -> bool:
        """Whether `check` changes nothing in it, as after an import."""
        row_before = None  # so that order and repeats are checked throughout
        try:
            for piece in self.pieces():
                rows, row_before = pd.concat([row_before, piece], ignore_index=True), piece[-1:]
                if not check(rows).equals(rows):
                    return False
        except (OSError, ValueError):
            return False
        return True

    def checksum(self, name: str, stream: Stream) -> str:
        """Of the file, and of the settings that checking it depends on."""
        digest = hashlib.file_digest(self._file.get_stream(0, self._file.size()), "sha256").digest()
        return hashlib.sha256(digest + repr((name, stream.column_types(name))).encode()).hexdigest()

    def copy_to(self, path: Path) -> None:
        self._unchanged()
        self._file.download(str(path))

    def _unchanged(self) -> ds.ParquetFileFragment:
        if self._stamp_now() != self._stamp:
            raise PulseError(f"{self._path}: it was written over while in use. Load the study again.")
        return self._rows

    def _stamp_now(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    def __reduce__(self) -> tuple[Any, ...]:
        return pd.DataFrame, (self.whole(),)


class Sensing(UserDict[str, Any]):
    """Each stream's table, by its name. Asking for one that is on disk reads it whole, which the methods never do."""

    def __init__(self, streams: Mapping[str, pd.DataFrame | StreamFile] | None = None) -> None:
        super().__init__(streams.data if isinstance(streams, Sensing) else streams)
        self._spans: dict[str, dict[str, slice]] = {}

    def __getitem__(self, name: str) -> pd.DataFrame:
        if isinstance(stream := self.data[name], StreamFile):
            self.data[name] = stream.whole()
        return self.data[name]

    def spans(self, name: str) -> dict[str, slice]:
        if name not in self._spans:
            stream = self.data[name]
            self._spans[name] = stream.spans if isinstance(stream, StreamFile) else spans_of(stream["participant_id"])
        return self._spans[name]

    def rows(self, name: str, people: Sequence[str]) -> pd.DataFrame:
        """Those of people who are neighbours in the stream, numbered as in the whole table."""
        stream, spans = self.data[name], self.spans(name)
        start, stop = spans[people[0]].start, spans[people[-1]].stop
        return (
            stream.rows(people).set_axis(range(start, stop)) if isinstance(stream, StreamFile) else stream[start:stop]
        )

    def events(self, name: str, person: str) -> pd.DataFrame:
        """A person's rows, without any that no sensor can have recorded."""
        rows = self.rows(name, [person])
        is_wrong = is_absurd(name, rows)
        return rows[~is_wrong] if is_wrong.any() else rows

    def pieces(self, name: str) -> Iterator[pd.DataFrame]:
        stream = self.data[name]
        if isinstance(stream, StreamFile):
            return stream.pieces()
        return (stream[at : at + ROWS_IN_A_GROUP] for at in range(0, len(stream), ROWS_IN_A_GROUP))
