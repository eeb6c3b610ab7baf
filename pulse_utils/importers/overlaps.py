"""Rows that two exports, or two devices, both have. One stands, or else the import is refused.

Each row says whether it `_is_new`, and whether its event `_is_shared` with another row. It has the `_first` and `_last`
time of its person in its export, and the `_reach` of that export. The export that goes further is the newer one.
"""

import re

import pandas as pd

from pulse_utils.errors import PulseError
from pulse_utils.importers.mapping import Mapping, is_of_devices
from pulse_utils.importers.spans import INSTANT, span_at, times_of
from pulse_utils.study.streams import Stream
from pulse_utils.study.tables import identity_of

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
