"""One import: what a platform's code is given, and what it fills in."""

import copyreg
import zipfile
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from pulse_utils.errors import PulseError, listed
from pulse_utils.importers.batches import stage
from pulse_utils.importers.mapping import Mapping, MappingError
from pulse_utils.importers.report import Report
from pulse_utils.importers.roster import Roster
from pulse_utils.importers.spans import as_spans, extents
from pulse_utils.study.reading import UTC, Columns, File, read_pieces
from pulse_utils.study.reading.sheets import Dialect
from pulse_utils.study.reading.text import check_archive
from pulse_utils.study.streams import ABSURD, is_absurd
from pulse_utils.workers import Workers

Part = TypeVar("Part")
Found = TypeVar("Found")
LARGEST_ZIP_BYTES = 500 * 10**9
Reduce = Callable[[Columns], dict[str, pd.Series]]
HIDDEN = (".", "~$", "__MACOSX")
OUTSIDE = "outside the study"
CORRECTED = "stored rows, whose values this export corrects"
DAMAGED = "cut short or garbled"


@dataclass
class Job:
    source: Path
    folder: Path
    mapping: Mapping
    roster: Roster
    scratch: Path
    workers: Workers = field(default_factory=Workers)
    report: Report = field(default_factory=Report)

    settings: dict[str, Any] = field(default_factory=dict)  # to add to study.yaml
    streams: dict[str, Any] = field(default_factory=dict)  # to declare there
    surveys: list[pd.DataFrame] = field(default_factory=list)
    sensing: dict[str, list[Path]] = field(default_factory=dict)  # staged rows
    spans: dict[str, list[pd.DataFrame]] = field(default_factory=dict)  # each with its number of `rows`
    files_read: list[tuple[Mapping, list[File]]] = field(default_factory=list)  # by each table's mapping
    mappings: dict[str, Mapping] = field(default_factory=dict)  # of the streams that come from a table

    def note(self, text: str) -> None:
        self.report.notes.append(text)

    def add(
        self,
        stream: str,
        rows: pd.DataFrame,
        events: pd.DataFrame | None = None,
        closes: pd.Series | bool | None = None,
        **about: object,
    ) -> None:
        """Episodes that were made from a log come with its `events`, and with whether each `closes` an episode."""
        if "end" in rows.select_dtypes("datetimetz") and "retracted_at" not in rows:
            rows = rows.assign(retracted_at=pd.Series(dtype=UTC))
        rows = self.report.drop(self.report.of_stream(stream), ABSURD, rows, is_absurd(stream, rows))
        events = rows if events is None else events
        if events.empty:
            return
        span, counts = extents(events), rows["participant_id"].value_counts()
        if isinstance(closes, pd.Series):
            closes = closes[events.groupby("participant_id")["time"].idxmin()].set_axis(span.index)
        self.cover(stream, span.assign(closes=closes, rows=counts, **about).fillna({"rows": 0}).reset_index())
        if len(rows):
            ends = span.add_prefix("_").loc[rows["participant_id"]].set_axis(rows.index)
            self.sensing.setdefault(stream, []).append(stage(rows.assign(**ends), self.scratch))

    def cover(self, stream: str, spans: pd.DataFrame) -> None:
        self.spans.setdefault(stream, []).append(spans)

    def all_spans(self) -> pd.DataFrame:
        """Each with the `reach` of its whole stream."""
        spans = as_spans(*(own.assign(stream=stream) for stream, tables in self.spans.items() for own in tables))
        return spans.assign(reach=spans["reach"].fillna(spans["last"]).groupby(spans["stream"]).transform("max"))

    def people(self) -> set[str]:
        """Everyone with a survey or an event so far."""
        sensed = [own[own["rows"] > 0] for stream in self.sensing for own in self.spans[stream]]
        return {person for table in [*sensed, *self.surveys] for person in table["participant_id"].unique()}

    def in_parts(self, work: Callable[["Job", Part], Found], parts: Iterable[Part]) -> list[Found]:
        """Do each part as a job of its own, perhaps in another process, and take in what they add, in order."""
        given = self.source, self.folder, self.mapping, self.roster, self.scratch  # Only this travels to a worker.

        def do(part: Part) -> tuple[Job, Found]:
            job = Job(*given)
            if not job.scratch.is_dir():
                raise PulseError(
                    f"scheduler: a worker cannot see {job.folder}. Put it on a disk that every node shares."
                )
            return job, work(job, part)

        results = []
        for done, found in self.workers.map(do, parts):
            self.report.add(done.report)
            for stream, pieces in done.sensing.items():
                self.sensing.setdefault(stream, []).extend(pieces)
            for stream, spans in done.spans.items():
                self.spans.setdefault(stream, []).extend(spans)
            self.streams |= done.streams
            results.append(found)
        return results

    def files(self) -> list[File]:
        """The source itself, or all that a folder or a zip holds. A zip is read in place, and never unpacked."""
        if self.source.is_dir():
            found: dict[str, File] = {str(path.relative_to(self.source)): path for path in self.source.rglob("*")}
        elif self.source.suffix.lower() != ".zip":
            return [self.source]
        else:
            try:
                root = zipfile.Path(self.source)
            except zipfile.BadZipFile:
                raise PulseError(f"{self.source}: not a readable zip. Download it again.") from None
            check_archive(self.source, root.root.infolist(), LARGEST_ZIP_BYTES)
            found = {name: root / name for name in root.root.namelist()}
        shown = [name for name in sorted(found) if not any(part.startswith(HIDDEN) for part in Path(name).parts)]
        files = [found[name] for name in shown if found[name].is_file()]
        if empty := [path.name for path in files if not _size(path)]:
            self.note(f"Empty files, left out: {listed(empty)}.")
        return list(filter(_size, files))

    def read_logs(
        self, paths: Iterable[File], dialect: Dialect, keys: Collection[str], read: Callable[["Job", Columns], Found]
    ) -> list[Found]:
        """What `read` makes of each piece of some phones' logs. A file that cannot be read is left out, and named."""
        found = []
        for path in paths:
            job = replace(self, report=Report())
            try:
                pieces = read_pieces(path, keys, dialect)
                found += [read(job, Columns(str(path), piece, self.mapping, is_log=True)) for piece in pieces]
            except MappingError:
                raise
            except PulseError as error:
                self.report.unreadable.append(str(error))
            else:
                self.report.add(job.report)
        return found

    def events(self, source: str, table: Columns, ids: pd.Series, time: str, reduce: Reduce) -> pd.DataFrame:
        """A piece of a log as `participant_id`, `device`, `time` and the few columns that `reduce` makes of it."""
        self.report.read(source, len(table))
        is_damaged = ids.index.isin(table.left_out)  # so far, for want of an id
        self.report.count(source, DAMAGED, is_damaged.sum())
        people = self.roster.participants(ids[~is_damaged], self.report, source)
        table = table.where(table.index.isin(people.index))
        times = table.time(time, self.roster.zones(people), required=False, strict=False, days=self.roster.days)
        rows = pd.DataFrame({"participant_id": people, "device": ids[people.index], "time": times, **reduce(table)})
        rows = self.report.drop(source, DAMAGED, rows, rows.index.isin(table.left_out))
        is_outside = self.roster.outside_the_study(rows["participant_id"], rows["time"])
        return self.report.drop(source, f"with no time, or one {OUTSIDE}", rows, is_outside)

    def joined(self, source: str, pieces: list[pd.DataFrame]) -> pd.DataFrame:
        rows = pd.concat(pieces, ignore_index=True)
        return self.report.drop(source, "duplicates", rows, rows.duplicated())


def _size(path: File) -> int:
    return path.stat().st_size if isinstance(path, Path) else path.root.getinfo(path.at).file_size


@lru_cache(1)
def _zip(name: str, _modified: float) -> zipfile.Path:
    return zipfile.Path(name)


def _in_zip(name: str, member: str) -> zipfile.Path:
    return _zip(name, Path(name).stat().st_mtime) / member


# A file in a zip travels to a worker as its name.
copyreg.pickle(zipfile.Path, lambda path: (_in_zip, (path.root.filename, path.at)))
