"""What a person's records were made from, so that rows which come late can be told from rows that were changed.

A run keeps a hash of each row, with the time from which it counts, and never the row itself.
"""

from datetime import datetime

import numpy as np
import pandas as pd

from pulse_utils.measures.clock import EPOCH, MICROSECOND, Ints, instant, instants
from pulse_utils.study import Study
from pulse_utils.tools import Access


def rows_of(study: Study, person: str, access: Access) -> pd.DataFrame:
    """A survey or an episode counts twice: once as it `begins`, and once whole, when it is over.

    What an import may have cut short `is_open`, and a later import may change it.
    """
    config, about = study.config, study.person(person)
    cells = study.profile(person) | {name: about[name] for name in ("timezone", "platform")}
    given = pd.DataFrame([(name, value) for name, value in cells.items() if value])
    parts = [_hashed("participants", given, np.zeros(len(given), np.int64))]

    surveys = study.surveys_of(person)
    diary = ["diary"] if access.diary else []
    begun = instants(surveys["time"]) - 1  # A survey's own prediction has seen it begin.
    parts.append(_hashed("surveys", study.moments.loc[surveys.index, ["time", *diary]], begun))
    over = surveys.filter(["time", "opened_at", "answered_at"]).select_dtypes("datetimetz").max(axis="columns")
    if config.responsive_within:
        over = over.mask(surveys["opened_at"].isna(), surveys["time"] + config.responsive_within)
    answers = surveys[["time", *diary, *access.visible_items(config)]]
    parts.append(_hashed("surveys", answers, instants(over.astype(surveys["time"].dtype)) - 1, begins=False))

    for name, stream in access.visible_streams(config).items():
        rows = study.events_of(person, name)
        if rows is None:
            continue
        whole = rows[list(stream.column_types(name))]
        if stream.shape == "daily":
            parts.append(_hashed(name, whole, instants(stream.daily_known_from(rows, about["timezone"]))))
        elif stream.shape == "samples":
            parts.append(_hashed(name, whole, instants(rows["time"]) + stream.covers // MICROSECOND))
        else:
            parts.append(_hashed(name, whole.drop(columns=["end", *stream.values]), instants(rows["start"])))
            ended = instants(rows["retracted_at"].fillna(rows["end"]))
            is_open = (ended == ended.max()) | rows["retracted_at"].notna().to_numpy()
            parts.append(_hashed(name, whole, ended, begins=False).assign(is_open=is_open))
    return pd.concat(parts, ignore_index=True).assign(is_late=False)


def _hashed(table: str, rows: pd.DataFrame, times: Ints, begins: bool = True) -> pd.DataFrame:
    hashes = pd.util.hash_pandas_object(rows, index=False).to_numpy()
    return pd.DataFrame({"table": table, "time": times, "hash": hashes, "begins": begins, "is_open": False})


def gone(then: pd.DataFrame, now: pd.DataFrame, last_record: datetime) -> pd.Series:
    """For each table, how many rows from before the last record have been changed or removed since."""
    seen = then[(then["time"] < instant(last_record)) & ~then["is_open"]]
    lost = seen[~seen["hash"].isin(now["hash"])].groupby(["table", "begins"]).size()
    return lost.groupby("table").max()


def with_late(then: pd.DataFrame, now: pd.DataFrame, last_record: datetime) -> pd.DataFrame:
    """`now`, with a mark on each row that came after its time had been predicted, at this import or an earlier one."""
    is_new = ~now["hash"].isin(then.loc[~then["is_late"], "hash"])
    return now.assign(is_late=is_new & now["begins"] & (now["time"] < instant(last_record)))


def late_surveys(rows: pd.DataFrame) -> set[datetime]:
    times = rows.loc[rows["is_late"] & (rows["table"] == "surveys"), "time"]
    return {EPOCH + (time + 1) * MICROSECOND for time in times.tolist()}
