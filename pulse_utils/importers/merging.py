"""Joining an import's events to those of the study, one stream and a batch of people at a time."""

from contextlib import ExitStack
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pulse_utils.importers import overlaps
from pulse_utils.importers.batches import batches, by_person, staged
from pulse_utils.importers.history import History
from pulse_utils.importers.job import CORRECTED, Job
from pulse_utils.importers.spans import AWAY, as_spans, extents, span_at, times_of, united
from pulse_utils.importers.travel import AWAY_REASON, is_away, trips_of
from pulse_utils.study.config import StudyConfig
from pulse_utils.study.reading import Columns
from pulse_utils.study.saving import Table
from pulse_utils.study.sensing import ROWS_IN_A_GROUP, Sensing, StreamFile, rows_of
from pulse_utils.study.streams import Stream
from pulse_utils.study.tables import check_stream, identity_of

PERSON = ["participant_id"]
SPELLS = ("motion", "keyboard")  # In a log, each of their episodes joins several events.


@dataclass
class Merge:
    """One stream's. The spans are those that are `stored`, those that this import `added`, and its people's `trips`."""

    job: Job
    name: str
    stream: Stream
    stored: pd.DataFrame
    added: pd.DataFrame
    trips: pd.DataFrame

    def table(self, before: Sensing) -> Table | None:
        """The checked stream. If the import changes nothing in it, this is None."""
        job, name = self.job, self.name
        path, places = job.scratch / f"{name}.parquet", before.spans(name) if name in before else {}
        counts = [pd.Series({person: own.stop - own.start for person, own in places.items()}, dtype=int)]
        counts += [own.set_index("participant_id")["rows"] for own in job.spans.get(name, [])]
        pieces = staged(job.sensing[name]) if name in job.sensing else None
        has_changed, writer = False, None
        # Every batch must have the same columns.
        example = next(before.pieces(name)) if places else pd.read_parquet(job.sensing[name][0])
        no_rows = example[:0].filter(regex="^[^_]")
        with ExitStack() as files:
            for people in batches(counts):
                known = [person for person in people if person in places]
                new = rows_of(pieces, people) if pieces else no_rows
                old = before.rows(name, known) if known else no_rows
                rows, differs = self._merged(old, new)
                has_changed |= differs
                table = pa.Table.from_pandas(rows, preserve_index=False, nthreads=1)
                if writer is None:
                    # Looking for repeats among times and numbers would take most of the time.
                    texts = list(rows.select_dtypes("str"))
                    writer = files.enter_context(pq.ParquetWriter(path, table.schema, use_dictionary=texts))
                writer.write_table(table, ROWS_IN_A_GROUP)
        if not has_changed:
            return None
        return StreamFile.if_large(path) or pd.read_parquet(path)

    def _merged(self, old: pd.DataFrame, new: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
        """The rows, and whether they differ from the old ones.

        Old rows from before all that is new are not checked again, which is what makes adding a day quick.
        """
        since = pd.concat([self.added["first"], self.trips["since"]]).min()
        starts = times_of(old).iloc[:, 0]
        until = old["retracted_at"].fillna(old["end"]) if self.stream.shape == "episodes" else starts
        is_recent = starts >= starts[until >= since].min()
        recent = old[is_recent].reset_index(drop=True)

        span = span_at(self.stored, old["participant_id"][is_recent], starts[is_recent]).reset_index(drop=True)
        stored = recent.join(span[["first", "last", "reach"]].fillna(since).add_prefix("_")).assign(_is_new=False)
        rows = pd.concat([stored, new.assign(_reach=self.added["reach"].max(), _is_new=True)], ignore_index=True)
        report, source = self.job.report, self.job.report.of_stream(self.name)
        rows = report.drop(source, AWAY_REASON, rows, is_away(rows, self.stream, self.trips))
        n_before, rows = len(rows), self._settled(rows)

        zones = pd.Series("UTC", rows["participant_id"].unique())  # No time is local any more.
        table = Columns(f"sensing/{self.name}", rows.set_axis(range(1, len(rows) + 1)))
        checked = check_stream(table, self.name, self.stream, zones)
        report.count(source, f"with a row of the same {self.stream.first_column}", n_before - len(checked), "joined")
        if "retracted_at" in new:
            report.count(source, "episodes that never end in time", new["retracted_at"].count(), "retracted")
        n_same = len(recent.merge(checked)) if len(recent) else 0
        report.count(source, CORRECTED, len(recent) - n_same, "changed")
        earlier = [] if is_recent.all() else [old[~is_recent]]
        return by_person(pd.concat([*earlier, checked])[checked.columns]), not n_same == len(recent) == len(checked)

    def _settled(self, rows: pd.DataFrame) -> pd.DataFrame:
        """With one version of each event."""
        name, stream, mapping = self.name, self.stream, self.job.mappings.get(self.name)
        rows = rows.assign(_is_shared=rows.duplicated(identity_of(name, stream), keep=False))
        if mapping is None:
            rows = overlaps.newest_of_logs(rows, name, stream)
        else:
            rows = overlaps.newest_of_tables(rows, name, stream, mapping)
        if self.added["closes"].notna().any():
            spans = united(as_spans(self.stored, self.added), PERSON)
            if mapping is None and name in SPELLS:
                rows = overlaps.whole_spells(rows, name, stream, spans)
            return overlaps.ended_by_the_next_export(rows, spans)
        if mapping and stream.shape == "episodes" and stream.values:
            return overlaps.counted_once(rows, name, stream, mapping)
        if mapping and stream.known_column:
            return overlaps.one_a_day(rows, name, stream, mapping)
        return rows


def merged_streams(
    job: Job, history: History, added: pd.DataFrame, config: StudyConfig, before: Sensing, surveys: pd.DataFrame
) -> dict[str, Table]:
    """The study's streams, with this import's rows. This also brings the `history` up to date."""
    streams = dict(before.data)
    everything = as_spans(history.spans, added)
    local = everything[everything["zone"] != ""]
    trips = trips_of(everything, surveys, job.roster)
    have_rows = {name for name in before if before.spans(name)}
    travelled = local["stream"][local["participant_id"].isin(trips["participant_id"]) & (AWAY in job.spans)]
    touched = {*job.spans, *travelled} & {*job.sensing, *have_rows}
    for name in sorted(touched):
        if name in have_rows and name not in set(history.spans["stream"]):  # It was written by hand, or by 2587889.
            ends = pd.concat(map(extents, before.pieces(name))).groupby(level=0).agg({"first": "min", "last": "max"})
            history.add(ends.reset_index().assign(stream=name, reach=ends["last"].max()))
        stored = united(history.spans[history.spans["stream"] == name], PERSON)
        own_trips = trips[trips["participant_id"].isin(local["participant_id"][local["stream"] == name])]
        merge = Merge(job, name, config.all_streams[name], stored, added[added["stream"] == name], own_trips)
        if (table := merge.table(before)) is not None:
            streams[name] = table
    history.add(added)
    return dict(sorted(streams.items()))
