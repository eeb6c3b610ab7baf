"""An import keeps its rows on disk, and takes them up again for a batch of people at a time."""

import uuid
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

ROWS_IN_A_BATCH = 500_000
ROWS_IN_A_STAGED_GROUP = 4096  # small, since a piece of a log holds everyone and a batch wants a few of them


def stage(rows: pd.DataFrame, scratch: Path) -> Path:
    """Put a table with a `participant_id` in the scratch folder. Each person's rows keep their order."""
    path = scratch / f"{uuid.uuid4().hex}.staged"  # A cluster may run a task twice.
    table = pa.Table.from_pandas(by_person(rows), preserve_index=False, nthreads=1)
    pq.write_table(table, path, ROWS_IN_A_STAGED_GROUP, use_dictionary=list(rows.select_dtypes("str")))
    return path


def staged(paths: Sequence[Path]) -> ds.Dataset:
    """As one table with the columns of them all."""
    schema = pa.unify_schemas([pq.read_schema(path) for path in paths], promote_options="permissive")
    return ds.dataset(paths, schema.remove_metadata(), "parquet")


def by_person(rows: pd.DataFrame) -> pd.DataFrame:
    """A stable sort by id, which is several times faster than comparing each row's text."""
    ranks, _ = pd.factorize(rows["participant_id"], sort=True)
    return rows.take(ranks.argsort(kind="stable"))


def batches(counts: Sequence[pd.Series], together: pd.Series | None = None) -> list[list[str]]:
    """People in order of id, by their `counts` of rows. Those with the same value in `together` share a batch."""
    sizes = pd.concat(counts).groupby(level=0).sum()
    groups = sizes.index if together is None else sizes.index.map(together)
    totals = sizes.groupby(groups).sum()
    numbers = (totals.cumsum() - totals) // ROWS_IN_A_BATCH
    return [list(own.index) for _, own in sizes.groupby(groups.map(numbers))]
