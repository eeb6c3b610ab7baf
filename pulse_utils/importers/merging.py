"""Joining an import's events to those of the study, one stream and a batch of people at a time."""

from collections import Counter
from contextlib import ExitStack

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pulse_utils.importers.batches import batches, by_person, rows_of
from pulse_utils.importers.job import Job
from pulse_utils.study.reading import Columns
from pulse_utils.study.saving import Table
from pulse_utils.study.sensing import ROWS_IN_A_GROUP, Sensing, StoredStream
from pulse_utils.study.streams import Stream
from pulse_utils.study.tables import check_stream, identity_of


def merged_stream(job: Job, name: str, stream: Stream, before: Sensing) -> Table:
    """The checked stream. If the import changes nothing in it, this is the very one that the study has."""
    pieces, path = job.sensing[name], job.scratch / f"{name}.parquet"
    spans = before.spans(name) if name in before else {}
    old_counts = pd.Series({person: span.stop - span.start for person, span in spans.items()}, dtype=int)
    counts, has_changed, writer = Counter[str](), False, None
    with ExitStack() as files:
        for people in batches([old_counts, *(piece.counts for piece in pieces)]):
            new = _counted(rows_of(people, pieces), name, stream, counts)
            own = [spans[person] for person in people if person in spans] or [slice(0, 0)]  # These are neighbours.
            old = before.rows(name, slice(own[0].start, own[-1].stop)) if spans else new[:0]
            rows, differs = _merged(old, new, name, stream)
            has_changed |= differs
            table = pa.Table.from_pandas(rows, preserve_index=False, nthreads=1)
            if writer is None:
                # Looking for repeats among times and numbers would take most of the time.
                texts = list(rows.select_dtypes("str"))
                writer = files.enter_context(pq.ParquetWriter(path, table.schema, use_dictionary=texts))
            writer.write_table(table, ROWS_IN_A_GROUP)
    if counts["alike"]:
        job.report.notes.append(f"{name}: {counts['alike']:,} rows begin at the same time as another, and count once.")
    if counts["open"]:
        job.report.notes.append(
            f"{name}: {counts['open']:,} of {counts['new']:,} episodes never end in time, and are retracted."
        )
    if not has_changed:
        return before.data[name]
    return StoredStream.if_large(path) or pd.read_parquet(path)


def _counted(new: pd.DataFrame, name: str, stream: Stream, counts: Counter[str]) -> pd.DataFrame:
    """Add to the report's `counts`. Of two daily rows for one date, the last stays."""
    identity = identity_of(name, stream)
    counts["alike"] += new.duplicated([*identity, *new.columns.intersection(["app"])]).sum()
    counts["new"] += len(new)
    counts["open"] += new["retracted_at"].count() if "retracted_at" in new else 0
    return new.drop_duplicates(identity, keep="last") if stream.shape == "daily" else new


def _merged(old: pd.DataFrame, new: pd.DataFrame, name: str, stream: Stream) -> tuple[pd.DataFrame, bool]:
    """The rows, and whether they differ from the old ones.

    Where the export and the study have the same event, the export's stands: it may have seen the event end. Old rows
    from before all new ones are not checked again, which is what makes adding a day quick.
    """
    identity, first = identity_of(name, stream), stream.first_column
    is_recent = old[first] >= new[first].min()
    recent = old[is_recent].reset_index(drop=True)
    is_known = recent.set_index(identity).index.isin(new.set_index(identity).index)
    rows = pd.concat([recent[~is_known], new], ignore_index=True)
    zones = pd.Series("UTC", rows["participant_id"].unique())  # No time is local any more.
    checked = check_stream(Columns(f"sensing/{name}", rows.set_axis(rows.index + 1)), name, stream, zones)
    earlier = [] if is_recent.all() else [old[~is_recent]]
    return by_person(pd.concat([*earlier, checked])[checked.columns]), not checked.equals(recent)
