"""An import keeps its rows on disk, and takes them up again for a batch of people at a time."""

import uuid
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

ROWS_IN_A_BATCH = 500_000


class RowsOnDisk:
    """A table with a `participant_id`, in a scratch folder. Each person's rows keep their order."""

    def __init__(self, rows: pd.DataFrame, scratch: Path) -> None:
        self.path = scratch / f"{uuid.uuid4().hex}.arrow"  # A cluster may run a task twice.
        self.counts, self.dtypes = rows.groupby("participant_id").size(), rows.dtypes.to_dict()
        table = pa.Table.from_pandas(by_person(rows), preserve_index=False, nthreads=1)
        with self.path.open("wb") as file, pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)

    def of(self, people: Collection[str]) -> pd.DataFrame | None:
        is_wanted = self.counts.index.isin(people)
        if not is_wanted.any():
            return None
        with pa.memory_map(str(self.path)) as file:
            rows = pa.ipc.open_file(file).read_all().take(is_wanted.repeat(self.counts).nonzero()[0])
        return rows.to_pandas(use_threads=False)


def by_person(rows: pd.DataFrame) -> pd.DataFrame:
    """A stable sort by id, which is several times faster than comparing each row's text."""
    ranks, _ = pd.factorize(rows["participant_id"], sort=True)
    return rows.take(ranks.argsort(kind="stable"))


def rows_of(people: Collection[str], pieces: Sequence[RowsOnDisk]) -> pd.DataFrame:
    """With the columns of all the pieces, so that every batch has the same."""
    dtypes = {name: dtype for piece in pieces for name, dtype in piece.dtypes.items()}
    no_rows = pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in dtypes.items()})
    return pd.concat([no_rows, *(piece.of(people) for piece in pieces)], ignore_index=True)


def batches(counts: Sequence[pd.Series], together: pd.Series | None = None) -> list[list[str]]:
    """People in order of id, by their `counts` of rows. Those with the same value in `together` share a batch."""
    sizes = pd.concat(counts).groupby(level=0).sum()
    groups = sizes.index if together is None else sizes.index.map(together)
    totals = sizes.groupby(groups).sum()
    numbers = (totals.cumsum() - totals) // ROWS_IN_A_BATCH
    return [list(own.index) for _, own in sizes.groupby(groups.map(numbers))]
