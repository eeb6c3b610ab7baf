"""Joining an import's events to those of the study, one stream and a batch of people at a time.

Of rows that two exports, or two devices, both have, one stands, or else the import is refused. For that, each row says
whether it `_is_new`, and whether its event `_is_shared` with another row. It has the `_first` and `_last` time of its
person in its export, and the `_reach` of that export. The export that goes further is the newer one.
"""

import re
from contextlib import ExitStack
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pulse_utils.errors import PulseError
from pulse_utils.importers.batches import batches, by_person, staged
from pulse_utils.importers.history import History
from pulse_utils.importers.job import CORRECTED, Job
from pulse_utils.importers.mapping import Mapping, is_of_devices
from pulse_utils.importers.spans import (
    AWAY,
    AWAY_REASON,
    INSTANT,
    as_spans,
    extents,
    is_away,
    span_at,
    times_of,
    trips_of,
    united,
)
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
        rows = newest_of_tables(rows, name, stream, mapping) if mapping else newest_of_logs(rows, name, stream)
        if self.added["closes"].notna().any():
            spans = united(as_spans(self.stored, self.added), PERSON)
            if mapping is None and name in SPELLS:
                rows = whole_spells(rows, name, stream, spans)
            return ended_by_the_next_export(rows, spans)
        if mapping and stream.shape == "episodes" and stream.values:
            return counted_once(rows, name, stream, mapping)
        if mapping and stream.known_column:
            return one_a_day(rows, name, stream, mapping)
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


SLIGHT_OVERLAP, NO_OVERLAP = pd.Timedelta(minutes=1), pd.Timedelta(seconds=10)
AN_AMOUNT = r"steps|count|kcal|calorie|distance|floors|minutes"
REVISED = r"updat|modif|revis|sync"  # in the name of a column of times


def newest_of_logs(rows: pd.DataFrame, name: str, stream: Stream) -> pd.DataFrame:
    """An export that saw an episode end is right about it. Of two that go equally far, the one being imported is."""
    identity, export, twice = identity_of(name, stream), ["_last", "_is_new"], rows[rows["_is_shared"]]
    has_ended = stream.shape == "episodes" and twice["end"] <= twice["_last"]
    twice = twice.assign(_has_ended=has_ended).sort_values(["_has_ended", *export])
    is_older = (twice[export] != twice.groupby(identity)[export].transform("last")).any(axis="columns")
    return rows.drop(twice.index[is_older])


def newest_of_tables(rows: pd.DataFrame, name: str, stream: Stream, mapping: Mapping) -> pd.DataFrame:
    """An export's last row may be only part of its day, hour or episode, and a newer export may correct any row.

    Where an export that seems older differs anywhere else, it could as well be the correction. And a first
    row that has shrunk may be cut by the export's start, or be another device's.
    """
    identity, shared = identity_of(name, stream), rows[rows["_is_shared"]]
    if stream.label and shared.duplicated([*identity, "_last", "_is_new"]).any():  # Then kinds go on side by side.
        identity = list({*identity, stream.label})
    values = [*stream.values, *(["end"] if stream.shape == "episodes" else [])]
    if values == ["end"]:  # An app that was passed through within the second is no other version of the next one.
        longest = shared.groupby([*identity, "_last", "_is_new"], dropna=False)["end"].transform("max")
        passed = shared.index[(shared["end"] == shared["start"]) & (longest > shared["end"])]
        rows, shared = rows.drop(passed), shared.drop(passed)
    twice = shared[shared.duplicated(identity, keep=False)]
    times, is_claimed = times_of(twice), twice["_is_new"] & mapping.is_newest
    is_first, is_last = times.iloc[:, 0] <= twice["_first"], times.max(axis="columns") >= twice["_last"]
    amounts = [value for value in stream.values if stream.total or re.search(AN_AMOUNT, value)]
    amount = twice[amounts].sum(axis="columns")
    so_far = amount.where(is_last & stream.total, 0)  # A total only grows.
    twice = twice.assign(_is_first=is_first, _is_last=is_last, _is_claimed=is_claimed, _amount=amount, _so_far=so_far)
    order = ["_is_claimed", "_last", "_reach", "_so_far"]
    twice = twice.sort_values([*order, "_is_new"])
    # In a long table, each file may hold some of a moment's values.
    best = twice.groupby(identity, dropna=False).transform("last", skipna=bool(mapping.long))
    is_same = (twice[values] == best[values]) | (twice[values].isna() & (best[values].isna() | bool(mapping.long)))
    is_a_tie = (twice[order] == best[order]).all(axis="columns")
    may_correct = twice["_is_new"] & ~twice["_is_last"] & ~twice["_is_claimed"]
    is_cut = best["_is_first"] & (best["_amount"] < 0.9 * twice["_amount"]) & ~(best["_is_claimed"] & ~twice["_is_new"])
    _refuse(
        twice[~is_same.all(axis="columns") & (is_a_tie | may_correct | is_cut)],
        f"{name}: two exports have different values for {{}}, and PULSE cannot tell which is newer. If both are in "
        "this import, take the older file out, or choose one device with `files`. If this export is newer than the "
        "study's, add `is_newest: true` to the mapping.",
    )
    rows.update(best[list(stream.values)])
    return rows.drop(twice.index[twice.duplicated(identity, keep="last")])


def whole_spells(rows: pd.DataFrame, name: str, stream: Stream, spans: pd.DataFrame) -> pd.DataFrame:
    """Spells of typing or of one activity, without the parts that an export's start or end made of them.

    A part lies in a spell that another export saw, and that export has no row with its start.
    """
    goes_further = span_at(spans, rows["participant_id"], rows["start"])["last"] > rows["_last"]
    rows = rows[~(goes_further & (rows["start"] == rows["_last"]) & ~rows["_is_shared"])]

    by = ["participant_id", *filter(None, [stream.label])]
    rows = rows.sort_values([*by, "start"], ignore_index=True)
    seen_until = rows.assign(until=rows["end"].clip(upper=rows["_last"] + INSTANT)).groupby(by)["until"].cummax()
    before = rows.assign(seen_until=seen_until).groupby(by).shift()
    is_of_another = (rows["_first"] != before["_first"]) | (rows["_last"] != before["_last"])
    may_be_a_part = ~rows["_is_shared"] | (rows["start"] == rows["_first"])
    is_a_part = may_be_a_part & is_of_another & (rows["start"] < before["seen_until"])
    if not is_a_part.any():
        return rows
    latest = rows.loc[rows.groupby((~is_a_part).cumsum())["_last"].idxmax(), ["end", "_last"]]
    rows = rows[~is_a_part]
    latest = latest.set_axis(rows.index)[rows["end"] >= rows["_last"]]  # Only a spell that was under way goes on.
    _refuse(
        rows.loc[latest.index][(latest["end"] != rows["end"][latest.index]) & bool(stream.values)],
        f"{name}: two exports each have only part of the episode of {{}}, and PULSE cannot tell what they share. "
        "Export again from some hours earlier.",
    )
    rows.update(latest)
    return rows


def ended_by_the_next_export(rows: pd.DataFrame, spans: pd.DataFrame) -> pd.DataFrame:
    """An episode that was under way when its log ended lasts until the next export's first event, at most."""
    until = rows["retracted_at"].fillna(rows["end"])
    under_way = rows[until > rows["_last"]]
    following = span_at(spans, under_way["participant_id"], under_way["_last"], "forward")
    following = following[following["first"] <= until[under_way.index]].dropna(subset="closes")
    rows.loc[following.index, "end"] = following["first"].where(following["closes"])
    rows.loc[following.index, "retracted_at"] = following["first"].mask(following["closes"])
    return rows


def counted_once(rows: pd.DataFrame, name: str, stream: Stream, mapping: Mapping) -> pd.DataFrame:
    """The amounts of episodes are added up, so none may cover the time of another of its kind."""
    by = ["participant_id", *([stream.label] if stream.label and not is_of_devices(str(mapping.label)) else [])]
    rows = rows.sort_values([*by, "start"])
    while mapping.is_newest and (was_moved := _overlap(rows, by) & ~rows["_is_new"]).any():
        rows = rows[~was_moved]
    _refuse(
        rows[_overlap(rows, by)],
        f"{name}: the episode of {{}} overlaps another, so their values would count twice. If two devices recorded "
        "them, choose one with `keep: {{COLUMN: [its name]}}` or `files`. If this export corrects an episode that the "
        "study has, add `is_newest: true` to the mapping.",
    )
    return rows


def _overlap(rows: pd.DataFrame, by: list[str]) -> pd.Series:
    """Both of two neighbours that share over a minute, or over half of one of them. One of the two must be new."""
    before = rows.groupby(by)[["start", "end"]].shift()
    shared = rows["end"].where(rows["end"] < before["end"], before["end"]) - rows["start"]
    halves = [(one["end"] - one["start"]) / 2 for one in (rows, before)]
    overlaps = (shared > SLIGHT_OVERLAP) | ((shared > NO_OVERLAP) & ((shared > halves[0]) | (shared > halves[1])))
    overlaps &= rows["_is_new"] | rows["_is_new"].shift(fill_value=False)
    return overlaps | overlaps.shift(-1, fill_value=False)


def one_a_day(rows: pd.DataFrame, name: str, stream: Stream, mapping: Mapping) -> pd.DataFrame:
    """A later row replaces the earlier ones of its date. That is right for a revision, and wrong for a nap."""
    day = ["participant_id", "date"]
    if mapping.same_date == "first":
        return rows.sort_values("known_at").drop_duplicates(day)
    if not mapping.same_date and not re.search(REVISED, " ".join(mapping.known_columns)):
        different = rows.drop_duplicates([*day, *stream.values])
        dates = different.groupby(day, as_index=False)["_is_new"].agg(["size", "any"])
        several = dates[(dates["size"] > 1) & dates["any"]]
        _refuse(
            several,
            f"{name}: there are several rows for {len(several):,} of its dates, first for {{}}. Choose one, such as "
            "the main sleep, with `keep: {{COLUMN: [value]}}`, or keep the earliest with `same_date: first`. If they "
            "are revisions of the same values, add `same_date: revisions` to the mapping.",
        )
    return rows


def _refuse(rows: pd.DataFrame, problem: str) -> None:
    """The first row's person and time take the place of {} in the `problem`."""
    if len(rows):
        person, time = rows["participant_id"].iloc[0], times_of(rows).iat[0, 0]
        clock = "" if "date" in rows else f" at {time:%H:%M} UTC"
        raise PulseError(problem.format(f"{person} on {time:%Y-%m-%d}{clock}"))
