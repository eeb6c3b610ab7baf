"""The rules for each table of a study."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pulse_utils.errors import PulseError, suggest
from pulse_utils.study.config import StudyConfig, is_timezone, parse_config
from pulse_utils.study.items import RESPONSIVE
from pulse_utils.study.reading import UTC, Columns, column_name
from pulse_utils.study.streams import BUILT_IN, KINDS, Stream
from pulse_utils.study.study import Study
from pulse_utils.study.twins import SAVED_TWICE_WITHIN, is_given, merge_twins

RANGES = {"latitude": (-90, 90), "longitude": (-180, 180), "lux": (0, np.inf), "characters": (0, np.inf)}


def check_study(config: StudyConfig, participants: Columns, surveys: Columns, sensing: Mapping[str, Columns]) -> Study:
    for name, table in sensing.items():
        if name not in config.all_streams:
            raise PulseError(
                f"{table.place}: {name} is not a stream. {suggest(name, config.all_streams)} "
                "A stream of your own must be declared under `streams:` in study.yaml."
            )
    config = _with_sample_columns(config, sensing)
    people = _participants(participants, config)
    zones = people.set_index("participant_id")["timezone"]
    events = {name: check_stream(sensing[name], name, config.all_streams[name], zones) for name in sorted(sensing)}
    notes = [note for table in (participants, surveys, *sensing.values()) for note in table.encoding_note()]
    for table in sensing.values():
        if table.left_out:
            notes.append(
                f"{table.place}: {len(table.left_out):,} rows are left out, since a clock change skips or repeats "
                f"their local time. The first is row {min(table.left_out)}."
            )
    rows = _surveys(surveys, config, zones)
    worked_out = () if "answered_at" in surveys else ("answered_at",)
    return Study(config, people, rows, events, notes=tuple(notes), worked_out=worked_out)


def build_study(
    settings: dict, participants: pd.DataFrame, surveys: pd.DataFrame, sensing: Mapping[str, pd.DataFrame]
) -> Study:
    """A study from tables in memory, held to the same rules as a folder."""

    def numbered(place: str, frame: pd.DataFrame) -> Columns:
        return Columns(place, frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))

    streams = {name: numbered(f"sensing/{name}", frame) for name, frame in sensing.items()}
    people = numbered("participants", participants)
    return check_study(parse_config(settings), people, numbered("surveys", surveys), streams)


def zones_of(participants: Columns, config: StudyConfig) -> pd.Series:
    return _participants(participants, config).set_index("participant_id")["timezone"]


def _with_sample_columns(config: StudyConfig, sensing: Mapping[str, Columns]) -> StudyConfig:
    """A stream of samples or daily rows that names no `values` has every column of its file."""
    settings = config.model_dump(exclude_unset=True)
    for name, table in sensing.items():
        stream = config.all_streams[name]
        if stream.shape != "episodes" and not stream.values:
            columns = [column for column in table.frame.columns if column not in stream.column_types(name)]
            if not columns:
                raise PulseError(f"{table.place}, header row: there is no column of values. Add one, such as bpm.")
            settings["streams"][name]["values"] = columns
    return parse_config(settings)


def _participants(table: Columns, config: StudyConfig) -> pd.DataFrame:
    table = table.where(~table.frame.duplicated())
    people = pd.DataFrame({name: table.text(name) for name in table.frame.columns})
    ids = people["participant_id"] = table.text("participant_id", required=True)
    table.refuse(ids.duplicated(), lambda row: f"participant {ids[row]} is listed twice. Keep one row.")
    people["platform"] = table.choice("platform", ("android", "ios")) if table.has_optional("platform") else ""
    people["timezone"] = own_zones(table).replace("", config.timezone or "")
    has_none = people["timezone"] == ""
    table.refuse(has_none, "this participant has no time zone. Set `timezone` here or in study.yaml.")
    for column in (*config.profile, *config.groups):
        if column_name(column) not in people:
            setting = "profile" if column in config.profile else "groups"
            raise PulseError(
                f"{table.place}, header row: there is no {column} column, which `{setting}` in study.yaml names. "
                f"{suggest(column, people.columns)}"
            )
    return people.sort_values("participant_id", ignore_index=True)


def own_zones(table: Columns) -> pd.Series:
    zones = table.text("timezone") if table.has_optional("timezone") else table.filled("")
    is_unknown = (zones != "") & ~zones.map(is_timezone).astype(bool)
    table.refuse(is_unknown, lambda row: f"timezone is {zones[row]!r}. Use an IANA name, such as America/New_York.")
    return zones


def _owners(table: Columns, zones: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Each row's participant and time zone."""
    ids = table.text("participant_id", required=True)
    table.refuse(
        ~ids.isin(zones.index),
        lambda row: (
            f"participant {ids[row]!r} is not in the participants table. "
            "Add them there, or fix the id (ids are text: 007 is not 7)."
        ),
    )
    return ids, ids.map(zones)


def _surveys(table: Columns, config: StudyConfig, zones: pd.Series) -> pd.DataFrame:
    ids, row_zones = _owners(table, zones)
    surveys = pd.DataFrame({"participant_id": ids, "time": table.time("time", row_zones)})
    surveys["diary"] = table.text("diary") if table.has_optional("diary", config.items) else ""
    for name, item in config.items.items():
        fix = "Fix the value, or the range in study.yaml."
        if item.categories:
            surveys[name] = table.category(name, item.categories, "Fix the value, or `categories` in study.yaml.")
        else:
            surveys[name] = table.yes_no(name) if item.binary else table.number(name, *item.bounds, fix=fix)
    if config.responsive_within:
        surveys["opened_at"] = table.time("opened_at", row_zones, required=False)
        table.refuse(
            surveys["opened_at"].isna() & is_given(surveys[["diary", *config.items]]).any(axis="columns"),
            "opened_at is empty, as for a missed prompt, but there are answers. Fill it in.",
        )
    if "answered_at" in table and "answered_at" not in config.items:
        surveys["answered_at"] = table.time("answered_at", row_zones, required=False)
    if "time_source" in table and "time_source" not in config.items:
        surveys["time_source"] = table.text("time_source")
    if len(surveys) and not config.variables:
        raise PulseError(f"{table.place}: study.yaml has no items. Name its columns of answers under `items`.")
    surveys = merge_twins(surveys, ["diary", *config.items], SAVED_TWICE_WITHIN)
    table.refuse(
        surveys.duplicated(["participant_id", "time"]),
        lambda row: (
            f"participant {ids[row]} has an earlier row with this time and other answers. "
            "Merge the two, or fix the time."
        ),
    )
    for variable, (name, category) in config.categories.items():
        surveys[variable] = (surveys[name] == category).astype(float).where(surveys[name] != "")
    if config.responsive_within:
        surveys[RESPONSIVE] = (surveys["opened_at"] - surveys["time"] <= config.responsive_within).astype(float)
    return surveys.reset_index(drop=True)


def check_stream(table: Columns, name: str, stream: Stream, zones: pd.Series) -> pd.DataFrame:
    ids, row_zones = _owners(table, zones)
    events = pd.DataFrame({"participant_id": ids})
    for column in stream.values:
        events[column] = table.number(column, *RANGES[column]) if name in BUILT_IN else table.number(column)
    if stream.shape == "samples":
        events.insert(1, "time", table.time("time", row_zones, may_skip=True))
        if name == "gps":
            events["accuracy_m"] = table.number("accuracy_m", low=0) if table.has_optional("accuracy_m") else np.nan
        # Of two samples at one time, the first after sorting stays: for GPS, the more accurate.
        order = ["participant_id", "time", *reversed(events.columns[2:])]
        return events.drop(table.left_out).sort_values(order).drop_duplicates(order[:2], ignore_index=True)
    if stream.shape == "daily":
        return _daily(table, name, stream, events, row_zones)
    return _episodes(table, name, stream, events, row_zones)


def _daily(table: Columns, name: str, stream: Stream, events: pd.DataFrame, zones: pd.Series) -> pd.DataFrame:
    """A date may come again with a later time in its `known_at` column, as a device corrects itself."""
    events["date"] = table.date("date", zones)
    table.refuse(events["date"].isna(), "date is empty. Fill it in, or remove the row.")
    if stream.known_column:
        events[stream.known_column] = table.time(stream.known_column, zones, required=False)
    events = events[list(stream.column_types(name))].drop_duplicates()
    table.refuse(
        events.duplicated(identity_of(name, stream)),
        lambda row: (
            f"{events['participant_id'][row]} has an earlier row for {events['date'][row]:%Y-%m-%d}, with other "
            "values. Keep one, or name in `known_at` a column that says when each became known."
        ),
    )
    return events.sort_values(identity_of(name, stream), ignore_index=True)


def identity_of(name: str, stream: Stream) -> list[str]:
    """The columns that make two rows of a stream the same event."""
    kind = stream.label if name in KINDS else None
    return ["participant_id", stream.first_column, *filter(None, [kind, stream.known_column])]


def _episodes(table: Columns, name: str, stream: Stream, events: pd.DataFrame, zones: pd.Series) -> pd.DataFrame:
    start = table.time("start", zones, may_skip=True)
    end = table.time("end", zones, required=False, may_skip=True)
    retracted = pd.Series(pd.NaT, start.index, dtype=UTC)
    if table.has_optional("retracted_at"):
        retracted = table.time("retracted_at", zones, required=False, may_skip=True)
    late = ["revealed_at"] if "revealed_at" in table and "revealed_at" not in (stream.label, *stream.values) else []
    for column in late:
        events[column] = table.time(column, zones, required=False, may_skip=True)
    has_no_end = end.isna() & retracted.isna() & ~end.index.isin(table.left_out)
    table.refuse(has_no_end, "end is empty. Fill it in, or give a retracted_at time.")
    table.refuse(end < start, "end is before start. Fix one of them.")
    table.refuse(retracted < start, "retracted_at is before start. Fix one of them.")
    events = events.assign(start=start, end=end, retracted_at=retracted)
    labels = [*filter(None, [stream.label]), *(["app"] if name == "apps" else [])]
    for label in labels:
        events[label] = table.choice(label, KINDS[name], required=True) if name in KINDS else table.text(label)
    # One episode logged twice stays once, with its later end. Ends order nothing else: they may lie in the future.
    identity = ["participant_id", "start", *labels]
    events = events.assign(_until=retracted.fillna(end)).drop(table.left_out)
    events = events.sort_values([*identity, "_until", *stream.values])
    events = events.drop_duplicates(identity, keep="last", ignore_index=True)
    return events[["participant_id", "start", "end", *labels, *stream.values, "retracted_at", *late]]
